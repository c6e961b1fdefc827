// Beats laid over one another and over their references, and the score that they earned.

import { surface, verticalScale } from "./canvas.js";
import { h, say } from "./dom.js";

const LEAD_IN = 0.38; // a frame runs from R to R; showing this much of its end first gives the familiar P, QRS, T
const HALVING = 6; // a gauge's bar halves for each so many points by which a score falls short

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

const medianFrame = (frames) => frames[0].map((_, slot) => median(frames.map((frame) => frame[slot])));

/** Returns the figure, and `show` for { shapes, references }. Until those are fitted, the median stands in. */
export function pile(beatsLabel, referenceLabel) {
  const { canvas, redraw } = surface("canvas.pile", `${beatsLabel}, over: ${referenceLabel}`, draw);
  const referenceKey = h("span.key.reference");
  let [shapes, references] = [[], []];

  function draw(pen) {
    const y = verticalScale([...shapes, ...references].flat(), 18, pen.height - 18);
    const points = (frame) => {
      const cut = -Math.round(LEAD_IN * frame.length);
      const turned = [...frame.slice(cut), ...frame.slice(0, cut)];
      return turned.map((value, slot) => [(slot / (frame.length - 1)) * pen.width, y(value)]);
    };
    pen.grid(pen.width / 25);
    const alpha = Math.max(0.15, 0.9 / Math.sqrt(shapes.length));
    for (const frame of shapes) pen.line(points(frame), "trace", 2, alpha);
    for (const frame of references) pen.line(points(frame), "reference", 1.5);
  }

  function show(beats) {
    shapes = beats.shapes;
    references = beats.references ?? (shapes.length ? [medianFrame(shapes)] : []);
    say(referenceKey, beats.references ? referenceLabel : "Their median so far");
    referenceKey.hidden = !references.length;
    redraw();
  }

  show({ shapes });
  return { element: h("figure", canvas, h("figcaption", h("span.key", beatsLabel), referenceKey)), show };
}

/** A score beside the threshold. Every gauge has the same scale, which bends so that no score runs off it. */
export function gauge({ score, threshold }) {
  if (score === null || threshold === null) return null;
  const gap = score - threshold;
  const share = gap < 0 ? 0.75 * 2 ** (gap / HALVING) : 1 - 0.25 * 2 ** ((-3 * gap) / HALVING);
  const element = h(
    `div.gauge.${score >= threshold ? "good" : "bad"}`,
    h("p", "Score ", h("strong", score.toFixed(2)), h("span.muted", `Threshold ${threshold.toFixed(2)}`)),
    h("div", h("span")),
  );
  element.style.setProperty("--share", share);
  return element;
}
