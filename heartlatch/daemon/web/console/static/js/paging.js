// Lists that are shown a page at a time.

import { get, latestOnly, query } from "./api.js";
import { fill, h } from "./dom.js";
import { notice } from "./widgets.js";

/** Previous and Next, which call back with -1 and 1. They are hidden while there is only one page. */
export function pageButtons(onTurn) {
  const place = h("span.muted");
  const previous = h("button", { onclick: () => onTurn(-1) }, "Previous");
  const next = h("button", { onclick: () => onTurn(1) }, "Next");
  const element = h("div.pager", { hidden: true }, place, previous, next);

  function show(page, hasNext, pages) {
    fill(place, pages ? `Page ${page} of ${pages}` : `Page ${page}`);
    [previous.disabled, next.disabled, element.hidden] = [page === 1, !hasNext, page === 1 && !hasNext];
  }

  return { element, show, disable: () => (previous.disabled = next.disabled = true) };
}

/**
 * A list that the API gives a page at a time.
 * Returns the list's element, `search`, which shows the first page for some filters, and `refresh`.
 * The browser's history keeps the place, so Back and a reload return to the same page.
 */
export function paged(path, draw, signal) {
  const results = h("div");
  const pager = pageButtons((step) =>
    turn(step < 0 ? trail.slice(0, -1) : [...trail, { ...trail[0], ...following }]),
  );
  let trail, following, drawn; // the queries of the pages so far, what leads to one more, and what is on show
  const newLoad = latestOnly(signal);

  async function refresh() {
    const page = await get(path + query(trail.at(-1)), newLoad());
    if (drawn !== (drawn = JSON.stringify(page))) fill(results, draw(page));
    following = page.next;
    pager.show(trail.length, following);
    results.ariaBusy = null;
  }

  /** The rows of other filters or of another page never stay in the place of those that were asked for. */
  async function turn(queries) {
    [trail, results.ariaBusy] = [queries, "true"];
    pager.disable();
    history.replaceState({ ...history.state, [path]: trail }, "");
    await refresh().catch((error) => {
      if (error.name === "AbortError") return;
      [drawn, pager.element.hidden, results.ariaBusy] = [null, true, null];
      fill(results, notice("bad", error.message));
    });
  }

  function search(filters) {
    const before = trail ? null : history.state?.[path];
    return turn(before && query(before[0]) === query(filters) ? before : [filters]);
  }

  return { element: h("div", results, pager.element), search, refresh };
}
