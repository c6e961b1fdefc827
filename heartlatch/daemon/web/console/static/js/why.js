// Why someone was denied, and what to do about it.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { live } from "./live.js";
import { gauge, pile } from "./pile.js";
import { dialog, empty } from "./widgets.js";
import { evidence, joined, moment, reasonLabel, reasonStory } from "./words.js";

export const whyButton = (event) =>
  event.event_type === "deny" && h("button.small", { onclick: () => explain(event) }, "Why?");

async function explain(event) {
  const beats = h("div.stack");
  const who = event.person ?? (event.claim && `the badge of ${event.claim}`);
  dialog(
    `Denied: ${reasonLabel(event.reason).toLowerCase()}`,
    h("p.muted", joined(event.door, who, moment(event.time), evidence(event))),
    h("p", reasonStory(event.reason), " ", event.detail),
    beats,
  ).classList.add("wide");
  if (!event.seconds) return;
  try {
    const denial = await get(`denials/${event.id}`);
    const figure = pile(
      "This touch",
      who ? `${denial.compared_with}, as enrolled` : `Closest: ${denial.compared_with}`,
    );
    figure.show(denial);
    fill(beats, figure.element, gauge(denial));
  } catch (error) {
    const elsewhere = `Only the host that has door ${event.door} can show its beats.`;
    fill(beats, empty(live.doors.some(({ door }) => door === event.door) ? error.message : elsewhere));
  }
}
