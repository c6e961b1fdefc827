// The front page: every door, one sensor's trace, and the latest events.

import { get, mayEnrol } from "../api.js";
import { doorCard, switchLockdown } from "../cards.js";
import { fill, h, say } from "../dom.js";
import { eventItem } from "../events.js";
import { icon } from "../icons.js";
import { live, watch } from "../live.js";
import { monitor, progressBar } from "../monitor.js";
import { go, link, remember } from "../routes.js";
import { card, heading } from "../widgets.js";
import { count, joined } from "../words.js";

const LATEST = 8;

export default async function doors({ sensor }, signal) {
  const places = wiring();
  const scope = h("section.card.scope");
  const cards = places.map(([name, door]) =>
    doorCard(name, door, () => {
      show(name);
      scope.scrollIntoView({ block: "nearest" });
    }),
  );
  const allDown = () => live.lockdowns.includes("*");
  const lockdownLabel = h("span");
  let watched, watching;

  function show(name) {
    watching?.abort();
    if (!mayEnrol()) return fill(scope, h("p.muted", "Only those who enrol people see the live trace."));
    [watched, watching] = [name, new AbortController()];
    const bar = progressBar("attempt");
    const trace = monitor(name, AbortSignal.any([signal, watching.signal]), ({ attempt }) =>
      bar.show(attempt),
    );
    fill(scope, h("h2", "Live trace ", h("span.muted", name)), trace, bar.element);
    remember("doors", { sensor: name });
    for (const one of cards) one.update(watched);
  }

  const first = places.find(([name]) => name === sensor) ?? places[0];
  if (first) show(first[0]);
  watch(signal, () => {
    if (String(wiring()) !== String(places)) return go(); // the daemon has a new configuration
    for (const one of cards) one.update(watched);
    say(lockdownLabel, allDown() ? "End the lockdown" : "Lock down all");
  });
  return [
    heading(
      "Doors",
      joined(count(live.doors.length, "door"), count(live.sensors.length, "sensor")),
      h("button.caution", { onclick: () => switchLockdown(!allDown()) }, icon("shield"), lockdownLabel),
    ),
    h(
      "div.doors",
      cards.map(({ element }) => element),
    ),
    h(
      "div.columns",
      scope,
      card(["Latest events", h("a.more", { href: link("audit") }, "See all")], latestEvents(signal)),
    ),
  ];
}

/** [sensor, door] pairs: the doors first, then the sensors that have none. */
function wiring() {
  const spare = live.sensors.filter(({ sensor }) => !live.doors.some((door) => door.sensor === sensor));
  return [...live.doors, ...spare].map(({ sensor, door }) => [sensor, door]);
}

function latestEvents(signal) {
  const list = h("ol.events.latest", { "aria-live": "polite" });
  let shown = []; // newest first

  function add(events) {
    for (const event of events) {
      if (shown.some(({ id }) => id === event.id)) continue;
      const newer = shown.filter(({ time }) => time > event.time).length;
      list.insertBefore(eventItem(event), list.children[newer] ?? null);
      shown = shown.toSpliced(newer, 0, event).slice(0, LATEST);
      list.children[LATEST]?.remove();
    }
  }

  /** Fetch what was missed, and draw the list anew if someone in it has been renamed or erased. */
  async function catchUp() {
    const { events } = await get(`audit?local=true&limit=${LATEST}`, signal);
    const names = ({ person, claim }) => joined(person, claim);
    if (shown.some((old) => events.some((event) => event.id === old.id && names(event) !== names(old)))) {
      shown = [];
      fill(list);
    }
    add(events.reverse());
  }

  let revision = null;
  watch(signal, (events) => {
    if (events) add(events);
    if (!events || revision !== live.revision) catchUp();
    revision = live.revision;
  });
  return list;
}
