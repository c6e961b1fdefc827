// Addresses within the page: #/page?key=value.

import { query } from "./api.js";

export const link = (page, values = {}) => `#/${page}${query(values)}`;

export function currentRoute() {
  const [page, search] = location.hash.slice(2).split("?");
  return { page: page || "doors", values: Object.fromEntries(new URLSearchParams(search)) };
}

/** Keep a page's state in its address, without drawing it again. */
export const remember = (page, values) => history.replaceState(null, "", link(page, values));

/** Go somewhere, or draw the page afresh if it is already there. */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}
