// Drawing that stays sharp at any size, in the theme's colours.

import { h } from "./dom.js";

/** A canvas, and `redraw`, which has `draw(pen)` paint it in the next frame. */
export function surface(selector, label, draw) {
  const canvas = h(selector, { role: "img", "aria-label": label });
  let due = false;

  function paint() {
    due = false;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    draw(new Pen(context, width, height, getComputedStyle(canvas)));
  }

  function redraw() {
    if (!due) requestAnimationFrame(paint);
    due = true;
  }

  new ResizeObserver(redraw).observe(canvas);
  canvas.addEventListener("transitionend", redraw); // the theme has changed
  return { canvas, redraw };
}

/** Colours are names of the theme's properties. */
class Pen {
  constructor(context, width, height, style) {
    Object.assign(this, { context, width, height, style });
    Object.assign(context, { lineJoin: "round", lineCap: "round", font: `500 11px ${style.fontFamily}` });
  }

  /** A line through [x, y] points, lifted wherever one is null. */
  line(points, colour, lineWidth = 1, alpha = 1) {
    const context = this.#ink(colour, { lineWidth, globalAlpha: alpha });
    points.forEach((point, place) => point && context[points[place - 1] ? "lineTo" : "moveTo"](...point));
    context.stroke();
  }

  dot(x, y, colour) {
    const context = this.#ink(colour);
    context.arc(x, y, 3.5, 0, 2 * Math.PI);
    context.fill();
  }

  bar(left, right, top, height, colour, alpha = 1) {
    const context = this.#ink(colour, { globalAlpha: alpha });
    context.roundRect(left, top, right - left, height, 2);
    context.fill();
  }

  text(words, x, y, colour = "muted") {
    this.#ink(colour, { textAlign: "center" }).fillText(words, x, y);
  }

  /** Squared paper, with every fifth line stronger, moved left by `shift` pixels. */
  grid(square, shift = 0) {
    const rule = (index, ...ends) => this.line(ends, "grid", 1, index % 5 ? 0.4 : 1);
    for (let column = Math.ceil(shift / square), x; (x = column * square - shift) < this.width; column++) {
      rule(column, [x, 0], [x, this.height]);
    }
    for (let row = 1; row * square < this.height; row++)
      rule(row, [0, row * square], [this.width, row * square]);
  }

  #ink(name, settings) {
    const colour = this.style.getPropertyValue(`--${name}`);
    this.context.beginPath();
    return Object.assign(this.context, { strokeStyle: colour, fillStyle: colour, globalAlpha: 1 }, settings);
  }
}

/** Maps the range of some values onto pixels, with the largest at `top`. */
export function verticalScale(values, top, bottom) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
  return (value) => bottom + (top - bottom) * (high > low ? (value - low) / (high - low) : 0.5);
}
