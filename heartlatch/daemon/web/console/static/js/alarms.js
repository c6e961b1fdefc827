// What needs an operator's attention on this host, each with the button that deals with it if there is one.

import { call, callNow, may, personPath } from "./api.js";
import { fill, h, whenChanged } from "./dom.js";
import { personLink } from "./events.js";
import { live, watch } from "./live.js";
import { link } from "./routes.js";
import { confirm, notice } from "./widgets.js";

const FAILURES = {
  store: "The list of people cannot be read, so nobody may be admitted. Call whoever looks after this host.",
  audit: "Nothing can be put on record, so nobody is admitted. Have this host's disk checked.",
  broker: "The message broker is away or refuses this host. Locks and sensors that use it do not work.",
  site: "This host is out of step with the site. Its doors go by the people whom it last knew.",
};
const WITH_OWN_NOTICE = ["lost_badge", "locked_out", "lockdown", "audit_failed", "broker_failed"];

export function alarms(signal) {
  const box = h("section.alarms.stack", { "aria-label": "Needs attention" });
  const draw = whenChanged((health, doors, people) =>
    fill(box, health && ofHost(health), doors.map(ofDoor), people.map(ofPerson)),
  );
  watch(signal, () => {
    if (!live.connected) return draw(null, [], []);
    const elsewhere = [...Object.keys(live.health.alarms), ...WITH_OWN_NOTICE];
    const doors = live.doors.map(({ door, alarms, alarm_labels: labels, locked_out }) => {
      return {
        door,
        alarms,
        locked_out,
        others: labels.filter((_, place) => !elsewhere.includes(alarms[place])),
      };
    });
    draw(live.health, doors, live.locked_out);
  });
  return box;
}

const item = (tone, text, ...buttons) => notice(tone, h("p", text), buttons);

/** A button for a call that the role may make, which asks first. */
function remedy(pattern, path, question) {
  const send = pattern.endsWith("/lockout") ? callNow : call;
  const onclick = () => confirm({ ...question, tone: "primary" }, () => send(pattern.split(" ")[0], path));
  return may(pattern) && h("button.small", { onclick }, question.verb);
}

const ofHost = (health) => [
  Object.entries(FAILURES).map(([part, text]) => !health[part] && item("bad", text)),
  !health.clock &&
    item(
      "warn",
      "This host's clock is in doubt, so people with hours or dates are not admitted.",
      remedy("POST /api/clock/trust", "clock/trust", {
        title: "Is the host's clock right?",
        text: "Go on only if the time of the latest events is the true time.",
        verb: "The clock is right",
      }),
    ),
  Object.entries(health.alarms).map(([alarm, text]) =>
    item(
      "bad",
      text,
      alarm === "rolled_back" &&
        remedy("DELETE /api/alarms/rolled_back", "alarms/rolled_back", {
          title: "Acknowledge the older copy?",
          text: "The alarm ends. Whatever was added since that copy was made stays missing.",
          verb: "Acknowledge",
        }),
    ),
  ),
];

const ofDoor = ({ door, alarms, locked_out: lockedOut, others }) => [
  others.length > 0 && item("bad", `At ${door}: ${others.join(", ")}.`),
  alarms.includes("lost_badge") &&
    item(
      "bad",
      [
        `A badge that was reported lost was tried at ${door}. `,
        h("a", { href: link("audit", { door, event_type: "alarm" }) }, "See when"),
      ],
      remedy("DELETE /api/doors/{door}/alarms/lost_badge", `doors/${door}/alarms/lost_badge`, {
        title: `Acknowledge the alarm at ${door}?`,
        text: "The alarm ends, and the badge stays blocked.",
        verb: "Acknowledge",
      }),
    ),
  lockedOut &&
    item(
      "warn",
      `After too many failures, ${door} takes no touch without a badge for a while.`,
      remedy("DELETE /api/doors/{door}/lockout", `doors/${door}/lockout`, {
        title: `Clear the lockout of ${door}?`,
        text: "Whoever is there can try again at once.",
        verb: "Clear lockout",
      }),
    ),
];

const ofPerson = (person) =>
  item(
    "warn",
    ["The badge of ", personLink(person), " is locked out after too many failures."],
    unblock(person),
  );

/** The button that lets a person's badges be tried again. */
export const unblock = ({ id, name }) =>
  remedy("DELETE /api/people/{name}/lockout", `${personPath(id)}/lockout`, {
    title: `Clear the lockout of ${name}?`,
    text: "Whoever has their badge can try again. Make sure that it is them.",
    verb: "Clear lockout",
  });
