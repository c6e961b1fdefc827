// What surrounds every page: the navigation, and warnings that concern the whole host.

import { login, UNANSWERED } from "./api.js";
import { fill, h, say, whenChanged } from "./dom.js";
import { icon } from "./icons.js";
import { changes, live, outdated, watch } from "./live.js";
import { currentRoute, go, link, openPages } from "./routes.js";
import { askToDiscard, brand, hasEdits, notice } from "./widgets.js";

const SECTIONS = [
  { label: "Doors", icon: "door", pages: ["doors"] },
  { label: "People", icon: "people", pages: ["people", "person", "add", "import"] },
  { label: "Enrol", icon: "enrol", pages: ["enrol"] },
  { label: "Access", icon: "key", pages: ["access"] },
  { label: "Recognition", icon: "chart", pages: ["recognition"] },
  { label: "Audit", icon: "audit", pages: ["audit"] },
  { label: "Accounts", icon: "account", pages: ["accounts"] },
];
const ALL_SHUT = "Every door is in lockdown. Nobody is admitted.";
const OURS_SHUT =
  "This host's doors are in lockdown. The other hosts may not have been told, since the site is away.";

export function shell(main, signal, logOut) {
  return h(
    "div.shell",
    h(
      "header.sidebar",
      h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
      brand(),
      navigation(signal),
      version(signal),
      h(
        "button.quiet.account",
        {
          onclick: () => (hasEdits(main) ? askToDiscard(logOut) : logOut()),
          "aria-label": `Log out ${login.name}`,
        },
        h("span", login.name),
        icon("leave"),
      ),
    ),
    h("div.content", warnings(signal), main),
  );
}

function navigation(signal) {
  const sections = SECTIONS.filter(({ pages }) => openPages().includes(pages[0]));
  const onclick = ({ currentTarget: { hash } }) => hash === location.hash && go();
  const links = sections.map((one) =>
    h("a", { href: link(one.pages[0]), onclick }, icon(one.icon), one.label),
  );
  const mark = () =>
    links.forEach(
      (one, place) => (one.ariaCurrent = sections[place].pages.includes(currentRoute().page) ? "page" : null),
    );
  addEventListener("hashchange", mark, { signal });
  mark();
  return h("nav", { "aria-label": "Sections" }, links);
}

function version(signal) {
  const element = h("small.version.muted");
  watch(signal, () => say(element, live.version ? `Version ${live.version}` : ""));
  return element;
}

function warnings(signal) {
  const box = h("div.warnings.stack", { role: "alert" });
  const draw = whenChanged((found) =>
    fill(
      box,
      found.map((warning) => notice(...warning)),
    ),
  );
  const update = () => draw(currentWarnings());
  changes.addEventListener("trouble", update, { signal });
  watch(signal, update);
  return box;
}

function currentWarnings() {
  if (!live.connected)
    return [["warn", `${live.refusal ?? UNANSWERED} This page is out of date, and its buttons are off.`]];
  const [problem] = outdated.values();
  return [
    live.lockdowns.includes("*") && ["bad", live.health.site ? ALL_SHUT : OURS_SHUT],
    problem && ["warn", `This page is out of date. ${problem}`],
  ].filter(Boolean);
}
