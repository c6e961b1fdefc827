// A person's profile: the fields that adding, enrolling and editing share, and what it adds up to.

import { h } from "./dom.js";
import { chip, field, input } from "./widgets.js";
import { day } from "./words.js";

const STATUSES = {
  active: ["Active", "good"],
  suspended: ["Suspended", "bad"],
  expired: ["Expired", "warn"],
  not_yet_valid: ["Not yet valid", "warn"],
  clock: ["Clock in doubt", "warn"],
  not_enrolled: ["No heartbeat or PIN", "warn"],
};

export const status = (person) => chip(...STATUSES[person.status]);

/** On how many different days an operator has enrolled them. */
export const daysEnrolled = ({ enrolments }) =>
  new Set(enrolments.filter(({ adapted }) => !adapted).map(({ created }) => day(created))).size;

export const nameField = (autofocus) =>
  field("Name", input("name", { required: true, maxlength: 64, autofocus }));

export const employeeField = () => field("Employee number", input("employee_number", { maxlength: 64 }));

/** A limit of a validity is a day, or a day and a minute, so it has a control for each. */
export const limitField = (label, name, hint) =>
  h(
    "div.field.limit",
    h("label", h("span", label), input(name, { type: "date", max: "9998-12-31" })),
    h(
      "label",
      h("span", "At", h("span.unseen", ` what time (${label})`)),
      input(`${name}_time`, { type: "time" }),
    ),
    hint && h("small", hint),
  );

/** What those two controls hold for a limit. */
export function limitValues(name, limit) {
  const [date = "", time = ""] = limit?.split("T") ?? [];
  return { [name]: date, [`${name}_time`]: time };
}

/** The reverse of `limitValues`. */
export function readLimit(name, values) {
  const [date, time] = [values[name], values[`${name}_time`]];
  if (time && !date) throw Object.assign(new Error("Give the day too, or clear the time."), { field: name });
  return date ? date + (time && `T${time}`) : null;
}

/** A limit in words. It is already in the site's time. */
export function limitText(limit) {
  const [date, time] = limit.split("T");
  const words = new Date(date).toLocaleDateString([], { dateStyle: "medium", timeZone: "UTC" });
  return time ? `${words}, ${time}` : words;
}

export function setValues(form, values) {
  for (const [name, value] of Object.entries(values)) form.elements[name].value = value;
}
