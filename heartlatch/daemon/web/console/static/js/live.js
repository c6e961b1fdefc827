// The host as it is now, kept up to date for every page.

import { listen } from "./api.js";

const REST_MS = 500; // between two loads, however busy the doors are

/** The parts of the daemon's feed. Unless it is `connected`, they are only what was last heard. */
export const live = {};

/** Fires "change" on every message and break, and "trouble" when the list of `outdated` loads changes. */
export const changes = new EventTarget();

/** Why each load that has failed did so. */
export const outdated = new Map();

let connections = 0;

/** Call back now and on every change. */
export function watch(signal, callback) {
  changes.addEventListener("change", () => callback(), { signal });
  callback();
}

/** Resolves when the feed has spoken, or failed to. */
export function connect(signal) {
  Object.assign(live, { connected: false, doors: [], sensors: [], lockdowns: [], locked_out: [] });

  function update(parts) {
    connections += parts.connected && !live.connected;
    Object.assign(live, parts);
    changes.dispatchEvent(new Event("change"));
  }
  listen(
    "live",
    signal,
    (news) => update({ ...news, connected: true, refusal: null }),
    (refusal = live.refusal) => update({ connected: false, refusal }),
  );
  return new Promise((resolve) => changes.addEventListener("change", resolve, { once: true }));
}

/**
 * Run `load` now, and again whenever the people or the audit trail change, after a break, and each minute.
 * Returns the first run. A later one that fails is tried again, and meanwhile the page says that it is out of date.
 */
export function keepFresh(signal, load) {
  const present = () =>
    JSON.stringify([
      connections,
      live.health?.site,
      live.revision,
      live.recorded,
      live.locked_out,
      live.time?.slice(0, 16),
    ]);
  let [loaded, busy] = [present(), true];

  function report(problem) {
    if (problem && !signal.aborted) outdated.set(load, problem);
    else outdated.delete(load);
    changes.dispatchEvent(new Event("trouble"));
  }

  function rest() {
    busy = false;
    check();
  }

  async function check() {
    if (busy || signal.aborted || !live.connected || loaded === present()) return;
    [loaded, busy] = [present(), true];
    try {
      await load();
      report(null);
    } catch (error) {
      loaded = null;
      if (error.name !== "AbortError") report(error.message);
    }
    setTimeout(rest, REST_MS);
  }

  signal.addEventListener("abort", () => report(null));
  watch(signal, check);
  return Promise.resolve(load()).finally(rest);
}
