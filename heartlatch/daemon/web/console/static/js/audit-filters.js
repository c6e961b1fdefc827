// The form that says which records of the audit trail are wanted.

import { findPerson, get, query } from "./api.js";
import { fill, h } from "./dom.js";
import { ERASED } from "./events.js";
import { checkbox, field, input, showProblem } from "./widgets.js";

const OFFERS = 8;
const PERSON_ID = /^[0-9a-f]{32}$/;
const NO_DATE = "This is not a whole, real date.";

const problem = (name, message) => Object.assign(new Error(message), { field: name });

/**
 * `values` are those of the address, and `choices` the answer of /api/audit/choices.
 * The form fires "filter" whenever it comes to ask for something else.
 */
export function auditFilters(values, choices) {
  const chosenKinds = values.event_type?.split(",") ?? [];
  const kinds = [...new Set([...Object.keys(choices.event_types), ...chosenKinds])];
  const kindBox = (kind) =>
    checkbox("event_type", choices.event_types[kind] ?? kind, {
      value: kind,
      checked: chosenKinds.includes(kind),
    });
  const text = (name, placeholder, list) =>
    input(name, { value: values[name], placeholder, list, maxlength: 200 });
  const date = (name) =>
    input(name, { type: "date", value: values[name], min: "1970-01-01", max: "9998-12-31" });
  const options = (id, names) =>
    h(
      "datalist",
      { id },
      names.map((value) => h("option", { value })),
    );
  const offers = h("div.offers", { role: "group", "aria-label": "Matching people", hidden: true });
  const clear = h("button.small.quiet", { type: "button", onclick: clearAll }, "Clear filters");
  const element = h(
    "form.audit-filters",
    // A date field says nothing of a date that is half typed or impossible, so keys are watched too.
    { role: "search", oninput: changed, onkeyup: changed, onsubmit: (event) => event.preventDefault() },
    h(
      "div.fields",
      field("Door", text("door", "Any", "audit-doors")),
      field("Person", text("person", "Part of a name")),
      field("Operator", text("actor", "Anyone", "audit-operators")),
      field("From", date("since")),
      field("To", date("until")),
    ),
    offers,
    h("div.kinds", { role: "group", "aria-label": "Kinds of event" }, kinds.map(kindBox), clear),
    options("audit-doors", choices.doors),
    options("audit-operators", choices.operators),
  );
  const { door, person, actor, since, until } = element.elements;
  // A date field drops an impossible date of the address, which must not pass for no date at all.
  const refused = new Map([since, until].filter((one) => !one.value).map((one) => [one, values[one.name]]));
  // A person who was chosen is followed by their id, for as long as the field shows their name.
  let picked = PERSON_ID.test(values.person) && { id: values.person, name: values.person };
  let [asked, shown] = [fingerprint(), null];
  clear.hidden = !query(address());

  function address() {
    return {
      event_type: new FormData(element).getAll("event_type").join(),
      door: door.value.trim(),
      person: picked ? picked.id : person.value.trim(),
      actor: actor.value.trim(),
      since: since.value || refused.get(since),
      until: until.value || refused.get(until),
    };
  }

  function fingerprint() {
    return [query(address()), since.validity.valid, until.validity.valid].join();
  }

  function changed(event) {
    if (event?.type === "input") refused.delete(event.target);
    if (picked && person.value !== picked.name) picked = null;
    if (asked === (asked = fingerprint())) return;
    clear.hidden = !query(address()) && since.validity.valid && until.validity.valid;
    element.dispatchEvent(new Event("filter"));
  }

  function clearAll() {
    for (const control of [door, person, actor, since, until]) control.value = "";
    for (const box of element.elements.event_type) box.checked = false;
    refused.clear();
    changed();
  }

  function pick({ id, name }) {
    picked = { id, name };
    person.value = name;
    changed();
  }

  /** The chosen person's present name, in place of their id or of an earlier name. */
  async function followName(signal) {
    const was = picked;
    const name = (await findPerson(was.id, signal))?.name ?? (PERSON_ID.test(was.name) ? was.name : ERASED);
    if (picked === was && name !== was.name) person.value = picked.name = name;
  }

  /** Do `search` with the filters as the API takes them. Part of a name will do if only one person has it. */
  async function apply(search, signal) {
    const wrong = [since, until].find((one) => !one.validity.valid || refused.get(one));
    if (wrong) throw problem(wrong.name, NO_DATE);
    const wanted = address();
    if (wanted.since && wanted.until && wanted.until < wanted.since)
      throw problem("until", "This day is before the first one. Change From or To.");
    if (picked) await followName(signal);
    try {
      return { wanted, found: await search(wanted), people: [] };
    } catch (error) {
      if (error.field !== "person") throw error;
      const { people, next } = await get(`people${query({ search: wanted.person, limit: OFFERS })}`, signal);
      if (people.length === 1) {
        wanted.person = people[0].id;
        return { wanted, found: await search(wanted), people };
      }
      const several = next
        ? "Many people match. Choose one, or type more."
        : "Several people match. Choose one.";
      throw Object.assign(problem("person", people.length ? several : "Nobody has such a name."), { people });
    }
  }

  /** Show a problem beside its field, or none, and offer the `people` who match. */
  function show({ field: name, message, people = [] }) {
    if (shown === (shown = JSON.stringify([name, message, people]))) return;
    showProblem(element, { field: name, message }, { focus: false });
    const offer = (one) => h("button.small", { type: "button", onclick: () => pick(one) }, one.name);
    fill(offers, !name && h("span.muted", "Showing"), people.map(offer)).hidden = !people.length;
  }

  return { element, address, apply, show };
}
