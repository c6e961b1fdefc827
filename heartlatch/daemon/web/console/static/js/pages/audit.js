// The audit trail: a page of the records that pass some filters, and their export.

import { get, latestOnly, may, query, send } from "../api.js";
import { auditFilters } from "../audit-filters.js";
import { fill, h } from "../dom.js";
import { subject } from "../events.js";
import { icon } from "../icons.js";
import { keepFresh, live, watch } from "../live.js";
import { pageButtons } from "../paging.js";
import { remember } from "../routes.js";
import { whyButton } from "../why.js";
import { button, chip, empty, heading, notice, table } from "../widgets.js";

const ROWS = 50;
const LAST_PAGE = 2000; // as far as the API skips
const TYPING_MS = 200;
const PHONE = "(width < 760px)";
const EXPORTS = {
  "Export for Excel": { format: "xlsx" },
  "Export CSV": { format: "csv", words: true },
  "Export JSON": { format: "jsonl", words: true },
};
const COLUMNS = ["Time", "Event", "Reason", "Door", "Person", "Operator", "Details", ""];
const SITE_AWAY = "This host’s link to the site is not in order, so these are only its own records.";

const siteIsAway = () => live.health?.site === false;

export default async function audit(values, signal) {
  let local = siteIsAway();
  const filters = auditFilters(values, await get(`audit/choices${query({ local })}`, signal));
  const results = h("div.audit");
  const pager = pageButtons((step) => turn(page + step));
  const exports = Object.entries(may("GET /api/audit/export") ? EXPORTS : {}).map(([label, form]) =>
    button("button", [icon("download"), label], () =>
      download(`audit/export${query({ ...shown, ...form })}`),
    ),
  );
  let page = Math.min(Math.max(parseInt(values.page) || 1, 1), LAST_PAGE);
  let before = page > 1 && values.before; // later pages count from this moment, so new records do not move them
  let shown, drawn, typing; // the filters of the rows on show, those rows, and a timer
  const newLoad = latestOnly(signal);

  const search = (signal) => (wanted) => {
    const rows = { until: (page > 1 && before) || wanted.until, offset: (page - 1) * ROWS, limit: ROWS };
    return get(`audit${query({ ...wanted, ...rows, local })}`, signal);
  };

  async function load() {
    const present = newLoad();
    try {
      const { wanted, found, people } = await filters.apply(search(present), present);
      filters.show({ people });
      draw({ ...wanted, local }, found);
    } catch (error) {
      if (present.aborted) return;
      filters.show(error.field ? error : {});
      withdraw(error.field ? empty("Correct the filter to see its records.") : notice("bad", error.message));
      if (!error.field) throw error;
    }
  }

  function draw(wanted, { events, next: following }) {
    shown = wanted;
    if (page === 1 && events.length) before = new Date(Date.parse(events[0].time) + 1).toISOString();
    if (drawn !== (drawn = JSON.stringify([events, wanted.local])))
      fill(
        results,
        wanted.local && notice("warn", SITE_AWAY),
        events.length ? table(COLUMNS, events.map(row)) : empty("No record matches."),
      );
    pager.show(page, following && page < LAST_PAGE);
    for (const one of exports) one.disabled = false;
  }

  /** Take away the rows and their export, which are not those that are asked for. */
  function withdraw(substitute) {
    drawn = null;
    pager.element.hidden ||= page === 1; // otherwise it keeps the keyboard's focus
    fill(results, substitute);
    for (const one of exports) one.disabled = true;
  }

  function turn(number, delay = 0) {
    page = number;
    newLoad(); // which drops the answer to the old question
    withdraw(empty("Searching…"));
    remember("audit", { ...filters.address(), ...(page > 1 && { page, before }) });
    clearTimeout(typing);
    typing = setTimeout(() => load().catch(() => {}), delay); // a failure is on show already
  }

  filters.element.addEventListener("filter", () => turn(1, TYPING_MS));
  watch(signal, () => local !== (local = siteIsAway()) && turn(1));
  await keepFresh(signal, load).catch(() => {});
  const open = !matchMedia(PHONE).matches || Boolean(query(filters.address())); // they would fill a phone's screen
  return [
    heading("Audit", `Every decision, alarm and change, in the site’s time (${live.timezone})`, exports),
    h(
      "section.card",
      h("details.audit", { open }, h("summary", "Filters"), filters.element),
      results,
      pager.element,
    ),
  ];
}

function row(event) {
  const { words } = event;
  return [
    h("time", { datetime: event.time }, words.time),
    chip(words.event, words.tone),
    words.reason,
    words.door,
    subject(event),
    words.operator,
    words.details,
    whyButton(event),
  ];
}

/** Save a file only once all of it has come, so that a refusal or a broken link is a message and never a file. */
async function download(path) {
  const response = await send("GET", path);
  const file = await response.blob().catch(() => {
    throw new Error("The export broke off, so nothing was saved. Try again.");
  });
  const name = decodeURIComponent(response.headers.get("Content-Disposition").split("''")[1]);
  const saver = h("a", { href: URL.createObjectURL(file), download: name });
  saver.click();
  setTimeout(() => URL.revokeObjectURL(saver.href), 60_000);
}
