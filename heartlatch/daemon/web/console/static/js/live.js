// The doors and sensors as they are now, kept up to date for every page.

import { get, listen } from "./api.js";

export const live = { connected: false, doors: [], sensors: [], lockdowns: [] };

const changes = new EventTarget();

/** Call back now and on every change, with the new events; with null after a break, when some may be missed. */
export function watch(signal, callback) {
  changes.addEventListener("change", ({ detail }) => callback(detail), { signal });
  callback([]);
}

export async function connect(signal) {
  [live.doors, live.sensors] = await Promise.all([get("doors", signal), get("sensors", signal)]);
  live.connected = true;
  const update = ({ events = [], ...parts }) => {
    const resumed = parts.connected && !live.connected;
    Object.assign(live, parts);
    changes.dispatchEvent(new CustomEvent("change", { detail: resumed ? null : events }));
  };
  const broken = () => {
    update({ connected: false });
    get("login", signal).catch(() => {}); // a socket cannot say that the login has ended; this can
  };
  listen("live", signal, (news) => update({ ...news, connected: true }), broken);
}
