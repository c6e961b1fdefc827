// Plots of percentages in a row of columns. Places are percentages too, so a plot fits any width and its text keeps its size.

import { fill, h } from "./dom.js";

const LABEL_EVERY = 3; // columns
const GRID_STEPS = 4;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

const across = (columns, place) => `${(100 * place) / columns.length}%`;
const down = (value, floor) => `${(100 * (100 - value)) / (100 - floor)}%`;

/** The grid from `floor` to 100 % and the columns' labels, with `marks` on top. A column's `story` is its tooltip. */
function plot(description, columns, floor, marks) {
  const levels = Array.from(
    { length: GRID_STEPS + 1 },
    (_, step) => floor + ((100 - floor) * step) / GRID_STEPS,
  );
  const grid = levels.map((level) => [
    svg("line", { class: "grid", x2: "100%", y1: down(level, floor), y2: down(level, floor) }),
    svg("text", { class: "level", x: -8, y: down(level, floor) }, `${level}%`),
  ]);
  const bands = columns.map(({ label, story, chosen }, place) => [
    svg(
      "rect",
      {
        class: chosen ? "band chosen" : "band",
        x: across(columns, place),
        width: across(columns, 1),
        height: "100%",
      },
      svg("title", {}, story),
    ),
    (columns.length - 1 - place) % LABEL_EVERY === 0 &&
      svg("text", { x: across(columns, place + 0.5), y: "100%", dy: 20 }, label),
  ]);
  return h(
    "div.plot",
    svg("svg", { role: "img", "aria-label": description }, grid, bands, svg("g", { class: "marks" }, marks)),
  );
}

/** Each column has a `value` or null. One that is `doubtful` gets a hollow dot, which the line leaves out. */
export function linePlot(description, columns) {
  const lowest = Math.min(80, ...columns.map(({ value }) => value ?? 100));
  const floor = 20 * Math.floor(lowest / 20);
  const points = columns.map(
    ({ value, doubtful }, place) =>
      value !== null && { x: across(columns, place + 0.5), y: down(value, floor), doubtful },
  );
  const segment = (to, place) => {
    const from = points[place - 1];
    const sure = from && to && !from.doubtful && !to.doubtful;
    return sure ? svg("line", { x1: from.x, y1: from.y, x2: to.x, y2: to.y }) : null;
  };
  const dot = ({ x, y, doubtful }) =>
    svg("circle", { class: doubtful ? "doubtful" : "", cx: x, cy: y, r: 4 });
  return plot(description, columns, floor, [points.map(segment), points.filter(Boolean).map(dot)]);
}

/** Each column has `parts`, which are stacked from the bottom up to 100 %. One that is `doubtful` is drawn thin. */
export function stackedPlot(description, columns) {
  function stack({ parts, doubtful }, place) {
    const width = doubtful ? 0.15 : 0.6;
    let top = 0;
    return parts.map((part, layer) =>
      svg("rect", {
        class: `layer-${layer}`,
        x: across(columns, place + (1 - width) / 2),
        width: across(columns, width),
        y: down((top += part), 0),
        height: `${part}%`,
      }),
    );
  }
  return plot(description, columns, 0, columns.map(stack));
}
