import { fill, h } from "../dom.js";
import { personLink } from "../events.js";
import { icon } from "../icons.js";
import { keepFresh } from "../live.js";
import { paged } from "../paging.js";
import { daysEnrolled, limitText, status } from "../profile.js";
import { link, openPages, remember } from "../routes.js";
import { chip, empty, heading, input, table } from "../widgets.js";
import { count } from "../words.js";

const SEARCH = "Search by name, badge or group";

export default async function people({ search }, signal) {
  const total = h("span");
  const list = paged("people", draw, signal);

  function draw(page) {
    fill(total, count(page.enrolled, "person", "people"));
    if (!page.people.length) return empty(page.enrolled ? "Nobody matches." : "Nobody has been added yet.");
    return table(["Name", "Status", "Badge", "Groups", "Heartbeat", "Valid until"], page.people.map(row));
  }

  function oninput({ target }) {
    remember("people", { search: target.value });
    list.search({ search: target.value.trim() });
  }

  await list.search({ search: search?.trim() });
  keepFresh(signal, list.refresh);
  const action = (selector, page, values, emblem, label) =>
    openPages().includes(page) && h(selector, { href: link(page, values) }, icon(emblem), label);
  const box = { type: "search", value: search, maxlength: 200, placeholder: SEARCH, "aria-label": SEARCH };
  return [
    heading(
      "People",
      total,
      action("a.button", "import", {}, "upload", "Import a list"),
      action("a.button", "add", { visitor: true }, "plus", "Add a visitor"),
      action("a.button", "add", {}, "plus", "Add a person"),
      action("a.button.primary", "enrol", {}, "enrol", "Enrol someone"),
    ),
    h("section.card", input("search", { ...box, oninput }), list.element),
  ];
}

const row = (person) => [
  personLink(person),
  [status(person), person.locked_out && chip("Locked out", "warn")],
  person.badges.length + person.lost_badges.length > 0 &&
    [...person.badges, ...person.lost_badges.map((badge) => `${badge} (lost)`)].join(", "),
  person.groups.map((group) => chip(group)),
  daysEnrolled(person) ? count(daysEnrolled(person), "day") : "None",
  person.valid_until && limitText(person.valid_until),
];
