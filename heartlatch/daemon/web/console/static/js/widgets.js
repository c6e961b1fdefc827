// Small parts that pages share. A tone is "good", "bad", "warn" or "plain".

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { changes, live } from "./live.js";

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
  h("div.field", h("label", h("span", label), control), hint && h("small", hint));

/** A button that does `act` once, however often it is pressed while that lasts. A failure becomes a toast. */
export function button(selector, content, act) {
  const element = h(selector, { type: "button", onclick }, content);
  async function onclick() {
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    try {
      await act();
    } finally {
      element.ariaBusy = null;
    }
  }
  return element;
}

// The second click of a double click would meet whatever the first has put in the button's place.
addEventListener(
  "click",
  (event) => {
    if (event.detail < 2 || !event.target.closest("button:not(.pager *), .button")) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);

/** Holds controls that are off while the daemon is silent. */
export const whileConnected = (...content) => h("fieldset.online", { disabled: !live.connected }, content);

changes.addEventListener("change", () => {
  for (const one of document.querySelectorAll("fieldset.online")) one.disabled = !live.connected;
});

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
        columns.map((name) => h("th", name || h("span.unseen", "Actions"))),
      ),
    ),
    h("tbody", rows.map(row)),
  );
}

export const valuesOf = (form) => Object.fromEntries(new FormData(form));

/** A form that hands its values to `submit`, one submission at a time, and shows what goes wrong. */
export function form(submit, ...content) {
  const general = h("div.problem", { role: "alert" });
  const element = h("form.stack", { onsubmit }, content.slice(0, -1), general, content.at(-1));
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    showProblem(element, null);
    fill(general);
    try {
      await submit(valuesOf(element));
    } catch (error) {
      if (!showProblem(element, error)) fill(general, notice("bad", error.message));
    }
    element.ariaBusy = null;
  }
  return element;
}

/** Put an error's message beside the control that its `field` names, in place of any earlier one, if there is one. */
export function showProblem(form, error, { focus = true } = {}) {
  form.querySelector(".field-problem")?.remove();
  for (const one of form.querySelectorAll("[aria-invalid]")) {
    one.ariaInvalid = null;
    one.removeAttribute("aria-describedby");
  }
  const control = error?.field && form.querySelector(`.field [name="${CSS.escape(error.field)}"]`);
  if (!control) return false;
  const id = `problem-${performance.now()}`;
  control.closest(".field").append(h("p.field-problem", { id, role: "alert" }, error.message));
  control.ariaInvalid = "true";
  control.setAttribute("aria-describedby", id);
  if (focus) control.focus();
  return true;
}

/** Whether a form in there has set its `edited` attribute, so that leaving the page needs a question. */
export const hasEdits = (element) => Boolean(element.querySelector("form[edited]"));

export const askToDiscard = (act) =>
  confirm(
    {
      title: "Leave without saving?",
      text: "Your changes on this page are not saved yet.",
      verb: "Discard them",
    },
    act,
  );

export function toast(text, tone = "good") {
  const element = notice(tone, text);
  const toasts = document.getElementById("toasts");
  [...toasts.children].find((shown) => shown.textContent === text)?.remove();
  toasts.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}

/** Say what was done, and pass on the warnings in the daemon's answer. */
export function announce(text, { warnings = [] }) {
  toast(text);
  for (const warning of warnings) toast(warning, "warn");
}

export function dialog(title, ...content) {
  const close = h("button.quiet", { "aria-label": "Close", onclick: () => element.close() }, icon("cross"));
  const element = h(
    "dialog",
    { "aria-label": title, onclose: () => element.remove() },
    h("div.title", h("h2", title), close),
    whileConnected(content),
  );
  document.body.append(element);
  element.showModal();
  return element;
}

export function closeDialogs() {
  for (const one of document.querySelectorAll("dialog")) one.close();
}

/** Do `act`, which takes whether it is confirmed. If the daemon wants that, show its reason and ask. */
export function confirmingIfAsked(title, act) {
  return act(false).catch((error) => {
    if (error.needs !== "confirm") throw error;
    confirm({ title, text: error.message, verb: "Go on" }, () => act(true));
  });
}

/** Ask before an act that matters, and do it if the operator agrees. It gets the values of any `fields`. */
export function confirm({ title, text, fields, verb, tone = "danger" }, act) {
  const onclick = () => element.close();
  const element = dialog(
    title,
    form(
      async (values) => {
        try {
          await act(values);
        } catch (error) {
          if (element.open) throw error;
          toast(error.message, "bad"); // they have closed the question meanwhile
        }
        element.close();
      },
      text && h("p", text),
      fields,
      h(
        "div.actions",
        h("button", { type: "button", autofocus: !fields, onclick }, "Cancel"),
        h(`button.${tone}`, verb),
      ),
    ),
  );
  element.querySelector("input, select")?.focus();
}
