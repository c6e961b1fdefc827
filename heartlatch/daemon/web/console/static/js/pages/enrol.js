// Guided enrolment: who it is, a recording, and a trial touch.

import { follow, get, latestOnly, personPath } from "../api.js";
import { badgeField } from "../badges.js";
import { fill, h, say } from "../dom.js";
import { groupPicker } from "../groups.js";
import { live } from "../live.js";
import { monitor, progressBar } from "../monitor.js";
import { gauge, pile } from "../pile.js";
import { daysEnrolled, nameField } from "../profile.js";
import { go, link, remember } from "../routes.js";
import { card, checkbox, confirm, field, form, heading, notice, select } from "../widgets.js";
import { trialConclusion } from "../why.js";
import { count } from "../words.js";

const STEPS = ["Person", "Recording", "Trial touch"];
const LENGTHS = [
  ["50", "50 s (advised)"],
  ["30", "30 s"],
  ["15", "15 s (quick)"],
];
const OVERRULING = {
  confirm: { title: "This changes whom a door allows", verb: "Go on" },
  force: { title: "This seems to be someone else", verb: "It is them: record again" },
};
const CONSENT =
  "They agree to their heartbeat being stored to open doors, and know that they can have it erased.";

export default async function enrol({ person: who, trial: trialSensor }, signal) {
  const known = who && (await get(personPath(who), signal));
  const groups = !known && (await groupPicker(signal));
  const steps = STEPS.map((label) => h("li", label));
  const stage = h("div.stack", { tabindex: -1 });
  const details = detailsForm(known, groups, record);
  const newStep = latestOnly(signal);

  /** Move to a step. Returns the signal that aborts when it is left. */
  function begin(number) {
    steps.forEach((item, place) => (item.ariaCurrent = place === number ? "step" : null));
    stage.focus({ preventScroll: true });
    return newStep();
  }

  function ask() {
    begin(0);
    fill(stage);
    details.hidden = false;
  }

  /** A failure leads back to the form, which shows it and still has its values. */
  async function record(sensor, sitting) {
    const [during, bar, beats] = [
      begin(1),
      progressBar("recording yet"),
      pile("Their beats", "The fitted reference"),
    ];
    const advice = h(
      "p.muted",
      "Have them sit, rest both arms, and hold the electrodes lightly without talking.",
    );
    const recording = card(`Recording ${sitting.person.name}`, advice, monitor(sensor, during), bar.element);
    details.hidden = true;
    fill(stage, panels(recording, beats), h("div.actions", h("button", { onclick: ask }, "Cancel")));
    let shapes = [];
    const progress = (news) => {
      shapes = news.beats ? [...shapes, ...news.shapes].slice(-news.beats) : [];
      if (news.fitting) say(advice, "That is enough, and they may let go. Fitting the reference…");
      bar.show(news);
      beats.show({ shapes });
    };
    try {
      const enrolled = await follow(`sensors/${sensor}/enrol`, sitting, progress, during);
      beats.show(enrolled);
      details.remove();
      remember("enrol", { person: enrolled.person_id, trial: sensor });
      trial(sensor, enrolled, beats, enrolledNotices(enrolled));
    } catch (error) {
      if (during.aborted) return;
      ask();
      if (!error.needs) throw error;
      const again = async () => void record(sensor, { ...sitting, [error.needs]: true });
      confirm({ ...OVERRULING[error.needs], text: error.message }, again);
    }
  }

  async function trial(sensor, enrolled, beats, notices) {
    const [during, bar, { person, person_id: id }] = [begin(2), progressBar("touch yet"), enrolled];
    const advice = h(
      "p.muted",
      "Have them let go, then hold on again as they would at the door. No door opens.",
    );
    const touch = card("Trial touch", advice, monitor(sensor, during), bar.element);
    const actions = h("div.actions", h("a.button", { href: link("person", { id }) }, "Skip the trial"));
    fill(stage, notices, beats ? panels(touch, beats) : touch, actions);
    const outcome = await follow(`sensors/${sensor}/trial`, { person: id }, bar.show, during).catch(
      (error) => ({
        error,
      }),
    );
    if (during.aborted) return;
    begin(2);
    fill(touch, h("h2", "Trial touch"), trialOutcome(person, outcome));
    fill(
      actions,
      h("button", { onclick: () => trial(sensor, enrolled, beats, notices) }, "Try again"),
      h("button", { onclick: () => go(link("enrol", { person: id })) }, "Record again"),
      h("a.button.primary", { href: link("person", { id }) }, "Finish"),
    );
    if (daysEnrolled(await get(personPath(id), signal)) < 2) actions.before(secondDay(person));
  }

  /** After a reload, or Back. A trial takes the sensor from its door, so it waits to be asked for. */
  function offerTrial() {
    begin(2);
    const done = notice("good", `${known.name} is enrolled.`);
    const onclick = () => trial(trialSensor, { person: known.name, person_id: known.id }, null, done);
    const finish = h("a.button", { href: link("person", { id: known.id }) }, "Finish");
    fill(stage, done, h("div.actions", finish, h("button.primary", { onclick }, "Start a trial touch")));
  }

  const resumed = trialSensor && known?.enrolments.length > 0;
  if (resumed) offerTrial();
  else ask();
  return [
    heading(`Enrol ${known?.name ?? "someone"}`, "It takes about two minutes"),
    h("ol.steps", steps),
    !resumed && details,
    stage,
  ];
}

const panels = (sensorCard, beats) => h("div.columns", sensorCard, card("Their heartbeat", beats.element));

function detailsForm(known, groups, record) {
  const doorOf = (sensor) => live.doors.find((door) => door.sensor === sensor)?.door;
  const sensors = live.sensors.map(({ sensor }) => [sensor, sensor]);
  const sensorChoice = select("sensor", sensors, sensors.find(([sensor]) => !doorOf(sensor))?.[0]);
  const earlier = known?.enrolments.length;
  const pause = h("div.stack");

  function warn() {
    const door = doorOf(sensorChoice.value);
    fill(pause, door && notice("warn", `Door ${door} reads no heartbeat while its sensor is used for this.`));
  }

  const submit = (values) =>
    record(values.sensor, {
      person: known
        ? { id: known.id, name: known.name }
        : { name: values.name, badges: [values.badges.trim()].filter(Boolean), groups: groups.value() },
      seconds: Number(values.seconds),
      new: !known,
      replace: "replace" in values,
      consented: true,
      shapes: true,
    });
  const element = form(
    submit,
    !known && [nameField(true), h("div.fields", badgeField(), groups.element)],
    h("div.fields", field("Sensor", sensorChoice), field("Length", select("seconds", LENGTHS))),
    pause,
    earlier > 0 && checkbox("replace", `Replace their ${count(earlier, "earlier enrolment")}.`),
    checkbox("consent", CONSENT, { required: true }),
    h("div.actions", h("button.primary", "Start recording")),
  );
  element.addEventListener("input", () => {
    element.toggleAttribute("edited", !known);
    warn();
  });
  warn();
  return h(
    "section.card.narrow",
    sensors.length ? element : notice("warn", "This host has no sensor to enrol at."),
  );
}

const enrolledNotices = ({ person, beats, advice, lookalikes, unlike_earlier: unlikeEarlier }) => [
  notice("good", `Enrolled ${person} on ${count(beats, "beat")}.`),
  unlikeEarlier &&
    notice("warn", `This heartbeat is unlike ${person}’s earlier ones. If it is another person’s, drop it.`),
  ...advice.map((text) => notice("warn", text)),
  lookalikes.length > 0 &&
    notice("warn", `${person} is too close to ${lookalikes.join(", ")} to be told apart without a badge.`),
];

function trialOutcome(person, outcome) {
  if (outcome.error) return notice("warn", outcome.error.message);
  const figure = pile("This touch", `${person}, as enrolled`);
  figure.show(outcome);
  const verdict = outcome.recognised
    ? notice("good", `Recognised on ${count(outcome.beats, "beat")} in ${outcome.seconds.toFixed(1)} s.`)
    : [h("p", "They were not recognised."), trialConclusion(outcome)];
  return [verdict, figure.element, gauge(outcome)];
}

const secondDay = (person) =>
  notice(
    "plain",
    h("strong", "Add a second day. "),
    `A heartbeat varies from day to day. Ask ${person} back for another recording, and they will be denied less often.`,
  );
