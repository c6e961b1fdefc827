// The daemon's API, as docs/api.md describes it.

const RETRY_MS = 1000;
const SILENCE_MS = 4000; // a feed speaks every second
const TICKET_MS = 2000;
const PROMPT_MS = 8000;
const READ_MS = 30_000;
const WRITE_MS = 120_000; // a large import, or a wait for a badge
export const UNANSWERED = "The daemon does not answer.";
const LOGGED_OUT = "That was refused, since you had been logged out.";
const IN_DOUBT =
  "The daemon did not answer, so this may or may not have been done. Check before you try again.";

/** Has the `name`, the `role` and the calls of whoever is logged in, and fires "lost" when nobody is. */
export const login = new EventTarget();

let logins = 0; // so that a late refusal of an earlier login does not end this one

/** Take up the login that the daemon has confirmed. */
export function loggedIn(account) {
  logins += 1;
  Object.assign(login, account);
}

/** Whether the role may make a call, such as "POST /api/doors/{door}/unlock". */
export const may = (call) => login.may.includes(call);

export const mayEnrol = () => may("POST /api/sensors/{sensor}/enrol");

/** A query string of the values that are not empty. */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/** A browser would take "." and ".." for steps in the path. The daemon ignores the space that prevents it. */
export const pathPart = (text) => encodeURIComponent(text).replace(/^\.\.?$/, "$&%20");

/** Takes an id or a name. */
export const personPath = (who) => `people/${pathPart(who)}`;

/** Returns a function that gives the signal for a new load, and aborts the last so that it cannot overtake. */
export function latestOnly(signal) {
  let loading;
  return () => {
    loading?.abort();
    loading = new AbortController();
    return AbortSignal.any([signal, loading.signal]);
  };
}

/** The body is a file or anything that JSON can hold. A failure has the refusal's fields, and its `status`. */
export async function call(method, path, body, signal) {
  const patience = AbortSignal.timeout(method === "GET" ? READ_MS : WRITE_MS);
  return (await send(method, path, body, signal ? AbortSignal.any([signal, patience]) : patience)).json();
}

export const get = (path, signal) => call("GET", path, undefined, signal);

/** The person who has an id or a name, or null if nobody does. */
export const findPerson = (who, signal) =>
  get(personPath(who), signal).catch((error) => (error.status === 404 ? null : Promise.reject(error)));

/** A call that lets someone in, which the daemon drops unless it can act on it within two seconds of now. */
export async function callNow(method, path, body, parameters) {
  const { ticket } = await call("POST", "tickets", undefined, AbortSignal.timeout(TICKET_MS)).catch(
    (error) => {
      throw error.status ? error : new Error("The daemon did not answer in time, so nothing was done.");
    },
  );
  return call(method, path + query({ ...parameters, ticket }), body, AbortSignal.timeout(PROMPT_MS));
}

/** A call that reports its progress line by line. Resolves to its last line. */
export async function follow(path, body, onProgress, signal) {
  const reader = (await send("POST", path, body, signal)).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let unfinished = "";
  for (let piece; !(piece = await reader.read().catch(() => ({ done: true }))).done;) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw refusal(line);
      if (!line.progress) return line;
      onProgress(line.progress);
    }
  }
  throw new Error(IN_DOUBT);
}

/** Hear a live feed until `signal` aborts. If it breaks or falls silent, tell `onBreak` why, and connect again. */
export function listen(path, signal, onMessage, onBreak) {
  if (signal.aborted) return;
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/${path}`);
  let silence = setTimeout(broken, SILENCE_MS);

  function close() {
    clearTimeout(silence);
    signal.removeEventListener("abort", close);
    socket.onmessage = socket.onclose = null; // whatever is still on its way is old
    socket.close();
  }

  async function broken() {
    close();
    onBreak();
    // A socket cannot say why it was refused, but a plain request to the same address can.
    const { status, message } = await get(path, AbortSignal.timeout(SILENCE_MS)).catch((error) => error);
    if (status === 429 && !signal.aborted) onBreak(message);
    setTimeout(() => listen(path, signal, onMessage, onBreak), RETRY_MS);
  }

  signal.addEventListener("abort", close);
  socket.onclose = broken;
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(broken, SILENCE_MS);
    onMessage(JSON.parse(data));
  };
}

/** The response to a call, unless it is a refusal. */
export async function send(method, path, body, signal) {
  const json = body && !(body instanceof Blob);
  const request = { method, signal, body: json ? JSON.stringify(body) : body };
  if (json) request.headers = { "Content-Type": "application/json" };
  const sentUnder = logins;
  const response = await fetch(`/api/${path}`, request).catch((error) => {
    throw error.name === "AbortError" ? error : new Error(method === "GET" ? UNANSWERED : IN_DOUBT);
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401 && method + path !== "POSTlogin") {
    if (sentUnder === logins) login.dispatchEvent(new Event("lost"));
    throw refusal({ error: LOGGED_OUT, status });
  }
  const answer = await response.json().catch(() => ({ error: `The request failed (${status}).` }));
  throw refusal({ ...answer, status });
}

const refusal = ({ error, problem = error, ...rest }) => Object.assign(new Error(problem), rest);
