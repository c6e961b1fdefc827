// Adding someone without a heartbeat: a colleague who is enrolled later or never, or a visitor.

import { call, mayEnrol, query } from "../api.js";
import { badgeField } from "../badges.js";
import { h } from "../dom.js";
import { groupPicker } from "../groups.js";
import { live } from "../live.js";
import { drawPin, mayGivePins, showPin } from "../pins.js";
import { employeeField, limitField, limitValues, nameField, readLimit, setValues } from "../profile.js";
import { leaveSaved, link } from "../routes.js";
import { announce, checkbox, confirmingIfAsked, form, heading, toast } from "../widgets.js";
import { localMinute } from "../words.js";

export default async function add({ visitor }, signal) {
  const groups = await groupPicker(signal);

  async function save(values) {
    const fields = {
      name: values.name,
      employee_number: values.employee_number?.trim() || null,
      badges: [values.badges.trim()].filter(Boolean),
      groups: groups.value(),
      valid_from: readLimit("valid_from", values),
      valid_until: readLimit("valid_until", values),
    };
    if (values.with_pin && !fields.badges.length)
      throw Object.assign(new Error("A PIN follows a badge, so give them one."), { field: "badges" });
    await confirmingIfAsked("This changes whom a door allows", async (confirm) => {
      const person = await call("POST", `people${query({ confirm })}`, fields);
      announce(`Added ${person.name}.`, person);
      leaveSaved(link("person", { id: person.id }));
      if (values.with_pin) await drawPin(person.id, fields.valid_until).then(showPin, withoutPin);
    });
  }

  const element = form(
    save,
    h("div.fields", nameField(true), !visitor && employeeField()),
    h("div.fields", badgeField(), groups.element),
    h("div.fields", limitField("Valid from", "valid_from"), limitField("Valid until", "valid_until")),
    mayGivePins() &&
      checkbox("with_pin", "Give them a PIN, for the doors that take one.", { checked: !!visitor }),
    h("div.actions", h("button.primary", visitor ? "Add the visitor" : "Add the person")),
  );
  element.addEventListener("input", () => element.toggleAttribute("edited", true));
  if (visitor) {
    setValues(element, limitValues("valid_until", localMinute(live.time).slice(0, 10)));
    element.elements.valid_until.required = true;
  }
  const later = mayEnrol()
    ? "You can enrol their heartbeat afterwards"
    : "Reception can enrol their heartbeat";
  return [
    visitor ? heading("Add a visitor", "Their access ends by itself") : heading("Add a person", later),
    h("section.card.narrow", element),
  ];
}

const withoutPin = (error) => toast(`Giving them a PIN has failed. ${error.message}`, "bad");
