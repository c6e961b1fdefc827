// The figures of visits to the doors, as numbers, plots and tables.

import { h } from "./dom.js";
import { linePlot, stackedPlot } from "./plots.js";
import { link } from "./routes.js";
import { empty, table } from "./widgets.js";
import { count } from "./words.js";

export const FEW = 20; // visits, below which one more would move a percentage by five points
const COLUMNS = ["Visits", "First try", "Later try", "Not admitted", "Half within", "90% within"];
const SPEEDS = [
  { label: "Within 5 s", above: -1, upTo: 5 },
  { label: "5 to 10 s", above: 5, upTo: 10 },
  { label: "Longer", above: 10, upTo: Infinity },
];

/** A day such as 2027-03-01 is already the site's, so no zone may shift it. */
const dayFormat = (options) => {
  const format = new Intl.DateTimeFormat([], { ...options, timeZone: "UTC" });
  return (day) => format.format(new Date(day));
};
export const calendarDay = dayFormat({ dateStyle: "medium" });
const shortDay = dayFormat({ day: "numeric", month: "short" });

const admitted = ({ first_try, retried }) => first_try + retried;
const notAdmitted = ({ refused, nameless }) => refused + nameless;
const seconds = (time) => (time === null ? "–" : `${time} s`);
const outOf = (part, whole) => `${part.toLocaleString()} of ${whole.toLocaleString()}`;

/** A percentage, which is never rounded to all or to nothing. A share of few is given as it is. */
function share(part, whole) {
  if (whole < FEW) return whole ? outOf(part, whole) : "–";
  const percent = Math.round((100 * part) / whole);
  if (percent === 0 && part > 0) return "<1%";
  return percent === 100 && part < whole ? ">99%" : `${percent}%`;
}

const bySpeed = ({ opened_within }) =>
  SPEEDS.map(({ above, upTo }) =>
    Object.entries(opened_within).reduce((sum, [time, n]) => sum + (time > above && time <= upTo ? n : 0), 0),
  );

export function summary(total) {
  const tile = (title, figure, note) =>
    h("section.card.tile", h("h2", title), h("strong", figure), h("small", note));
  const { visits, first_try, nameless, median_seconds, p90_seconds } = total;
  return [
    tile("Admitted at the first try", share(first_try, visits), count(visits, "visit")),
    tile(
      "Time to open",
      seconds(median_seconds),
      admitted(total)
        ? `Half got in within this time, and nine in ten within ${p90_seconds} s`
        : "No heartbeat was accepted",
    ),
    tile(
      "Not admitted",
      share(notAdmitted(total), visits),
      `${count(notAdmitted(total), "visit")}${nameless ? `, of which ${nameless.toLocaleString()} had no badge and may have been strangers` : ""}`,
    ),
  ];
}

export function weeklyPlots(weeks, chosen) {
  const column = ({ week }, story) => ({
    label: shortDay(week),
    story: `Week of ${calendarDay(week)}: ${story}`,
    chosen: week === chosen,
  });
  const firstTries = weeks.map((one) => ({
    ...column(one, `${outOf(one.first_try, one.visits)} at the first try`),
    value: one.visits ? (100 * one.first_try) / one.visits : null,
    doubtful: one.visits < FEW,
  }));
  const speeds = weeks.map((one) => ({
    ...column(one, `${outOf(bySpeed(one)[0], admitted(one))} within 5 s`),
    parts: admitted(one) ? bySpeed(one).map((part) => (100 * part) / admitted(one)) : [],
    doubtful: admitted(one) < FEW,
  }));
  const figure = (title, draw, columns, ...keys) =>
    h(
      "figure",
      h("h3", title),
      draw(`${title}, by week. The table below has the figures.`, columns),
      h("figcaption", keys),
    );
  return [
    figure(
      "Admitted at the first try",
      linePlot,
      firstTries,
      weeks.some(({ visits }) => visits && visits < FEW) &&
        `A hollow dot stands for fewer than ${FEW} visits.`,
    ),
    figure(
      "Time to open",
      stackedPlot,
      speeds,
      SPEEDS.map(({ label }, layer) => h(`span.swatch.layer-${layer}`, label)),
      weeks.some((one) => admitted(one) && admitted(one) < FEW) && `A thin bar stands for fewer than ${FEW}.`,
    ),
  ];
}

const cells = (one) => [
  one.visits.toLocaleString(),
  [
    share(one.first_try, one.visits),
    one.visits >= FEW && h("progress", { value: one.first_try, max: one.visits, "aria-hidden": "true" }),
  ],
  share(one.retried, one.visits),
  share(notAdmitted(one), one.visits),
  seconds(one.median_seconds),
  seconds(one.p90_seconds),
];

export const weeksTable = (weeks) =>
  table(
    ["Week of", ...COLUMNS, ...SPEEDS.map(({ label }) => label)],
    weeks
      .toReversed()
      .map((one) => [
        calendarDay(one.week),
        ...cells(one),
        ...bySpeed(one).map((n) => share(n, admitted(one))),
      ]),
  );

/** The door that does worst comes first, and those with too few visits to tell come last. */
export function doorsTable(doors, week) {
  const rank = ({ first_try, visits }) => (visits < FEW ? 2 : first_try / visits);
  const rows = doors
    .filter(({ visits }) => visits)
    .toSorted((one, other) => rank(one) - rank(other))
    .map((one) => [h("a", { href: link("recognition", { door: one.door, week }) }, one.door), ...cells(one)]);
  return rows.length
    ? table(["Door", ...COLUMNS], rows)
    : empty("No heartbeat was tried at any door in this time.");
}
