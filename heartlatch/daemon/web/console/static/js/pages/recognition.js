import { get, latestOnly, mayEnrol, query } from "../api.js";
import { fill, h, whenChanged } from "../dom.js";
import { keepFresh } from "../live.js";
import { paged } from "../paging.js";
import { link, remember } from "../routes.js";
import { calendarDay, doorsTable, FEW, summary, weeklyPlots, weeksTable } from "../visits.js";
import { card, empty, field, heading, notice, select, valuesOf } from "../widgets.js";
import { count, day } from "../words.js";

const COUNTING_MS = 500; // between two looks at how far the daemon has counted
const PEOPLE_ROWS = 8;
const DEFINITIONS = {
  Try: "A touch whose heartbeat was judged, and which opened the door or was denied for no match or a poor signal.",
  Visit:
    "One person's tries at one door, each within 30 s of the one before. A denial without a badge names nobody, so it is put down to whoever tries next. At a busy door that is a guess.",
  "Not admitted":
    "No try of the visit was accepted. Without a badge, a member who gave up cannot be told from a stranger who was rightly kept out. Both lower the share of first tries.",
  "Time to open":
    "From the first touch of a visit until it was admitted. Times are kept in steps of 5 s, rounded up, since finer ones would give away the heart rate.",
  "Left out":
    "PINs, faults, replayed signals, and whatever a rule refused, such as a schedule or a lockout. So is a touch that the door answered by asking for a badge.",
  Weeks: `They begin on Monday, in the site's time zone, and the last is not over yet. Fewer than ${FEW} visits are given as a count, since a percentage would mislead.`,
};

export default async function recognition(values, signal) {
  const [visits, struggling] = [visitFigures(values, signal), h("div")];
  const once = paged("enrolled-once", enrolledOnce, signal);
  const drawStruggling = whenChanged((found) => fill(struggling, oftenDenied(found)));
  let loadOnce = () => ((loadOnce = once.refresh), once.search({ limit: PEOPLE_ROWS }));

  await keepFresh(signal, visits.load);
  // The lists of people stand further down, and would hold up the figures.
  keepFresh(signal, () => Promise.all([loadOnce(), get("often-denied", signal).then(drawStruggling)]));
  return [
    heading("Recognition", "How readily the doors know people's heartbeats", visits.filters),
    visits.element,
    h("div.halves", card("Often denied", struggling), card("Enrolled on one day only", once.element)),
    h(
      "section.card",
      h(
        "details",
        h("summary", "What these figures mean"),
        h(
          "dl.definitions",
          Object.entries(DEFINITIONS).map(([term, meaning]) => [h("dt", term), h("dd", meaning)]),
        ),
      ),
    ),
  ];
}

/** Returns the choice of a door and a week, the element that shows their figures, and `load`. */
function visitFigures({ door, week }, signal) {
  const [instead, tiles, plots] = [h("div"), h("div.tiles"), h("div.halves")];
  const [byWeek, byDoor] = [h("div.figures"), h("div.figures.long")];
  const counted = h(
    "div.stack",
    tiles,
    card("By week", plots, h("details", h("summary", "Show as a table"), byWeek)),
    card("By door", byDoor),
  );
  const filters = h("form.choice", { onchange });
  const newLoad = latestOnly(signal);
  let timer;

  const drawFilters = whenChanged((doors, weeks) =>
    fill(
      filters,
      field("Door", select("door", [["", "All doors"], ...doors.map((one) => [one, one])], door)),
      field("Week", select("week", [["", "Last 12"], ...weeks.map((one) => [one, calendarDay(one)])], week)),
    ),
  );
  const drawTotal = whenChanged((total) => fill(tiles, summary(total)));
  const drawWeeks = whenChanged((weeks, chosen) => {
    fill(plots, weeklyPlots(weeks, chosen));
    fill(byWeek, weeksTable(weeks));
  });
  const drawDoors = whenChanged((doors, chosen) => fill(byDoor, doorsTable(doors, chosen)));

  /** Figures that are incomplete, or those of another choice, give way to a notice. */
  function showInstead(message) {
    fill(instead, message);
    [instead.hidden, counted.hidden, counted.ariaBusy] = [!message, Boolean(message), null];
  }

  async function load() {
    clearTimeout(timer);
    const { progress, total, weeks, doors } = await get(`recognition${query({ door, week })}`, newLoad());
    if (progress < 1) {
      showInstead(notice("plain", `The visits are being counted: ${Math.floor(100 * progress)}% so far.`));
      timer = setTimeout(load, COUNTING_MS);
      return;
    }
    showInstead(null);
    drawFilters(
      [...new Set([...doors.map((one) => one.door), door].filter(Boolean))],
      weeks.map((one) => one.week).toReversed(),
    );
    drawTotal(total);
    drawWeeks(weeks, week);
    drawDoors(doors, week);
  }

  async function onchange() {
    ({ door, week } = valuesOf(filters));
    remember("recognition", { door, week });
    counted.ariaBusy = "true";
    await load().catch((error) => error.name === "AbortError" || showInstead(notice("bad", error.message)));
  }

  return { filters, element: [instead, counted], load };
}

const personRow = ({ id, name }, note) =>
  h(
    "li",
    h("div", h("strong", h("a", { href: link("person", { id }) }, name)), h("small", note)),
    mayEnrol() &&
      h(
        "a.button.small",
        { href: link("enrol", { person: id }), "aria-label": `Enrol again: ${name}` },
        "Enrol again",
      ),
  );

function oftenDenied(found) {
  if (!found.length) return empty("The latest denials show nobody who is often denied.");
  return [
    h("p.muted", "At least a quarter of their recent tries were denied. Another enrolment often helps."),
    h(
      "ul.events",
      found.map((one) =>
        personRow(one, `Denied ${one.denied} of ${one.attempts} times since ${day(one.since)}`),
      ),
    ),
  ];
}

function enrolledOnce({ people, total, enrolled, unenrolled }) {
  const sentences = [
    total > 0 &&
      `${total.toLocaleString()} of ${count(enrolled, "enrolled person", "enrolled people")}. A heartbeat varies from day to day, so ask them back.`,
    total === 0 &&
      (enrolled ? "Everyone who is enrolled has come on two days or more." : "Nobody is enrolled yet."),
    unenrolled > 0 && `${count(unenrolled, "person has", "people have")} no heartbeat enrolled.`,
  ];
  return [
    h("p.muted", sentences.filter(Boolean).join(" ")),
    h(
      "ul.events",
      people.map((one) => personRow(one, `Enrolled on ${calendarDay(one.day)}`)),
    ),
  ];
}
