// Events as a list.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { link } from "./routes.js";
import { whyButton } from "./why.js";
import { empty } from "./widgets.js";
import { EVENT_TYPES, evidence, headline, joined, moment } from "./words.js";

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
