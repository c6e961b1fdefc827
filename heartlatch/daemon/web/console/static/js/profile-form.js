// The form that edits a profile. It follows the person as they change, but never at the cost of an edit.

import { may } from "./api.js";
import { h } from "./dom.js";
import { groupPicker } from "./groups.js";
import { employeeField, limitField, limitValues, nameField, readLimit, setValues } from "./profile.js";
import { field, form, input, toast } from "./widgets.js";

const TEXTS = ["name", "employee_number", "consent"];
const LIMITS = ["valid_from", "valid_until"];

const shown = (person) =>
  Object.assign(
    Object.fromEntries(TEXTS.map((key) => [key, person[key] ?? ""])),
    ...LIMITS.map((key) => limitValues(key, person[key])),
  );

/** `save` takes the fields that were changed. Resolves to the form, and `show`, which takes the person. */
export async function profileForm(save, signal) {
  const groups = await groupPicker(signal);
  const editable = may("PATCH /api/people/{name}");
  const unsaved = h("span.muted", { hidden: true }, "Not saved yet");
  const element = form(
    submit,
    h(
      "fieldset.stack",
      { disabled: !editable },
      h("div.fields", nameField(), employeeField()),
      groups.element,
      h("div.fields", limitField("Valid from", "valid_from"), limitField("Valid until", "valid_until")),
      field("Consent", input("consent", { maxlength: 200, placeholder: "None is on record" })),
    ),
    editable && h("div.actions", unsaved, h("button.primary", "Save")),
  );
  let person;

  const edited = (key) => Boolean(person) && element.elements[key].value !== shown(person)[key];
  const regrouped = () => String(groups.value().toSorted()) !== String(person.groups.toSorted());

  function mark() {
    unsaved.hidden = !element.toggleAttribute(
      "edited",
      Object.keys(shown(person)).some(edited) || regrouped(),
    );
  }

  /** After a save, the daemon's spelling replaces what was `sent`. */
  function show(latest, sent = {}) {
    const keep = (key) => edited(key) && element.elements[key].value !== sent[key];
    setValues(element, Object.fromEntries(Object.entries(shown(latest)).filter(([key]) => !keep(key))));
    person = latest;
    groups.rebase(person.groups);
    mark();
  }

  async function submit(values) {
    const changes = Object.fromEntries([
      ...TEXTS.filter(edited).map((key) => [key, values[key].trim() || (key === "name" ? "" : null)]),
      ...LIMITS.filter((key) => edited(key) || edited(`${key}_time`)).map((key) => [
        key,
        readLimit(key, values),
      ]),
      ...(regrouped() ? [["groups", groups.value()]] : []),
    ]);
    if (!Object.keys(changes).length) return toast("Nothing has changed.", "plain");
    await save(changes, (saved) => {
      groups.reset();
      show(saved, values);
    });
  }

  element.addEventListener("input", mark);
  return { element, show };
}
