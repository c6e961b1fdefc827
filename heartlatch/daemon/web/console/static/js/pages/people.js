import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { personLink } from "../events.js";
import { icon } from "../icons.js";
import { paged } from "../paging.js";
import { daysEnrolled, status } from "../profile.js";
import { link, remember } from "../routes.js";
import { card, chip, empty, heading, input, table } from "../widgets.js";
import { count, day } from "../words.js";

export default async function people({ search }, signal) {
  const [total, struggling] = [h("span"), h("div.struggling")];
  const list = paged("people", draw, signal);
  const label = "Search by name, badge or group";

  function draw(page) {
    fill(total, `${count(page.enrolled, "person", "people")} enrolled`);
    if (!page.people.length) return empty(page.enrolled ? "Nobody matches." : "Nobody is enrolled yet.");
    return table(["Name", "Status", "Badge", "Groups", "Enrolled on"], page.people.map(row));
  }

  function oninput({ target }) {
    remember("people", { search: target.value });
    list.search({ search: target.value.trim() });
  }

  get("often-denied", signal).then((found) => fill(struggling, found.length > 0 && oftenDenied(found)));
  await list.search({ search });
  return [
    heading("People", total, h("a.button.primary", { href: link("enrol") }, icon("enrol"), "Enrol someone")),
    struggling,
    h(
      "section.card",
      input("search", {
        type: "search",
        value: search,
        maxlength: 200,
        placeholder: label,
        "aria-label": label,
        oninput,
      }),
      list.element,
    ),
  ];
}

const row = (person) => [
  personLink(person),
  status(person),
  person.badges.join(", "),
  person.groups.map((group) => chip(group)),
  count(daysEnrolled(person), "day"),
];

function oftenDenied(found) {
  const item = ({ id, name, denied, attempts, since }) =>
    h(
      "li",
      h("span.badge.warn", icon("pulse")),
      h(
        "div",
        h("strong", personLink({ id, name })),
        h("small", `Denied ${denied} of ${attempts} times since ${day(since)}`),
      ),
      h("a.button.small", { href: link("enrol", { person: id }) }, "Enrol again"),
    );
  return card("Often denied", h("ul.events", found.map(item)));
}
