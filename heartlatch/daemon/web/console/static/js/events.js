// Events as a list. Each comes from /api/audit, and so has its `words`.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { link } from "./routes.js";
import { whyButton } from "./why.js";
import { empty } from "./widgets.js";
import { joined, moment } from "./words.js";

export const ERASED = "an erased person";
const ICONS = {
  grant: "check",
  deny: "cross",
  unlock: "unlocked",
  hold: "unlocked",
  exit: "leave",
  alarm_cleared: "check",
  admin: "edit",
};
const SELF_EVIDENT = new Set(["match", "button", "operator"]); // reasons that add nothing to "Granted" and the like

/** `text` is what the link says, if that is more than the name. */
export const personLink = ({ id, name, text = name }) =>
  name === ERASED ? h("span.muted", text) : h("a", { href: link("person", { id }) }, text);

/** Whom an event concerns. A badge that no heartbeat has confirmed is only a claim, and is worded so. */
export const subject = ({ person, person_id, claim, claim_id, words }) =>
  words.person ? personLink({ id: person_id ?? claim_id, name: person ?? claim, text: words.person }) : null;

export const eventList = (events) =>
  events.length ? h("ol.events", events.map(eventItem)) : empty("Nothing has happened yet.");

export function eventItem(event) {
  const { words, event_type: type } = event;
  const who = subject(event);
  return h(
    "li",
    h(`span.badge.${words.tone}`, icon(words.tone === "warn" ? "alarm" : (ICONS[type] ?? "door"))),
    h(
      "div",
      h("strong", who ?? headline(event)),
      h(
        "small",
        joined(
          who && headline(event),
          words.door,
          words.operator,
          !(event.seconds && words.tone !== "warn") && words.details, // a decision's are behind "Why?"
        ),
      ),
    ),
    whyButton(event),
    h("time", { datetime: event.time }, moment(event.time)),
  );
}

function headline({ event_type: type, reason, words }) {
  if (type === "admin") return words.reason;
  return SELF_EVIDENT.has(reason) ? words.event : `${words.event}: ${words.reason}`;
}
