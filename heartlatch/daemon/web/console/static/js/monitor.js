// A sensor, live: its trace, what is wrong with it, and how far an attempt has come.

import { listen } from "./api.js";
import { h, say } from "./dom.js";
import { median } from "./pile.js";
import { trace } from "./trace.js";
import { count } from "./words.js";

const PULSE_BEATS = 5;
const WAITING = "Waiting for a touch.";
const BEFORE_CONTACT = { lead_off: WAITING, flat: WAITING, too_short: "Finding the heartbeat…" }; // no faults yet

/** A bar with a caption. `show` takes { seconds, of, beats }, or nothing when nothing is going on. */
export function progressBar(label) {
  const [bar, caption] = [h("progress", { "aria-label": label, value: 0 }), h("span.muted")];
  function show(step) {
    Object.assign(bar, { max: step?.of ?? 1, value: step?.seconds ?? 0 });
    say(
      caption,
      step ? `${count(step.beats, "beat")} · ${step.seconds.toFixed(0)} of ${step.of} s` : `No ${label}`,
    );
  }
  show(null);
  return { element: h("div.progress", bar, caption), show };
}

/** `onMessage` also gets each message of the feed. */
export function monitor(sensor, signal, onMessage = () => {}) {
  const paper = trace(`Live trace of sensor ${sensor}`);
  const [pulse, coach] = [h("span.pulse"), h("p.coach", { role: "status" })];
  let intervals = [];

  function tell(tone, text) {
    coach.className = `coach ${tone}`;
    say(coach, text);
  }

  function hear(message) {
    const { connected, contact, flaw, advice, beats } = message;
    paper.push(message);
    intervals = contact ? [...intervals, ...beats.map(({ rr }) => rr)].slice(-PULSE_BEATS) : [];
    say(pulse, intervals.length ? `${Math.round(60 / median(intervals))} bpm` : "");
    if (!connected) tell("bad", "The sensor is not connected.");
    else if (contact) tell(advice ? "warn" : "good", advice ?? "A clean signal. Keep still.");
    else tell("plain", BEFORE_CONTACT[flaw ?? "too_short"] ?? advice);
    onMessage(message);
  }

  function broken(refusal = "There is no live signal. Trying again…") {
    intervals = [];
    say(pulse, "");
    paper.clear();
    tell("warn", refusal);
    onMessage({});
  }

  listen(`sensors/${sensor}/live`, signal, hear, broken);
  return h("div.monitor", paper.canvas, pulse, coach);
}
