// The card of a door or of a spare sensor. It changes in place, so that it keeps the keyboard's focus.

import { call, callNow } from "./api.js";
import { fill, h, say } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { chip, confirm, toast } from "./widgets.js";
import { count, joined, sentence } from "./words.js";

const MODES = {
  identify: "Heartbeat alone",
  verify: "Badge, then heartbeat",
  either: "Heartbeat, with a badge if need be",
};
const PROMPTS = {
  touch: "Ready for a touch",
  badge: "Ready for a badge",
  pin: "Waiting for a PIN",
  open: "Held open",
  hold_still: "Reading a heartbeat",
  lockdown: "Admits nobody",
  locked_out: "Locked out after failures",
};

/** Start or end the lockdown of a door or, given none, of all. */
export function switchLockdown(on, door) {
  const [path, which] = door ? [`doors/${door}/lockdown`, door] : ["lockdown", "every door"];
  const question = on
    ? {
        title: `Lock down ${which}?`,
        text: "No heartbeat is admitted until you end this. People can still leave.",
        verb: "Lock down",
      }
    : {
        title: `End the lockdown of ${which}?`,
        text: "People are admitted again.",
        verb: "End lockdown",
        tone: "primary",
      };
  confirm(question, () => (on ? call("PUT", path) : callNow("DELETE", path)));
}

function unlock(door) {
  const question = {
    title: `Unlock ${door}?`,
    text: "Whoever is there gets in, under your name.",
    verb: "Unlock",
    tone: "primary",
  };
  confirm(question, () => callNow("POST", `doors/${door}/unlock`).then(() => toast(`Unlocked ${door}.`)));
}

/** Returns the element, and `update` to bring it in line with `live`. */
export function doorCard(sensorName, doorName, onWatch) {
  const door = () => live.doors.find((one) => one.door === doorName);
  const [emblem, state, chips, health] = [h("span"), h("p.muted"), h("div.chips"), h("p")];
  const watchButton = h(
    "button.watch",
    { onclick: onWatch, title: "Show its live trace" },
    doorName ?? sensorName,
  );
  const lockdown = h("button", { onclick: () => switchLockdown(!door().lockdown, doorName) });
  const element = h(
    "section.card.door",
    { "aria-label": doorName ?? sensorName },
    h("header", emblem, h("div", h("h2", watchButton), state), chips),
    health,
    h(
      "footer",
      h("small", doorName ? MODES[door().mode] : "Serves no door"),
      doorName && [h("button", { onclick: () => unlock(doorName) }, "Unlock"), lockdown],
    ),
  );
  let drawn;

  function update(watched) {
    const sensor = live.sensors.find((one) => one.sensor === sensorName);
    const facts = JSON.stringify([door(), sensor, watched === sensorName]);
    if (facts === drawn) return; // most news is of another card
    drawn = facts;
    const look = doorName
      ? doorLook(door())
      : { tone: "plain", icon: "pulse", text: "Free for enrolling", chips: [] };
    watchButton.ariaPressed = watched === sensorName;
    fill(emblem, icon(look.icon)).className = `badge ${look.tone}`;
    say(state, sensor.lent ? `In use for ${sensor.lent.person}'s ${sensor.lent.for}` : look.text);
    fill(chips, look.chips);
    say(lockdown, door()?.lockdown ? "End lockdown" : "Lock down");
    const [tone, text] = sensorHealth(sensor);
    health.className = `health ${tone}`;
    say(health, text);
  }

  return { element, update };
}

function doorLook({ prompt, lock, open, lockdown, alarms }) {
  const [tone, emblem] =
    lock === "unlocked" ? ["good", "unlocked"] : lockdown ? ["bad", "shield"] : ["plain", "locked"];
  const raised = alarms.map((alarm) => chip(sentence(alarm), "bad"));
  return {
    tone,
    icon: emblem,
    text: PROMPTS[prompt] ?? sentence(prompt),
    chips: [
      chip(sentence(lock), lock === "unlocked" ? "good" : "plain"),
      open && chip("Open", "warn"),
      raised,
    ],
  };
}

function sensorHealth({ connected, contact, rate, rate_ok, dropped }) {
  if (!connected) return ["bad", "Sensor not connected"];
  const measured = rate && `${Math.round(rate)} Hz${rate_ok ? "" : ", not the rate configured"}`;
  const text = joined(
    contact ? "Sensor touched" : "Sensor connected",
    measured,
    dropped && count(dropped, "drop"),
  );
  return [rate_ok === false ? "warn" : "good", text];
}
