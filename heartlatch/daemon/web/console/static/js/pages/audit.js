import { query } from "../api.js";
import { h } from "../dom.js";
import { subject } from "../events.js";
import { whyButton } from "../why.js";
import { icon } from "../icons.js";
import { live } from "../live.js";
import { paged } from "../paging.js";
import { remember } from "../routes.js";
import { chip, empty, field, heading, input, select, table, valuesOf } from "../widgets.js";
import { EVENT_TYPES, evidence, joined, moment, reasonLabel } from "../words.js";

const FORMATS = { csv: "Export CSV", jsonl: "Export JSON" };

export default async function audit(values, signal) {
  const list = paged("audit", draw, signal);
  const exports = Object.values(FORMATS).map((label) =>
    h("a.button", { download: true }, icon("download"), label),
  );
  const types = Object.entries(EVENT_TYPES).map(([type, { label }]) => [type, label]);
  const filters = h(
    "form.fields",
    { oninput: search, onsubmit: (event) => event.preventDefault() },
    field("Event", select("event_type", [["", "Any"], ...types], values.event_type)),
    field("Door", input("door", { value: values.door, list: "doors", placeholder: "Any" })),
    field("Person", input("person", { value: values.person, placeholder: "Whole name" })),
    field("From", input("from", { type: "date", value: values.from })),
    field("To", input("to", { type: "date", value: values.to })),
    h(
      "datalist",
      { id: "doors" },
      live.doors.map(({ door }) => h("option", door)),
    ),
  );

  async function search() {
    const { from, to, ...exact } = valuesOf(filters);
    const wanted = { ...exact, since: instant(from, "00:00"), until: instant(to, "24:00") };
    Object.keys(FORMATS).forEach(
      (format, place) => (exports[place].href = `/api/audit/export${query({ ...wanted, format })}`),
    );
    remember("audit", { ...exact, from, to });
    await list.search(wanted);
  }

  await search();
  return [
    heading("Audit", "Every decision, alarm and change", exports),
    h("section.card", filters, list.element),
  ];
}

/** A local time as the API takes it; nothing while the year is still being typed. */
function instant(date, time) {
  const local = new Date(`${date}T${time}`);
  return local.getFullYear() > 1970 && local.toISOString();
}

function draw({ events }) {
  if (!events.length) return empty("No record matches.");
  return table(["Time", "Event", "Reason", "Door", "Person", "Details", ""], events.map(row));
}

function row(event) {
  const { label, tone } = EVENT_TYPES[event.event_type];
  return [
    h("time", { datetime: event.time }, moment(event.time)),
    chip(label, tone),
    reasonLabel(event.reason),
    event.door,
    subject(event),
    joined(event.actor && `By ${event.actor}`, event.detail, evidence(event)),
    whyButton(event),
  ];
}
