// A list that the API gives a page at a time.

import { get, latestOnly, query } from "./api.js";
import { fill, h } from "./dom.js";
import { notice } from "./widgets.js";

/**
 * Returns the list's element, `search`, which shows the first page for some filters, and `refresh`.
 * The browser's history keeps the place, so Back and a reload return to the same page.
 */
export function paged(path, draw, signal) {
  const [results, place] = [h("div"), h("span.muted")];
  const previous = h("button", { onclick: () => turn(trail.slice(0, -1)) }, "Previous");
  const next = h("button", { onclick: () => turn([...trail, { ...trail[0], ...following }]) }, "Next");
  const pager = h("div.pager", { hidden: true }, place, previous, next);
  let trail, following, drawn; // the queries of the pages so far, what leads to one more, and what is on show
  const newLoad = latestOnly(signal);

  async function refresh() {
    const page = await get(path + query(trail.at(-1)), newLoad());
    if (drawn !== (drawn = JSON.stringify(page))) fill(results, draw(page));
    following = page.next;
    fill(place, `Page ${trail.length}`);
    [previous.disabled, next.disabled] = [trail.length === 1, !following];
    pager.hidden = previous.disabled && next.disabled;
    results.ariaBusy = null;
  }

  /** The rows of other filters or of another page never stay in the place of those that were asked for. */
  async function turn(queries) {
    [trail, next.disabled, previous.disabled, results.ariaBusy] = [queries, true, true, "true"];
    history.replaceState({ ...history.state, [path]: trail }, "");
    await refresh().catch((error) => {
      if (error.name === "AbortError") return;
      [drawn, pager.hidden, results.ariaBusy] = [null, true, null];
      fill(results, notice("bad", error.message));
    });
  }

  function search(filters) {
    const before = trail ? null : history.state?.[path];
    return turn(before && query(before[0]) === query(filters) ? before : [filters]);
  }

  return { element: h("div", results, pager), search, refresh };
}
