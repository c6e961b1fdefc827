// A person's profile: the fields that enrolling and editing share, and what it adds up to.

import { chip, field, input } from "./widgets.js";
import { day } from "./words.js";

export const profileFields = ({ name, badge, groups = [] } = {}) => [
  field("Name", input("name", { value: name, required: true, maxlength: 64, autofocus: !name })),
  field("Badge", input("badge", { value: badge, maxlength: 32 }), "Optional. Its number, or FACILITY:CARD."),
  field("Groups", input("groups", { value: groups.join(", ") }), "Optional. Separate them by commas."),
];

export const readProfile = ({ name, badge, groups }) => ({
  name: name.trim(),
  badge: badge.trim() || null,
  groups: groups
    .split(",")
    .map((group) => group.trim())
    .filter(Boolean),
});

/** On how many different days an operator has enrolled them. */
export const daysEnrolled = ({ enrolments }) =>
  new Set(enrolments.filter(({ adapted }) => !adapted).map(({ created }) => day(created))).size;

export function status({ suspended, valid_from, valid_until }) {
  if (suspended) return chip("Suspended", "bad");
  if (valid_until && new Date(`${valid_until}T24:00`) < Date.now()) return chip("Expired", "warn");
  if (valid_from && new Date(`${valid_from}T00:00`) > Date.now()) return chip("Not yet valid", "warn");
  return chip("Active", "good");
}
