// A list that the API gives a page at a time.

import { get, query } from "./api.js";
import { fill, h } from "./dom.js";

/** Returns the list's element, and `search`, which shows the first page for some filters. */
export function paged(path, draw, signal) {
  const [results, place] = [h("div"), h("span.muted")];
  const previous = h("button", { onclick: () => turn(trail.slice(0, -1)) }, "Previous");
  const next = h("button", { onclick: () => turn([...trail, { ...trail[0], ...following }]) }, "Next");
  const pager = h("div.pager", place, previous, next);
  let trail, following; // the queries of the pages so far, and what leads to one more
  let loading = new AbortController();

  async function turn(queries) {
    loading.abort(); // an earlier answer must not overtake this one
    loading = new AbortController();
    const page = await get(path + query(queries.at(-1)), AbortSignal.any([signal, loading.signal]));
    [trail, following] = [queries, page.next];
    fill(results, draw(page));
    fill(place, `Page ${trail.length}`);
    [previous.disabled, next.disabled] = [trail.length === 1, !following];
    pager.hidden = previous.disabled && next.disabled;
  }

  return { element: h("div", results, pager), search: (filters) => turn([filters]) };
}
