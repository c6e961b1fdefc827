// Numbers and times in an operator's words.

import { live } from "./live.js";

export const sentence = (code) => code[0].toUpperCase() + code.slice(1).replaceAll("_", " ");

export const count = (number, one, many = `${one}s`) =>
  `${number.toLocaleString()} ${number === 1 ? one : many}`;

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

const formats = new Map();

/** A time in the site's zone, wherever the browser is. */
function format(time, options, locale = []) {
  const key = JSON.stringify([live.timezone, options, locale]);
  if (!formats.has(key))
    formats.set(
      key,
      new Intl.DateTimeFormat(locale, { ...options, hourCycle: "h23", timeZone: live.timezone }),
    );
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
