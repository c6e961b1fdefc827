// One person: their profile, what they open doors with, and their latest events.

import { unblock } from "../alarms.js";
import { call, callNow, findPerson, get, may, mayEnrol, personPath, query } from "../api.js";
import { badgeList } from "../badges.js";
import { fill, h, whenChanged } from "../dom.js";
import { eventList } from "../events.js";
import { icon } from "../icons.js";
import { keepFresh } from "../live.js";
import { pinPanel } from "../pins.js";
import { profileForm } from "../profile-form.js";
import { daysEnrolled, status } from "../profile.js";
import { leaveSaved, link } from "../routes.js";
import {
  announce,
  button,
  card,
  confirm,
  confirmingIfAsked,
  empty,
  heading,
  notice,
  toast,
} from "../widgets.js";
import { count, joined, moment } from "../words.js";

const LATEST = 8;

export default async function personPage({ name = "", id = name }, signal) {
  const [person, profile] = await Promise.all([findPerson(id, signal), profileForm(change, signal)]);
  if (!person) return gone();
  const [top, badges, pin, heartbeats, events, consent] = Array.from({ length: 6 }, () => h("div.stack"));
  const page = h(
    "div.stack",
    top,
    h(
      "div.columns",
      h("div.stack", card("Profile", profile.element), card("Badges", badges), card("PIN", pin)),
      h(
        "div.stack",
        card("Heartbeat", heartbeats),
        may("GET /api/audit") &&
          card(
            ["Latest events", h("a.more", { href: link("audit", { person: person.id }) }, "See all")],
            events,
          ),
        consent,
      ),
    ),
  );

  const draw = whenChanged((latest) => {
    profile.show(latest);
    const lockout = notice(
      "warn",
      h("p", "Their badge is locked out after too many failures."),
      unblock(latest),
    );
    fill(top, head(latest, change), latest.locked_out && lockout);
    fill(badges, badgeList(latest, show));
    fill(pin, pinPanel(latest, show));
    fill(heartbeats, enrolments(latest));
    fill(consent, latest.consents.length > 0 && card("History of consent", h("ol.events", consents(latest))));
  });
  const drawEvents = whenChanged((found) => fill(events, eventList(found)));

  function show({ warnings, new_pin, ...latest }) {
    draw(latest);
  }

  function change(changes, saved = () => {}, done = "Saved") {
    return confirmingIfAsked("This changes whom a door allows", async (confirm) => {
      const path = personPath(person.id); // of all changes, only a suspension is still wanted if it comes late
      const latest = await (changes.suspended
        ? call("PATCH", path, changes)
        : callNow("PATCH", path, changes, { confirm }));
      saved(latest);
      show(latest);
      announce(`${done} ${latest.name}.`, latest);
    });
  }

  await keepFresh(signal, async () => {
    const trail = may("GET /api/audit") && get(`audit${query({ person: person.id, limit: LATEST })}`, signal);
    const [latest, found] = await Promise.all([findPerson(person.id, signal), trail]);
    if (!latest) return fill(page, gone());
    show(latest);
    if (found) drawEvents(found.events);
  });
  return page;
}

const gone = () => [
  heading("No such person"),
  notice(
    "plain",
    "They have been erased, or the address is wrong. ",
    h("a", { href: link("people") }, "See everyone"),
  ),
];

function head(person, change) {
  const resume = () =>
    confirm(
      { title: `Resume ${person.name}?`, text: "Their suspension ends.", verb: "Resume", tone: "primary" },
      () => change({ suspended: false }, undefined, "Resumed"),
    );
  const suspend = () => change({ suspended: true }, undefined, "Suspended");
  const exported = { href: `/api/${personPath(person.id)}/export`, download: true };
  return heading(
    person.name,
    status(person),
    h("a.button", { href: link("access", { person: person.id }) }, "Their doors"),
    may("PATCH /api/people/{name}") &&
      (person.suspended ? h("button", { onclick: resume }, "Resume") : button("button", "Suspend", suspend)),
    may("GET /api/people/{name}/export") && h("a.button", exported, icon("download"), "Export their data"),
    may("DELETE /api/people/{name}") && h("button.caution", { onclick: () => erase(person) }, "Erase"),
  );
}

const consents = (person) =>
  person.consents
    .toReversed()
    .map(({ text, time, actor }) =>
      h(
        "li",
        h("span.badge.plain", icon(text ? "check" : "cross")),
        h("div", h("strong", text ?? "Withdrawn"), actor && h("small", `Recorded by ${actor}`)),
        time && h("time", { datetime: time }, moment(time)),
      ),
    );

function enrolments(person) {
  const text = "Its beats are deleted for good, and so is whatever doors have learned from it.";
  const drop = (id) =>
    confirm({ title: "Drop this enrolment?", text, verb: "Drop" }, () =>
      call("DELETE", `${personPath(person.id)}/enrolments/${id}`),
    );
  const several = person.enrolments.filter(({ adapted }) => !adapted).length > 1;
  const item = ({ id, created, sensor, beats, adapted }) =>
    h(
      "li",
      h("span.badge.plain", icon("pulse")),
      h(
        "div",
        h("strong", adapted ? "Learned at a door" : "Enrolled"),
        h("small", joined(sensor, count(beats, "beat"))),
      ),
      mayEnrol() && (adapted || several) && h("button.small", { onclick: () => drop(id) }, "Drop"),
      h("time", { datetime: created }, moment(created)),
    );
  const days = daysEnrolled(person);
  const again = { href: link("enrol", { person: person.id }) };
  return [
    days ? h("ol.events", person.enrolments.map(item)) : empty("They have no heartbeat enrolled."),
    days === 1 &&
      notice("plain", "They were enrolled on one day only. Heartbeats vary, so add a second day."),
    mayEnrol() &&
      h("div.actions", h("a.button", again, icon("plus"), days ? "Add an enrolment" : "Enrol them")),
  ];
}

function erase({ id, name }) {
  const text =
    "Their name and heartbeat data are deleted for good. The audit trail keeps their movements as those of " +
    "an erased person, and backups that were made earlier still hold them.";
  confirm({ title: `Erase ${name}?`, text, verb: "Erase for good" }, () =>
    confirmingIfAsked("A door allows this name", async (confirm) => {
      await call("DELETE", personPath(id) + query({ confirm }));
      toast(`Erased ${name}.`);
      leaveSaved(link("people"));
    }),
  );
}
