// From the login to the shell, and from an address to its page.

import { call, get, loggedIn, login } from "./api.js";
import { fill, h } from "./dom.js";
import { connect, live, watch } from "./live.js";
import access from "./pages/access.js";
import accounts from "./pages/accounts.js";
import add from "./pages/add.js";
import audit from "./pages/audit.js";
import doors from "./pages/doors.js";
import enrol from "./pages/enrol.js";
import importPage from "./pages/import.js";
import loginPage from "./pages/login.js";
import people from "./pages/people.js";
import person from "./pages/person.js";
import recognition from "./pages/recognition.js";
import { currentRoute, openPages } from "./routes.js";
import { shell } from "./shell.js";
import { askToDiscard, closeDialogs, hasEdits, notice, toast, whileConnected } from "./widgets.js";

/** Each takes its address's values and a signal that aborts when it is left, and gives its content. */
const PAGES = {
  access,
  accounts,
  add,
  audit,
  doors,
  enrol,
  import: importPage,
  people,
  person,
  recognition,
};
const SLOW_MS = 400;
const RETRY_MS = 2000;
const LOGIN_LOST =
  "You have been logged out. That happens after 12 hours, when the daemon restarts, and when your account is changed.";

const app = document.getElementById("app");
const content = whileConnected();
const main = h("main", { tabindex: -1 }, content);
let shift = new AbortController(); // lasts as long as the login
let visit = new AbortController(); // and this as long as the page
let address; // of the page on show
let loggingOut = false; // another call may be refused before the logout itself is answered

/** Whoever logs in again after losing their login finds their page as they left it, if it has edits. */
async function enter(account) {
  const resumed = login.name === account.name && login.role === account.role && hasEdits(main);
  loggedIn(account);
  const { signal } = (shift = new AbortController());
  await connect(signal);
  if (signal.aborted) return;
  if (!resumed) fill(content);
  content.disabled = !live.connected; // it has missed the feed's first word, since it was not on show
  addEventListener("hashchange", navigate, { signal }); // before the shell's, since it may take the move back
  fill(app, shell(main, signal, logOut));
  if (!resumed) await show();
}

function navigate() {
  closeDialogs();
  if (!hasEdits(main)) return show();
  const moved = location.hash !== address;
  if (moved) history.pushState(null, "", address || "#/");
  askToDiscard(async () => {
    fill(content);
    if (moved) history.back();
    else await show();
  });
}

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { page, values } = currentRoute();
  const make = openPages().includes(page) ? PAGES[page] : forbidden;
  // The old page is no longer kept up to date, so it must not stay for long.
  const slow = setTimeout(() => signal.aborted || fill(content, h("h1.muted", "Loading…")), SLOW_MS);
  const parts = await make(values, signal).catch((error) => {
    if (!error.status)
      setTimeout(() => watch(signal, () => live.connected && !signal.aborted && show()), RETRY_MS);
    return failure(error.message);
  });
  clearTimeout(slow);
  if (signal.aborted) return;
  address = location.hash;
  fill(content, parts);
  document.title = `${main.querySelector("h1").textContent} · heartlatch`;
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

const failure = (text) => [h("h1", "This page cannot be shown"), notice("bad", text)];

const forbidden = async () => failure("It is not for your role. Ask an operator.");

async function logOut() {
  loggingOut = true;
  try {
    await call("DELETE", "login");
  } catch (error) {
    throw error.status ? error : new Error("You are still logged in, since the daemon does not answer.");
  } finally {
    loggingOut = false;
  }
  leave();
}

function leave(reason) {
  if (shift.signal.aborted) return;
  shift.abort();
  live.connected = false;
  if (!reason || !hasEdits(main)) {
    visit.abort();
    fill(content);
  }
  closeDialogs();
  document.title = "Log in · heartlatch";
  fill(app, loginPage(enter, reason)).querySelector("input").focus();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  if (event.reason.name !== "AbortError" && event.reason.status !== 401) toast(event.reason.message, "bad");
});
addEventListener("beforeunload", (event) => hasEdits(main) && event.preventDefault());
login.addEventListener("lost", () => leave(login.name && !loggingOut ? LOGIN_LOST : undefined));
get("login").then(enter, ({ message }) => leave(message));
