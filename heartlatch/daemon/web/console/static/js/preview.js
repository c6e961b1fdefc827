// What an import would do, a page at a time, since a list may have thousands of rows.

import { fill, h } from "./dom.js";
import { pageButtons } from "./paging.js";
import { chip, empty, input, notice, table } from "./widgets.js";
import { count } from "./words.js";

const PAGE_ROWS = 25;
const FIRST_WARNINGS = 5;
const ACTIONS = { add: ["Add", "good"], change: ["Change", "plain"], suspend: ["Suspend", "bad"] };
const FIELDS = {
  name: "Name",
  employee_number: "Employee number",
  badges: "Badges",
  groups: "Groups",
  valid_from: "Valid from",
  valid_until: "Valid until",
  pin_until: "PIN valid until",
};

export function preview({ changes, unchanged, missing, warnings }) {
  const changed = (label, wanted) => ({ label, items: changes.filter(wanted), draw: changeTable });
  const more = warnings.length - FIRST_WARNINGS;
  const views = [
    changed("All changes", () => true),
    changed("Added", (one) => one.action === "add"),
    changed("Changed", (one) => one.action === "change"),
    changed("Suspended", (one) => one.action === "suspend"),
    changed("Lose access", (one) => one.takes_access_away),
    {
      label: "Missing from the list",
      items: missing,
      draw: (names) =>
        table(
          ["Name"],
          names.map((one) => [one]),
        ),
    },
    { label: "Warnings", items: more > 0 ? warnings : [], draw: sentences },
  ].filter(({ items }) => items.length);
  return [
    warnings.length > 0 &&
      notice(
        "warn",
        sentences(warnings.slice(0, FIRST_WARNINGS)),
        more > 0 && `See Warnings for ${more} more.`,
      ),
    views.length > 0 && browser(views),
    unchanged > 0 && h("p.muted", `${count(unchanged, "person", "people")} in the list would not change.`),
  ];
}

/** A button for each view, a search, and one page of what they leave. */
function browser(views) {
  const results = h("div");
  const label = "Find a name in the preview";
  const search = input("find", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: () => show(view),
  });
  const tabs = views.map((one) =>
    h("button", { onclick: () => show(one) }, h("strong", one.items.length.toLocaleString()), " ", one.label),
  );
  const pager = pageButtons((step) => show(view, page + step));
  let view, page;

  function show(chosen, number = 1) {
    [view, page] = [chosen, number];
    const wanted = plain(search.value.trim());
    const found = wanted ? view.items.filter((one) => plain(one.name ?? one).includes(wanted)) : view.items;
    const pages = Math.ceil(found.length / PAGE_ROWS);
    fill(
      results,
      pages ? view.draw(found.slice((page - 1) * PAGE_ROWS, page * PAGE_ROWS)) : empty("Nobody matches."),
    );
    pager.show(page, page < pages, pages);
    tabs.forEach((tab, index) => (tab.ariaPressed = views[index] === view));
  }

  show(views[0]);
  search.hidden = views.every(({ items }) => items.length <= PAGE_ROWS);
  return h("div.preview.stack", h("div.views", tabs), search, h("div", results, pager.element));
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

const sentences = (lines) =>
  h(
    "ul.sentences",
    lines.map((line) => h("li", line)),
  );

const changeTable = (changes) => table(["Name", "Action", "Row", "Details"], changes.map(row));

const row = ({ name, action, row: number, takes_access_away: loses, changes }) => [
  name,
  [chip(...ACTIONS[action]), loses && action !== "suspend" && chip("Loses access", "warn")],
  number,
  action === "suspend" ? "Missing from the list" : details(changes, action === "add"),
];

function details(changes, isNew) {
  const keys = Object.keys(FIELDS).filter((key) => key in changes && !(isNew && key === "name"));
  return keys.map((key) => {
    const [old, now] = [changes[key].old, changes[key].new].map((value) => written(key, value));
    return h("span.detail", h("span.muted", FIELDS[key]), " ", isNew ? now : `${old} → ${now}`);
  });
}

/** The daemon gives only the last digits of a badge, after a star. */
function written(key, value) {
  if (value === null) return "none";
  if (key === "badges") return value.join(", ").replaceAll("*", "…");
  return /_(from|until)$/.test(key) ? value.replace("T", " ") : [value].flat().join(", ");
}
