// The daemon's API, as docs/api.md describes it.

const RETRY_MS = 1000;
const TICKET_MS = 2000;
const ANSWER_MS = 8000;

/** Fires "ended" when the daemon no longer knows this browser. */
export const login = new EventTarget();

/** Whether the role of whoever is logged in may enrol people, and so see an ECG. */
export const mayEnrol = () => ["operator", "receptionist"].includes(login.role);

/** A query string of the values that are not empty. */
export function query(values) {
  const given = Object.entries(values).filter(([, value]) => value);
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

/**
 * Takes an id or a name.
 * A browser would take "." and ".." for steps in the path; the daemon ignores the space that prevents it.
 */
export const personPath = (who) => `people/${encodeURIComponent(who).replace(/^\.\.?$/, "$&%20")}`;

export async function call(method, path, body, signal) {
  return (await send(method, path, body, signal)).json();
}

export const get = (path, signal) => call("GET", path, undefined, signal);

/** A call that the daemon drops unless it can act on it within two seconds of now. */
export async function callNow(method, path) {
  const explain = (text) => (error) => Promise.reject(error.name === "TimeoutError" ? new Error(text) : error);
  const { ticket } = await call("POST", "tickets", undefined, AbortSignal.timeout(TICKET_MS)).catch(
    explain("The daemon did not answer in time, so nothing was done."),
  );
  return call(method, path + query({ ticket }), undefined, AbortSignal.timeout(ANSWER_MS)).catch(
    explain("The daemon did not answer. The request has expired, and will not be carried out later."),
  );
}

/** An error from the daemon. `needs` names the parameter that would overrule it, if one would. */
const refusal = ({ error, needs }) => Object.assign(new Error(error), { needs });

/** A call that reports its progress line by line. Resolves to its last line. */
export async function follow(path, body, onProgress, signal) {
  const reader = (await send("POST", path, body, signal)).body
    .pipeThrough(new TextDecoderStream())
    .getReader();
  let unfinished = "";
  for (let piece; !(piece = await reader.read()).done;) {
    const lines = (unfinished + piece.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines.map((text) => JSON.parse(text))) {
      if (line.error) throw refusal(line);
      if (!line.progress) return line;
      onProgress(line.progress);
    }
  }
  throw new Error("The daemon stopped before it answered.");
}

/** Hear a live feed until `signal` aborts, connecting again whenever it breaks. */
export function listen(path, signal, onMessage, onBreak) {
  if (signal.aborted) return;
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/${path}`);
  const close = () => socket.close();
  signal.addEventListener("abort", close);
  socket.onmessage = ({ data }) => onMessage(JSON.parse(data));
  socket.onclose = () => {
    signal.removeEventListener("abort", close);
    if (signal.aborted) return;
    onBreak();
    setTimeout(() => listen(path, signal, onMessage, onBreak), RETRY_MS);
  };
}

async function send(method, path, body, signal) {
  const headers = body && { "Content-Type": "application/json" };
  const response = await fetch(`/api/${path}`, { method, headers, body: JSON.stringify(body), signal }).catch(
    (error) => Promise.reject(signal?.aborted ? error : new Error("The daemon does not answer.")),
  );
  if (response.ok) return response;
  if (response.status === 401 && method + path !== "POSTlogin") login.dispatchEvent(new Event("ended"));
  throw refusal(await response.json().catch(() => ({ error: `The request failed (${response.status}).` })));
}
