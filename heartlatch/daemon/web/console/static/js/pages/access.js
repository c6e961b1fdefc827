// Who may open what, now or on a past day.

import { findPerson, get, query } from "../api.js";
import { fill, h, say } from "../dom.js";
import { icon } from "../icons.js";
import { keepFresh, live } from "../live.js";
import { paged } from "../paging.js";
import { go, link, remember } from "../routes.js";
import { chip, empty, field, heading, input, notice, select, showProblem, table } from "../widgets.js";
import { localMinute } from "../words.js";

const COLUMNS = ["Door", "Person", "Allowed", "Reason", "Hours", "Opens with", "Valid from", "Valid until"];
const MATCHES = 6;
const PAGE_ROWS = 25;

export default async function access({ door, person, on }, signal) {
  const asked = { door, person, on };
  const title = h("h2");
  const download = h("a.button.export", { download: true }, icon("download"), "Export CSV");
  const list = paged("access", draw, signal);
  let name; // of the person who is asked about
  let revision; // of the people, when the list was loaded

  function ask(changed) {
    remember("access", Object.assign(asked, changed));
    say(title, question(asked, name));
    download.href = `/api/access/export${query(asked)}`;
    revision = live.revision;
    return list.search({ ...asked, limit: PAGE_ROWS });
  }

  /** The past is slow to work out, and nothing that happens at a door changes it. */
  async function refresh() {
    const latest = live.revision;
    if (!download.href) return ask();
    if (asked.person && revision !== latest) await followPerson();
    if (asked.on && revision === latest) return;
    await list.refresh().catch((error) => (error.status < 500 ? ask() : Promise.reject(error)));
    revision = latest;
  }

  /** They may have been renamed or erased meanwhile. */
  async function followPerson() {
    const latest = await findPerson(asked.person, signal);
    if (latest?.name !== name) go();
  }

  function choosePerson(chosen) {
    name = chosen?.name;
    ask({ person: chosen?.id });
  }

  function chooseDay({ target }) {
    const problem = { field: "on", message: "Choose today or an earlier day, or leave this empty." };
    if (!showProblem(target.form, !target.validity.valid && problem, { focus: false }))
      ask({ on: target.value });
  }

  const [doors, known] = await Promise.all([
    get("access/doors", signal),
    person && findPerson(person, signal),
    keepFresh(signal, refresh),
  ]);
  name = known?.name;
  if (person && !known) await ask({ person: null });
  say(title, question(asked, name));

  const choices = [...new Set([...doors, door])].filter(Boolean).map((one) => [one, one]);
  const doorPicker = select("door", [["", "Every door"], ...choices], door);
  doorPicker.addEventListener("change", () => ask({ door: doorPicker.value }));
  const today = localMinute(live.time ?? Date.now()).slice(0, 10);
  const dayPicker = input("on", {
    type: "date",
    value: on,
    min: "2000-01-01",
    max: today,
    onchange: chooseDay,
  });
  return [
    heading("Access", "Who may open what, and why"),
    person && !known && notice("warn", "That person is no longer known, so everyone is shown."),
    h(
      "section.card",
      h(
        "form.fields",
        { onsubmit: (event) => event.preventDefault() },
        field("Door", doorPicker),
        personPicker(name, choosePerson, signal),
        field("On a past day", dayPicker, "Leave it empty to see the present."),
      ),
    ),
    h("section.card.access", h("div.heading", title, download), list.element),
  ];
}

function question({ door, person, on }, name) {
  const [may, when] = on ? ["could", `on ${limit(on)}`] : ["may", "now"];
  if (!person) return `Who ${may} open ${door || "each door"} ${when}`;
  return door ? `Whether ${name} ${may} open ${door} ${when}` : `Which doors ${name} ${may} open ${when}`;
}

/** A search field that offers the first matches. `choose` gets the person, or nothing once the field is emptied. */
function personPicker(name, choose, signal) {
  const matches = h("div.matches", { "aria-live": "polite" });
  const placeholder = "Everyone";
  const control = input("person", {
    type: "search",
    value: name,
    maxlength: 200,
    placeholder,
    oninput,
    onkeydown,
  });

  async function oninput() {
    const search = control.value.trim();
    if (!search) return pick(null);
    const { people, next } = await get(`people${query({ search, limit: MATCHES })}`, signal);
    if (search !== control.value.trim()) return;
    fill(
      matches,
      people.map((one) => h("button.small", { type: "button", onclick: () => pick(one) }, one.name)),
      (next || !people.length) && h("small", next ? "There are more, so keep typing." : "Nobody matches."),
    );
  }

  function onkeydown({ key }) {
    if (key === "Enter") matches.querySelector("button:only-child")?.click();
  }

  function pick(person) {
    control.value = person?.name ?? "";
    control.focus();
    fill(matches);
    choose(person);
  }

  const element = field("Person", control);
  element.append(matches);
  return element;
}

function draw({ permissions, caveats, door }) {
  return h(
    "div.stack",
    caveats.map((caveat) => notice("warn", caveat)),
    door && allowList(door),
    permissions.length ? table(COLUMNS, permissions.map(row)) : empty("Nobody is listed."),
    h("small", "Lockdowns and lockouts are not considered here. The audit trail has those."),
  );
}

function allowList({ id, allow }) {
  const entry = ({ who, hours }) => h("li", h("strong", who), " ", h("span.muted", hours));
  return h(
    "div.allow-list",
    h("h3", `The allow list of ${id}`),
    allow.length ? h("ul", allow.map(entry)) : h("p", "It is empty."),
    h(
      "p.muted",
      "It names people and groups, and a person's groups are set on their own page. The list itself is changed by ",
      "whoever installed heartlatch: it is ",
      h("code", "allow"),
      " under ",
      h("code", `[doors.${id}]`),
      " in the configuration file on the door's host, which also has the hours.",
    ),
  );
}

const row = (one) => [
  one.door,
  h("a", { href: link("person", { id: one.person_id }) }, one.person),
  one.allowed ? chip("yes", "good") : chip("no", "bad"),
  one.reason,
  one.hours,
  one.means.join(", "),
  limit(one.valid_from),
  limit(one.valid_until),
];

/** A day or a minute, which is already in the site's time. */
const limit = (text) => text?.replace("T", " ");
