// Why someone was denied, and what to do about it. The daemon concludes, and this only shows it.

import { get, may, mayEnrol, query } from "./api.js";
import { fill, h } from "./dom.js";
import { live } from "./live.js";
import { gauge, pile } from "./pile.js";
import { go, link, openPages } from "./routes.js";
import { dialog, empty, notice } from "./widgets.js";
import { joined, moment } from "./words.js";

const TONES = { someone_else: "bad", fault: "bad", just_short: "warn", poor_grip: "warn", too_alike: "warn" };
const OF_THE_BEATS = ["no_match", "poor_signal"];

export const whyButton = (event) =>
  event.event_type === "deny" && h("button.small", { type: "button", onclick: () => explain(event) }, "Why?");

/** The conclusion on a trial touch that was not recognised, with its next step. */
export const trialConclusion = ({ conclusion }) => conclusion && conclusionOf(conclusion);

async function explain({ id, time, door, person, claim }) {
  const when = h("p.muted", joined(door, person ?? (claim && `${claim}’s badge`), moment(time)));
  const body = h("div.stack", { "aria-live": "polite" }, empty("Looking into it…"));
  dialog("Why was this denied?", when, body).classList.add("wide");
  try {
    const denial = await get(`denials/${id}${query({ time })}`);
    fill(body, conclusionOf(denial.conclusion, door), mayEnrol() && beatsOf(denial));
  } catch (error) {
    fill(body, notice("bad", error.message));
  }
}

function conclusionOf({ cause, title, story, step, pages, people, setting }, door) {
  const offered = pages.flatMap((page) => destinations(page, people, door));
  const open = offered.filter(({ page }) => openPages().includes(page));
  const onlyLooks =
    cause === "rule" &&
    ["person", "people"].includes(pages[0]) &&
    !pages.includes("audit") &&
    !may("PATCH /api/people/{name}");
  const button = (one) =>
    h(
      one === offered[0] ? "a.button.primary" : "a.button",
      { href: link(one.page, one.values), onclick: follow },
      one.label,
    );
  return h(
    "div.conclusion",
    notice(TONES[cause] ?? "plain", h("strong", title), h("p", story)),
    h("p", h("strong", "Next step. "), step),
    (open[0] !== offered[0] || onlyLooks) && h("p.muted", "A receptionist or an operator can do that."),
    setting && door && h("p.muted", "The rule itself is ", h("code", setting), " in the configuration file."),
    open.length > 0 && h("div.actions", open.map(button)),
  );
}

/** A link to the page that is already open must work too. */
function follow(event) {
  if (event.currentTarget.hash === location.hash) go();
}

/** Where one of a conclusion's pages leads. A trial has no door to go to. */
function destinations(page, people, door) {
  const person = people[0]?.id;
  const to = (page, values, label) => [{ page, values, label }];
  switch (page) {
    case "person":
      return people.flatMap(({ id, name }) => to("person", { id }, `Open ${name}’s page`));
    case "enrol":
      return to("enrol", { person }, "Add an enrolment");
    case "people":
      return to("people", {}, "Find the person");
    case "access":
      return to("access", { door }, "See who may open this door");
    case "door":
      return door ? to("doors", { door }, "Go to the door") : [];
    default:
      return door ? to("audit", { door }, "See this door’s events") : [];
  }
}

function beatsOf(denial) {
  const { event, shapes, compared_with: name } = denial;
  if (!shapes.length)
    return OF_THE_BEATS.includes(event.reason) && h("p.muted", whereTheBeatsAre(event.door));
  const figure = pile(
    "This touch",
    event.person || event.claim ? `${name}, as enrolled` : `Closest: ${name}`,
  );
  figure.show(denial);
  return [figure.element, gauge(denial)];
}

const whereTheBeatsAre = (name) =>
  live.doors.some(({ door }) => door === name)
    ? "There are no beats to show. Usable ones are kept for ten minutes at most."
    : `Only the host that has door ${name} can show its beats, for ten minutes at most.`;
