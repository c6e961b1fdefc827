// The daemon's codes, and its times, in an operator's words.

import { live } from "./live.js";

const REASONS = new Map(
  Object.entries({
    no_match: [
      "No match",
      "The heartbeat was not close enough to an enrolled one, or was close to two people's.",
    ],
    poor_signal: ["Poor signal", "Too few clean beats came through to decide on."],
    replay: ["Replayed signal", "These very beats were heard before, which a living heart never does."],
    locked_out: ["Locked out", "There were too many failures in a row. After ten, a badge must be cleared."],
    lockdown: ["Lockdown", "The door was in lockdown."],
    suspended: ["Suspended", "The person is suspended."],
    not_allowed: ["Not allowed here", "The door's allow list has neither the person nor a group of theirs."],
    schedule: ["Outside their hours", "The person's schedule for this door does not cover this time."],
    not_yet_valid: ["Not yet valid", "The person's first valid day is still to come."],
    expired: ["Expired", "The person's last valid day has passed."],
    unknown_badge: ["Unknown badge", "The badge belongs to nobody who is enrolled."],
    lost_badge: ["Lost badge", "The badge was reported lost."],
    wrong_pin: ["Wrong PIN", "The PIN was not that of the badge's holder."],
    not_enrolled: ["Not enrolled", "The person has no heartbeat enrolled, and no PIN that this door takes."],
    no_badge: ["No badge", "This door wants a badge before the touch."],
    timeout: ["Timed out", "No heartbeat, or only part of one, arrived in time."],
    interrupted: ["Interrupted", "Another badge was shown before the decision."],
    enrolling: ["Sensor in use", "An operator took the sensor for an enrolment."],
    clock: [
      "Clock in doubt",
      "The rule depends on the time. If that is right, run heartlatch doors trust-clock.",
    ],
  }),
);
const FAULT = "The daemon could not decide safely, so the door stayed locked. Its log has the cause.";

export const EVENT_TYPES = {
  grant: { label: "Granted", tone: "good", icon: "check" },
  deny: { label: "Denied", tone: "bad", icon: "cross" },
  unlock: { label: "Unlocked", tone: "good", icon: "unlocked" },
  hold: { label: "Held open", tone: "good", icon: "unlocked" },
  hold_ended: { label: "Hold ended", tone: "plain", icon: "door" },
  exit: { label: "Exit", tone: "plain", icon: "leave" },
  alarm: { label: "Alarm", tone: "warn", icon: "alarm" },
  alarm_cleared: { label: "Alarm cleared", tone: "plain", icon: "check" },
  output: { label: "Output", tone: "plain", icon: "door" },
  admin: { label: "Admin", tone: "plain", icon: "edit" },
};

export const sentence = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

export const reasonLabel = (reason) => REASONS.get(reason)?.[0] ?? sentence(reason);

export const reasonStory = (reason) => REASONS.get(reason)?.[1] ?? FAULT;

/** An event in a word or three. */
export function headline({ event_type: type, reason }) {
  if (type === "deny" || type === "admin") return reasonLabel(reason);
  return EVENT_TYPES[type].label + (type.startsWith("alarm") ? `: ${reasonLabel(reason).toLowerCase()}` : "");
}

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString()} ${number === 1 ? one : many}`;

/** A trial gives exact figures, and an event only its rounded duration. */
export const evidence = ({ beats, seconds }) =>
  beats ? `${count(beats, "beat")} in ${seconds.toFixed(1)} s` : seconds ? `within ${seconds} s` : null;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

const formats = new Map();

/** A time in the site's zone, wherever the browser is. */
function format(time, options, locale = []) {
  const key = JSON.stringify([live.timezone, options, locale]);
  if (!formats.has(key))
    formats.set(key, new Intl.DateTimeFormat(locale, { ...options, hourCycle: "h23", timeZone: live.timezone }));
  return formats.get(key).format(new Date(time));
}

export const day = (time) => format(time, { dateStyle: "medium" });

/** The time of day, after the date unless that is today's. */
export function moment(time, timeStyle = "medium") {
  const clock = format(time, { timeStyle });
  return day(time) === day(live.time ?? Date.now()) ? clock : `${day(time)}, ${clock}`;
}

export const minute = (time) => moment(time, "short");

/** A time as a date field and the API take it, such as 2027-03-01T17:30. Swedish writes it nearly so. */
export const localMinute = (time) =>
  format(time, { dateStyle: "short", timeStyle: "short" }, "sv").replace(" ", "T");
