// A site's other hosts, each with its health and its doors. A report is shown only for as long as it is good.

import { get } from "./api.js";
import { doorFace } from "./cards.js";
import { fill, h, whenChanged } from "./dom.js";
import { live } from "./live.js";
import { chip, notice } from "./widgets.js";
import { count, joined, moment } from "./words.js";

const POLL_MS = 1000; // a host reports every second
const PATIENCE_MS = 4000;
const MOST_UNFOLDED = 24; // with more doors than this, the hosts start folded

const ABSENCES = {
  stopped: ["Stopped", "warn", "It was shut down, and has not been heard from since."],
  silent: ["Not heard from", "bad", "It may be off, or it may be cut off and still admitting people."],
  unknown: ["Unknown", "warn"],
};
const STATUSES = {
  ok: ["Working", "good"],
  degraded: ["Needs attention", "warn"],
  failing: ["Failing", "bad"],
};
const FAULTS = {
  store: "Cannot read its people",
  audit: "Cannot keep records",
  clock: "Clock in doubt",
  broker: "No message broker",
  site: "Out of step with the site",
  sensors: "Sensor unplugged",
};
const ELSEWHERE = "These doors can be operated only from their own host.";
const CUT_OFF = "The site's database cannot be reached from here, so the other hosts' doors are unknown.";

/**
 * An element that keeps itself up to date until `signal` aborts. Outside a site it stays empty.
 * The host that has the door `sought` is unfolded and brought into view.
 */
export function otherHosts(signal, sought) {
  const element = h("div.hosts.stack");
  let panels = new Map();
  const arrange = whenChanged((connected, names, unfolded) => {
    panels = new Map(names.map((name) => [name, panels.get(name) ?? hostPanel(name, unfolded)]));
    const parts = [...panels.values()].map((panel) => panel.element);
    fill(element, !connected && notice("warn", CUT_OFF), parts);
  });

  async function poll() {
    if (signal.aborted || live.host === null) return;
    const asked = performance.now();
    const patience = AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]);
    const answer = await get("hosts", patience).catch(() => null); // the reports then run out by themselves
    setTimeout(poll, asked + POLL_MS - performance.now());
    if (!answer?.host) return;
    const { connected, hosts } = answer;
    const names = hosts.map(({ host }) => host);
    arrange(connected, names, hosts.flatMap(({ doors }) => doors).length <= MOST_UNFOLDED);
    for (const host of hosts) panels.get(host.host).show(host, asked + 1000 * host.good_for);
    panels.get(hosts.find(({ doors }) => doors.includes(sought))?.host)?.reveal();
    sought = null;
  }

  poll();
  return element;
}

/** One host. Its doors are drawn only while it is unfolded, since a site may have thousands. */
function hostPanel(name, open) {
  const [summary, advice, doors] = [h("summary"), h("div.stack"), h("div.doors")];
  const details = h("details", { open, ontoggle: draw }, summary, h("div.stack", advice, doors));
  let host, expiry, cards;

  const drawSummary = whenChanged((chips, caption) => {
    const marks = chips.map((one) => chip(...one));
    fill(summary, h("h2", `Host ${name}`), h("span.chips", marks), h("small", caption));
  });
  const drawAdvice = whenChanged((notices, running, address) => {
    const link = address && h("a.button.small", { href: address }, `Open the console of ${name}`);
    const said = notices.map((one) => notice(...one));
    fill(advice, said, running && h("div.elsewhere", h("p.muted", ELSEWHERE), link));
  });
  const arrange = whenChanged((names) => {
    cards = names.map(remoteCard);
    fill(doors, ...cards.map(({ element }) => element));
  });

  function draw() {
    const { report } = host;
    drawSummary(chipsOf(host), captionOf(host));
    if (!details.open) return;
    drawAdvice(noticesOf(host), Boolean(report), report?.console);
    arrange(host.doors);
    for (const card of cards) card.update(report);
  }

  /** Show a host. Its report is taken down at `until`, unless a newer one has come. */
  function show(latest, until) {
    const left = until - performance.now();
    clearTimeout(expiry);
    host = latest.report && left <= 0 ? { ...latest, state: "unknown", report: null } : latest;
    if (host.report) expiry = setTimeout(show, left, latest, 0);
    draw();
  }

  function reveal() {
    details.open = true;
    details.scrollIntoView({ block: "center" });
  }

  return { element: h("section.host", { "aria-label": `Host ${name}` }, details), show, reveal };
}

function remoteCard(name) {
  const face = h("div.face");
  const draw = whenChanged((door, sensor) => fill(face, doorFace(door, sensor)));

  function update(report) {
    const door = report?.doors.find((one) => one.door === name) ?? { door: name };
    const sensor = report?.sensors.find((one) => one.sensor === door.sensor);
    draw(door, sensor?.lent ? { ...sensor, lent: { ...sensor.lent, person: "someone" } } : sensor);
  }

  return { element: h("section.card.door", { "aria-label": name }, face), update };
}

/** What must be seen of a host even while it is folded. */
function chipsOf({ state, report }) {
  if (!report) return [ABSENCES[state].slice(0, 2)];
  const { health, doors } = report;
  const faults = Object.keys(FAULTS).filter((part) => !health[part]);
  const alarmed = doors.filter(({ alarms }) => alarms.length).length;
  return [
    STATUSES[health.status],
    ...faults.map((part) => [FAULTS[part], "bad"]),
    ...(alarmed ? [[`Alarm at ${count(alarmed, "door")}`, "bad"]] : []),
  ];
}

function captionOf({ doors, state, heard, report }) {
  const last = heard && state !== "unknown" && `Last heard ${moment(heard)}`;
  return joined(count(doors.length, "door"), report ? `Version ${report.health.version}` : last);
}

function noticesOf({ state, report }) {
  if (report) return Object.values(report.health.alarms).map((text) => ["bad", text]);
  const [, tone, text] = ABSENCES[state];
  return text ? [[tone, text]] : [];
}
