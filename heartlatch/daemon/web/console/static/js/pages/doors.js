// The front page: what needs attention, every door, one sensor's trace, and the latest events.

import { alarms } from "../alarms.js";
import { get, latestOnly, may } from "../api.js";
import { doorCard } from "../cards.js";
import { fill, h, say, whenChanged } from "../dom.js";
import { allLockedDown, switchLockdown } from "../door-actions.js";
import { eventList } from "../events.js";
import { otherHosts } from "../hosts.js";
import { icon } from "../icons.js";
import { keepFresh, live, watch } from "../live.js";
import { monitor, progressBar } from "../monitor.js";
import { go, link, remember } from "../routes.js";
import { card, heading } from "../widgets.js";
import { count, joined } from "../words.js";

const LATEST = 8;

export default async function doors({ sensor, door }, signal) {
  const places = wiring();
  const scope = may("GET /api/sensors/{sensor}/live") && places.length > 0 && h("section.card.scope");
  const onWatch = (name) => () => {
    show(name);
    scope.scrollIntoView({ block: "nearest" });
  };
  const cards = places.map(([name, served]) => doorCard(name, served, scope && onWatch(name)));
  const lockdownLabel = h("span");
  const newTrace = latestOnly(signal);
  let watched;

  function show(name) {
    watched = name;
    const bar = progressBar("attempt");
    const trace = monitor(name, newTrace(), ({ attempt }) => bar.show(attempt));
    fill(scope, h("h2", "Live trace ", h("span.muted", name)), trace, bar.element);
    remember("doors", { sensor: name });
    for (const one of cards) one.update(watched);
  }

  const chosen = places.findIndex(([name, served]) => (door ? served === door : name === sensor));
  if (scope) show(places[Math.max(chosen, 0)][0]);
  if (door) setTimeout(() => cards[chosen]?.element.scrollIntoView({ block: "center" }));
  watch(signal, () => {
    if (String(wiring()) !== String(places)) return go(); // the daemon has a new configuration
    for (const one of cards) one.update(watched);
    say(lockdownLabel, allLockedDown() ? "End the lockdown" : "Lock down all");
  });
  return [
    heading(
      "Doors",
      joined(count(live.doors.length, "door"), count(live.sensors.length, "sensor")),
      may("PUT /api/lockdown") &&
        h(
          "button.caution",
          { onclick: () => switchLockdown(!allLockedDown()) },
          icon("shield"),
          lockdownLabel,
        ),
    ),
    alarms(signal),
    h(
      "div.doors",
      cards.map(({ element }) => element),
    ),
    otherHosts(signal, door),
    h(
      scope ? "div.columns" : "div",
      scope,
      card(["Latest events", h("a.more", { href: link("audit") }, "See all")], latestEvents(signal)),
    ),
  ];
}

/** [sensor, door] pairs: the doors first, then the sensors that have none. */
function wiring() {
  const served = new Set(live.doors.map(({ sensor }) => sensor));
  const spare = live.sensors.filter(({ sensor }) => !served.has(sensor));
  return [...live.doors, ...spare].map(({ sensor, door }) => [sensor, door]);
}

/** A site's events or, while its database is away, this host's. */
function latestEvents(signal) {
  const list = h("div.latest");
  const draw = whenChanged((events) => fill(list, eventList(events)));
  keepFresh(signal, async () => {
    draw((await get(`audit?limit=${LATEST}&local=${!live.health?.site}`, signal)).events);
  });
  return list;
}
