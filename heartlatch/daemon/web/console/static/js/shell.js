// What surrounds every page: the navigation, and warnings that concern the whole host.

import { call, login } from "./api.js";
import { fill, h, say } from "./dom.js";
import { icon } from "./icons.js";
import { live, watch } from "./live.js";
import { currentRoute, link } from "./routes.js";
import { brand, notice } from "./widgets.js";

const SECTIONS = [
  { label: "Doors", icon: "door", pages: ["doors"] },
  { label: "People", icon: "people", pages: ["people", "person"] },
  { label: "Enrol", icon: "enrol", pages: ["enrol"] },
  { label: "Audit", icon: "audit", pages: ["audit"] },
];

export function shell(operator, main, signal) {
  return h(
    "div.shell",
    h("button.skip", { onclick: () => main.focus() }, "Skip to the content"),
    h(
      "header.sidebar",
      brand(),
      navigation(signal),
      version(signal),
      h(
        "button.quiet.account",
        { onclick: logOut, "aria-label": `Log out ${operator}` },
        h("span", operator),
        icon("leave"),
      ),
    ),
    h("div.content", warnings(signal), main),
  );
}

function navigation(signal) {
  const links = SECTIONS.map((section) =>
    h("a", { href: link(section.pages[0]) }, icon(section.icon), section.label),
  );
  const mark = () =>
    links.forEach(
      (one, place) => (one.ariaCurrent = SECTIONS[place].pages.includes(currentRoute().page) ? "page" : null),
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
  const offline = notice(
    "warn",
    "The connection to the daemon is lost, so this page is out of date. Trying again…",
  );
  const lockdown = notice("bad", "Every door is in lockdown. No heartbeat opens one.");
  const box = h("div.warnings", { role: "alert" });
  watch(signal, () => {
    const warning = !live.connected ? offline : live.lockdowns.includes("*") ? lockdown : null;
    if (warning !== box.firstChild) fill(box, warning);
  });
  return box;
}

async function logOut() {
  await call("DELETE", "login").finally(() => login.dispatchEvent(new Event("ended")));
}
