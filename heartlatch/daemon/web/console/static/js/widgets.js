// Small parts that pages share. A tone is "good", "bad", "warn" or "plain".

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";

const LOGO = new URL("../logo.svg", import.meta.url);
const TOAST_MS = 6000;
const TONE_ICONS = { good: "check", bad: "alarm", warn: "alarm", plain: "info" };

export const brand = () => h("div.brand", h("img", { src: LOGO, alt: "" }), "heartlatch");

export const chip = (text, tone = "plain") => h(`span.chip.${tone}`, text);

export const notice = (tone, ...content) =>
  h(`div.notice.${tone}`, icon(TONE_ICONS[tone]), h("div", content));

export const heading = (title, subtitle, ...actions) =>
  h("div.heading", h("div", h("h1", title), h("p.muted", subtitle)), h("div.actions", actions));

export const card = (title, ...content) => h("section.card", h("h2", title), content);

export const empty = (text) => h("p.empty", text);

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("small", hint));

export const input = (name, attributes) => h("input", { name, autocomplete: "off", ...attributes });

/** `choices` are [value, label] pairs. */
export const select = (name, choices, chosen) =>
  h(
    "select",
    { name },
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

export const checkbox = (name, label, attributes) =>
  h("label.checkbox", input(name, { type: "checkbox", ...attributes }), label);

/** Rows of cells. The columns' names reach a phone too, where each row becomes a block. */
export function table(columns, rows) {
  const row = (cells) =>
    h(
      "tr",
      cells.map((cell, place) => h("td", { "data-column": columns[place] }, cell)),
    );
  return h(
    "table",
    h(
      "thead",
      h(
        "tr",
        columns.map((name) => h("th", name)),
      ),
    ),
    h("tbody", rows.map(row)),
  );
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** A form that hands its values to `submit`, one submission at a time, and shows what goes wrong. */
export function form(submit, ...content) {
  const problem = h("div.problem", { role: "alert" });
  const element = h("form.stack", { onsubmit }, content.slice(0, -1), problem, content.at(-1));
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    fill(problem);
    try {
      await submit(valuesOf(element));
    } catch (error) {
      fill(problem, notice("bad", error.message));
    }
    element.ariaBusy = null;
  }
  return element;
}

export function toast(text, tone = "good") {
  const element = notice(tone, text);
  const toasts = document.getElementById("toasts");
  [...toasts.children].find((shown) => shown.textContent === text)?.remove();
  toasts.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

export function dialog(title, ...content) {
  const close = h("button.quiet", { "aria-label": "Close", onclick: () => element.close() }, icon("cross"));
  const element = h(
    "dialog",
    { "aria-label": title, onclose: () => element.remove() },
    h("header", h("h2", title), close),
    content,
  );
  document.body.append(element);
  element.showModal();
  return element;
}

/** Do `act`, which takes whether it is confirmed. If the daemon wants that, show its reason and ask. */
export function confirmingIfAsked(title, act) {
  return act(false).catch((error) => {
    if (error.needs !== "confirm") throw error;
    confirm({ title, text: error.message, verb: "Go on" }, () => act(true));
  });
}

/** Ask before an act that matters, and do it if the operator agrees. */
export function confirm({ title, text, verb, tone = "danger" }, act) {
  const cancel = h("button", { type: "button", autofocus: true, onclick: () => element.close() }, "Cancel");
  const element = dialog(
    title,
    form(
      () => act().then(() => element.close()),
      h("p", text),
      h("div.actions", cancel, h(`button.${tone}`, verb)),
    ),
  );
}
