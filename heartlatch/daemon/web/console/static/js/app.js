// From the login to the shell, and from an address to its page.

import { get, login } from "./api.js";
import { fill, h } from "./dom.js";
import { connect } from "./live.js";
import audit from "./pages/audit.js";
import doors from "./pages/doors.js";
import enrol from "./pages/enrol.js";
import loginPage from "./pages/login.js";
import people from "./pages/people.js";
import person from "./pages/person.js";
import { currentRoute } from "./routes.js";
import { shell } from "./shell.js";
import { notice, toast } from "./widgets.js";

/** Each takes its address's values and a signal that aborts when it is left, and gives its content. */
const PAGES = new Map(Object.entries({ doors, people, person, enrol, audit }));

const app = document.getElementById("app");
let shift = new AbortController(); // lasts as long as the login
let visit = new AbortController(); // and this as long as the page

async function enter({ name, role }) {
  login.role = role;
  shift = new AbortController();
  await connect(shift.signal);
  const main = h("main", { tabindex: -1 });
  fill(app, shell(name, main, shift.signal));
  addEventListener("hashchange", () => show(main), { signal: shift.signal });
  await show(main);
}

async function show(main) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { page, values } = currentRoute();
  const content = await (PAGES.get(page) ?? doors)(values, signal).catch((error) =>
    notice("bad", error.message),
  );
  if (signal.aborted) return;
  fill(main, content);
  document.title = `${main.querySelector("h1")?.textContent ?? "Error"} · heartlatch`;
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function leave() {
  if (shift.signal.aborted) return;
  shift.abort();
  visit.abort();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  document.title = "Log in · heartlatch";
  fill(app, loginPage(enter)).querySelector("input").focus();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError") toast(event.reason.message, "bad");
});
login.addEventListener("ended", leave);
get("login").then(enter, leave);
