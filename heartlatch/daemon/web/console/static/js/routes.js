// Addresses within the page, #/page?key=value, and which of them a role may open.

import { may, query } from "./api.js";

/** Each page, and the call without which it is of no use. The first that a role may open is its home. */
const NEEDS = {
  doors: "GET /api/doors",
  people: "GET /api/people",
  person: "GET /api/people/{name}",
  add: "POST /api/people",
  import: "POST /api/import",
  enrol: "POST /api/sensors/{sensor}/enrol",
  access: "GET /api/access",
  recognition: "GET /api/often-denied",
  audit: "GET /api/audit",
  accounts: "GET /api/accounts",
};

export const openPages = () => Object.keys(NEEDS).filter((page) => may(NEEDS[page]));

export const link = (page, values = {}) => `#/${page}${query(values)}`;

export function currentRoute() {
  const [page, search] = location.hash.slice(2).split("?");
  return {
    page: Object.hasOwn(NEEDS, page) ? page : openPages()[0],
    values: Object.fromEntries(new URLSearchParams(search)),
  };
}

/** Keep a page's state in its address, without drawing it again. */
export const remember = (page, values) => history.replaceState(history.state, "", link(page, values));

/** Go somewhere, or draw the page afresh if it is already there. */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new Event("hashchange"));
  else location.hash = address;
}

/** The same, with no question about the page's edits, since they are saved or have nothing left to apply to. */
export function leaveSaved(address) {
  for (const form of document.querySelectorAll("form[edited]")) form.removeAttribute("edited");
  go(address);
}
