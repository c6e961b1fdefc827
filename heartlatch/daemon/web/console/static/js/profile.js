// A person's profile: the fields that enrolling and editing share, and what it adds up to.

import { chip, field, input } from "./widgets.js";
import { day } from "./words.js";

export const profileFields = ({ name, badges = [], groups = [] } = {}) => [
  field("Name", input("name", { value: name, required: true, maxlength: 64, autofocus: !name })),
  field("Badge", input("badges", { value: badges.join(", ") }), "Optional. Numbers, or FACILITY:CARD."),
  field("Groups", input("groups", { value: groups.join(", ") }), "Optional. Separate them by commas."),
];

const listed = (text) =>
  text
    .split(",")
    .map((part) => part.trim())
    .filter(Boolean);

export const readProfile = ({ name, badges, groups }) => ({
  name: name.trim(),
  badges: listed(badges),
  groups: listed(groups),
});

/** A limit of a validity is a day, or a day and a minute. */
export const hasMinute = (limit) => Boolean(limit?.includes("T"));
const moment = (limit, ofDay) => new Date(hasMinute(limit) ? limit : `${limit}T${ofDay}`);

/** On how many different days an operator has enrolled them. */
export const daysEnrolled = ({ enrolments }) =>
  new Set(enrolments.filter(({ adapted }) => !adapted).map(({ created }) => day(created))).size;

export function status({ suspended, valid_from, valid_until }) {
  if (suspended) return chip("Suspended", "bad");
  if (valid_until && moment(valid_until, "24:00") < Date.now()) return chip("Expired", "warn");
  if (valid_from && moment(valid_from, "00:00") > Date.now()) return chip("Not yet valid", "warn");
  return chip("Active", "good");
}
