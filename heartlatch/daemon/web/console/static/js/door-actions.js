// What an operator can do to a door. Each question says what will follow, given how things stand.

import { call, callNow, may } from "./api.js";
import { h, say } from "./dom.js";
import { live } from "./live.js";
import { confirm, field, input, toast } from "./widgets.js";
import { localMinute, minute } from "./words.js";

const HOUR_MS = 3_600_000;
const LIST = new Intl.ListFormat("en");

export const allLockedDown = () => live.lockdowns.includes("*");

/** The buttons of a door's card, and `update`, which takes the door's state. */
export function doorActions(name) {
  let held;
  const down = () => live.lockdowns.includes(name);
  const unlockButton = h("button.small", { onclick: () => unlock(name) }, "Unlock");
  const holdButton = h("button.small", { onclick: () => (held ? release(name) : hold(name)) });
  const lockdownButton = h("button.small", { onclick: () => switchLockdown(!down(), name) });

  function update(door) {
    held = door.held_until;
    say(holdButton, held ? "End hold" : "Hold open");
    say(lockdownButton, down() ? "End lockdown" : "Lock down");
    holdButton.hidden = door.lockdown;
    lockdownButton.hidden = allLockedDown() && !down();
  }

  const element = may("POST /api/doors/{door}/unlock") && [unlockButton, holdButton, lockdownButton];
  return { element, update };
}

/** Start or end the lockdown of a door or, given none, of all. */
export function switchLockdown(on, door) {
  const [path, which] = door ? [`doors/${door}/lockdown`, door] : ["lockdown", "every door"];
  if (on) {
    const text = "Nobody is admitted until you end this. People can still leave.";
    confirm({ title: `Lock down ${which}?`, text, verb: "Lock down" }, () => call("PUT", path));
  } else {
    const question = { title: `End the lockdown of ${which}?`, text: afterLockdown(door) };
    confirm({ ...question, verb: "End lockdown", tone: "primary" }, () => callNow("DELETE", path));
  }
}

function afterLockdown(door) {
  const others = live.lockdowns.filter((one) => one !== "*");
  if (door && allLockedDown())
    return `Door ${door} still admits nobody until the lockdown of every door ends.`;
  if (door || !others.length) return "People are admitted again.";
  const [each, stay] = others.length > 1 ? ["each has", "stay"] : ["it has", "stays"];
  return `People are admitted again, but ${LIST.format(others)} ${stay} shut, since ${each} a lockdown of its own.`;
}

function unlock(door) {
  const shut = allLockedDown() || live.lockdowns.includes(door);
  const text = `${shut ? "It is in lockdown, and this opens it all the same. " : ""}Whoever is there gets in, under your name.`;
  const question = { title: `Unlock ${door}?`, text };
  confirm({ ...question, verb: "Unlock", tone: "primary" }, async () => {
    await callNow("POST", `doors/${door}/unlock`);
    toast(`Sent the unlock to ${door}.`);
  });
}

function hold(door) {
  const value = localMinute(Date.parse(live.time) + HOUR_MS);
  const question = {
    title: `Hold ${door} open?`,
    text: "Anyone can walk in until then. A lockdown ends the hold.",
    fields: field("Until", input("until", { type: "datetime-local", required: true, value })),
  };
  confirm({ ...question, verb: "Hold open", tone: "primary" }, async ({ until }) => {
    const { held_until: end } = await callNow("PUT", `doors/${door}/hold`, { until });
    if (end) toast(`${door} is held open until ${minute(end)}.`);
  });
}

function release(door) {
  const question = { title: `End the hold of ${door}?`, text: "It locks, and admits people as usual." };
  confirm({ ...question, verb: "End hold", tone: "primary" }, () => call("DELETE", `doors/${door}/hold`));
}
