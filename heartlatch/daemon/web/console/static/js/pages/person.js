import { call, get, personPath, query } from "../api.js";
import { h } from "../dom.js";
import { eventList } from "../events.js";
import { icon } from "../icons.js";
import { daysEnrolled, hasMinute, profileFields, readProfile, status } from "../profile.js";
import { go, link } from "../routes.js";
import { card, confirm, confirmingIfAsked, field, form, heading, input, notice, toast } from "../widgets.js";
import { count, joined, moment } from "../words.js";

export default async function personPage({ name = "", id = name }, signal) {
  const path = personPath(id);
  const [person, { events }] = await Promise.all([
    get(path, signal),
    get(`audit${query({ person: id, limit: 8 })}`, signal),
  ]);
  const again = link("enrol", { person: person.id });
  const toggle = () =>
    change(person, { suspended: !person.suspended }, person.suspended ? "Resumed" : "Suspended");
  return [
    heading(
      person.name,
      status(person),
      h("button", { onclick: toggle }, person.suspended ? "Resume" : "Suspend"),
      h("a.button", { href: `/api/${path}/export`, download: true }, icon("download"), "Export their data"),
      h("button.caution", { onclick: () => erase(person) }, "Erase"),
    ),
    daysEnrolled(person) === 1 &&
      notice(
        "plain",
        "Enrolled on one day only. Heartbeats vary, so ",
        h("a", { href: again }, "add a second day"),
        ".",
      ),
    h(
      "div.columns",
      h(
        "div.stack",
        card("Profile", profileForm(person)),
        card(["Enrolments", h("a.more", { href: again }, "Add one")], h("ol.events", enrolments(person))),
        person.consents.length > 0 && card("History of consent", h("ol.events", consents(person))),
      ),
      card(
        ["Latest events", h("a.more", { href: link("audit", { person: person.name }) }, "See all")],
        eventList(events),
      ),
    ),
  ];
}

function change({ id }, changes, done) {
  return confirmingIfAsked("This changes whom a door allows", async (confirm) => {
    const { name } = await call("PATCH", personPath(id) + query({ confirm }), changes);
    toast(`${done} ${name}.`);
    go(link("person", { id }));
  });
}

const consents = (person) =>
  person.consents.toReversed().map(({ text, time, actor }) =>
    h(
      "li",
      h("span.badge.plain", icon(text ? "check" : "cross")),
      h("div", h("strong", text ?? "Withdrawn"), actor && h("small", `Recorded by ${actor}`)),
      time && h("time", { datetime: time }, moment(time)),
    ),
  );

function profileForm(person) {
  const date = (label, name) =>
    field(label, input(name, { type: hasMinute(person[name]) ? "datetime-local" : "date", value: person[name] }));

  async function save({ valid_from, valid_until, consent, ...profile }) {
    const optional = Object.entries({ valid_from, valid_until, consent }).map(([key, value]) => [
      key,
      value || null,
    ]);
    const changes = [...Object.entries(readProfile(profile)), ...optional].filter(
      ([key, value]) => [value].flat().join(", ") !== [person[key]].flat().join(", "),
    );
    if (changes.length) await change(person, Object.fromEntries(changes), "Saved");
    else toast("Nothing has changed.", "plain");
  }

  return form(
    save,
    h("div.fields", profileFields(person)),
    h("div.fields", date("Valid from", "valid_from"), date("Valid until", "valid_until")),
    field(
      "Consent",
      input("consent", { value: person.consent, maxlength: 200, placeholder: "None is on record" }),
    ),
    h("div.actions", h("button.primary", "Save")),
  );
}

function enrolments(person) {
  const text = "Its beats are deleted for good, and so is whatever doors have learned from it.";
  const drop = (id) =>
    confirm({ title: "Drop this enrolment?", text, verb: "Drop" }, () =>
      call("DELETE", `${personPath(person.id)}/enrolments/${id}`).then(() => go()),
    );
  return person.enrolments.map(({ id, created, sensor, beats, adapted }) =>
    h(
      "li",
      h("span.badge.plain", icon("pulse")),
      h(
        "div",
        h("strong", adapted ? "Learned at a door" : "Enrolled"),
        h("small", joined(sensor, count(beats, "beat"))),
      ),
      person.enrolments.length > 1 && h("button.small", { onclick: () => drop(id) }, "Drop"),
      h("time", { datetime: created }, moment(created)),
    ),
  );
}

function erase({ id, name }) {
  const text =
    "Their name and heartbeat data are deleted for good. The audit trail keeps their movements as those of " +
    "an erased person, and backups that were made earlier still hold them.";
  confirm({ title: `Erase ${name}?`, text, verb: "Erase for good" }, () =>
    confirmingIfAsked("A door allows this name", async (confirm) => {
      await call("DELETE", personPath(id) + query({ confirm }));
      toast(`Erased ${name}.`);
      go(link("people"));
    }),
  );
}
