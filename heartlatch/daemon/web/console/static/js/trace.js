// A sensor's signal on moving paper, with its R-peaks and each beat's quality.

import { surface, verticalScale } from "./canvas.js";
import { sentence } from "./words.js";

const KEPT_S = 6;
const MIN_PIXELS_PER_S = 80;
const POINT_S = 0.008; // samples are averaged over this: finer detail is only noise
const SQUARE_S = 0.2;
const LAG_S = 0.2; // the paper runs this far behind the newest sample, so that it moves evenly
const STILL = matchMedia("(prefers-reduced-motion: reduce)");

/** Returns the canvas, `push` for each message of the sensor's feed, and `clear` for when that breaks. */
export function trace(label) {
  const { canvas, redraw } = surface("canvas.trace", label, draw);
  let [samples, beats, rate, end, arrived] = [[], [], 1, 0, 0];

  function push(message) {
    if (message.at === end) return;
    const missed = Math.round((message.at - end) * message.rate) - message.samples.length;
    if (missed < 0 || missed > KEPT_S * rate) [samples, beats] = [[], []];
    else samples = samples.concat(Array(missed).fill(null));
    [rate, end, arrived] = [message.rate, message.at, performance.now()];
    samples = samples.concat(message.samples).slice(-Math.ceil((KEPT_S + LAG_S) * rate));
    beats = beats.concat(message.beats).filter(({ peak, rr }) => peak + rr > end - KEPT_S);
    redraw();
  }

  function clear() {
    [samples, beats] = [[], []];
    redraw();
  }

  function draw(pen) {
    const behind = STILL.matches ? 0 : Math.max(LAG_S - (performance.now() - arrived) / 1000, 0);
    const speed = Math.max(pen.width / KEPT_S, MIN_PIXELS_PER_S);
    const x = (time) => pen.width - (end - behind - time) * speed;
    const y = verticalScale(samples, 44, pen.height - 44);
    const start = end - samples.length / rate;
    const reach = Math.floor((POINT_S * rate) / 2);
    const point = (place) => {
      const near = samples.slice(Math.max(place - reach, 0), place + reach + 1);
      if (place < 0 || !near.length || near.includes(null)) return null;
      return [x(start + place / rate), y(near.reduce((sum, value) => sum + value) / near.length)];
    };
    pen.grid(SQUARE_S * speed, -x(0));
    for (const { peak, rr, flaw } of beats) {
      const [left, right] = [x(peak) + 2, x(peak + rr) - 2];
      pen.bar(left, right, pen.height - 12, 4, flaw ? "warn" : "good");
      if (flaw) pen.text(sentence(flaw), (left + right) / 2, pen.height - 18, "warn");
    }
    pen.line(
      samples.map((_, place) => point(place)),
      "trace",
      1.75,
    );
    for (const time of beats.flatMap(({ peak, rr }) => [peak, peak + rr])) {
      const top = point(Math.round((time - start) * rate));
      if (top) pen.dot(...top, "peak");
    }
    if (behind) redraw();
  }

  return { canvas, push, clear };
}
