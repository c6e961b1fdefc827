// Events as a list, and the story behind a denial.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { gauge, pile } from "./pile.js";
import { link } from "./routes.js";
import { dialog, empty } from "./widgets.js";
import { EVENT_TYPES, evidence, headline, joined, moment, reasonLabel, reasonStory } from "./words.js";

const ERASED = "an erased person";

export const personLink = ({ id, name }) =>
  name === ERASED ? h("span.muted", name) : h("a", { href: link("person", { id }) }, name);

/** Whom an event concerns. A badge that no heartbeat has confirmed is only a claim. */
export const subject = ({ person, person_id, claim, claim_id }) =>
  person
    ? personLink({ id: person_id, name: person })
    : claim && [personLink({ id: claim_id, name: claim }), h("span.muted", "’s badge")];

export const eventList = (events) =>
  events.length ? h("ol.events", events.map(eventItem)) : empty("Nothing has happened yet.");

export function eventItem(event) {
  const kind = EVENT_TYPES[event.event_type];
  const who = subject(event);
  return h(
    "li",
    h(`span.badge.${kind.tone}`, { role: "img", "aria-label": kind.label }, icon(kind.icon)),
    h(
      "div",
      h("strong", who ?? headline(event)),
      h(
        "small",
        joined(
          who && headline(event),
          event.door,
          event.actor,
          event.event_type === "grant" && evidence(event),
          event.event_type === "alarm" && event.detail,
        ),
      ),
    ),
    whyButton(event),
    h("time", { datetime: event.time }, moment(event.time)),
  );
}

export const whyButton = (event) =>
  event.event_type === "deny" && h("button.small", { onclick: () => explain(event) }, "Why?");

async function explain(event) {
  const beats = h("div.stack");
  const who = event.person ?? (event.claim && `the badge of ${event.claim}`);
  dialog(
    `Denied: ${reasonLabel(event.reason).toLowerCase()}`,
    h("p.muted", joined(event.door, who, moment(event.time), evidence(event))),
    h("p", reasonStory(event.reason), " ", event.detail),
    beats,
  ).classList.add("wide");
  if (!event.seconds) return;
  try {
    const denial = await get(`denials/${event.id}`);
    const figure = pile(
      "This touch",
      who ? `${denial.compared_with}, as enrolled` : `Closest: ${denial.compared_with}`,
    );
    figure.show(denial);
    fill(beats, figure.element, gauge(denial));
  } catch (error) {
    const elsewhere = `Only the host that has door ${event.door} can show its beats.`;
    fill(beats, empty(live.doors.some(({ door }) => door === event.door) ? error.message : elsewhere));
  }
}
