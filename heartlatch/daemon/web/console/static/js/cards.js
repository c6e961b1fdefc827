// The card of a door or of a spare sensor. It changes in place, so that it keeps the keyboard's focus.

import { doorActions } from "./door-actions.js";
import { fill, h, whenChanged } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { chip } from "./widgets.js";
import { count, joined, minute } from "./words.js";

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
  granted: "Someone was just admitted",
  denied: "Someone was just denied",
  lockdown: "Admits nobody",
  locked_out: "Locked out after failures",
};
const UNKNOWN = {
  tone: "plain",
  emblem: "unknown",
  text: "Its state is unknown",
  chips: [["Unknown", "warn"]],
};

/** Returns the element, and `update` to bring it in line with `live`. Without `onWatch`, it offers no trace. */
export function doorCard(sensorName, doorName, onWatch) {
  const name = doorName ?? sensorName;
  const [face, actions] = [h("div.face"), doorName ? doorActions(doorName) : null];
  const label = `Show the trace of ${name}`;
  const watchButton =
    onWatch &&
    h("button.small.quiet.watch", { onclick: onWatch, title: label, "aria-label": label }, icon("pulse"));
  const footer = actions?.element && h("footer", actions.element);
  const element = h("section.card.door", { "aria-label": name }, face, watchButton, footer);
  const draw = whenChanged((door, sensor) =>
    fill(face, door ? doorFace(door, sensor) : spareFace(name, sensor)),
  );

  function update(watched) {
    const door = live.doors.find((one) => one.door === doorName);
    const sensor = live.sensors.find((one) => one.sensor === sensorName);
    if (live.connected) draw(door, sensor);
    else draw(door && { door: doorName }, null);
    if (watchButton) watchButton.ariaPressed = watched === sensorName;
    actions?.update(door);
  }

  return { element, update };
}

/** What a card shows of a door. A door of which only the name is given is shown as unknown. */
export function doorFace(door, sensor) {
  if (!door.prompt) return face(door.door, UNKNOWN);
  return [face(door.door, doorLook(door, sensor), MODES[door.mode]), sensorHealth(sensor)];
}

function spareFace(name, sensor) {
  if (!sensor) return face(name, UNKNOWN);
  const text = sensor.lent ? loan(sensor) : "Free for enrolling";
  const look = { tone: "plain", emblem: "pulse", text, chips: [] };
  return [face(name, look, "Serves no door"), sensorHealth(sensor)];
}

const face = (name, { tone, emblem, text, chips }, purpose) => [
  h("header", h(`span.badge.${tone}`, icon(emblem)), h("div", h("h2", name), purpose && h("small", purpose))),
  h(
    "div.chips",
    chips.map((one) => chip(...one)),
    h("span", text),
  ),
];

const loan = ({ lent }) => `In use for ${lent.person}'s ${lent.for}`;

function doorLook(door, sensor) {
  const [tone, emblem, lock] = lockLook(door);
  const chips = [
    [lock, tone],
    ...(door.open ? [["Standing open", "warn"]] : []),
    ...door.alarm_labels.map((label) => [label, "bad"]),
  ];
  return { tone: door.lockdown ? "bad" : tone, emblem, text: doorText(door, sensor), chips };
}

function lockLook({ lock, lockdown, alarms, failed_outputs: failed }) {
  if (failed.length) return ["bad", "unknown", "Lock unknown"];
  if (alarms.includes("emergency")) return ["warn", "unlocked", "Lock released"];
  if (lock === "unlocked") return ["good", "unlocked", "Unlocked"];
  return ["plain", lockdown ? "shield" : "locked", "Locked"];
}

/** What stands in the way of the next person comes before what the door's display says. */
function doorText({ prompt, lockdown, admits, held_until: until, failed_outputs: failed }, sensor) {
  if (lockdown || !admits) return PROMPTS.lockdown;
  if (failed.length) return "Commands do not reach its lock";
  if (until) return `Held open until ${minute(until)}`;
  if (sensor?.lent) return loan(sensor);
  if (!sensor?.connected && ["touch", "badge"].includes(prompt)) return "Cannot read a heartbeat";
  return PROMPTS[prompt];
}

function sensorHealth({ connected, contact, rate, rate_ok, dropped } = {}) {
  if (!connected) return h("p.health.bad", "No signal from the sensor");
  const measured = rate && `${Math.round(rate)} Hz${rate_ok ? "" : ", not the rate configured"}`;
  const text = joined(
    contact ? "Sensor touched" : "Sensor connected",
    measured,
    dropped && count(dropped, "drop"),
  );
  return h(`p.health.${rate_ok === false ? "warn" : "good"}`, text);
}
