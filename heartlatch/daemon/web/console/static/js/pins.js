// A person's PIN. It is shown once, when it is drawn, since the daemon keeps only its hash.

import { call, may, personPath } from "./api.js";
import { h } from "./dom.js";
import { limitField, limitText, readLimit } from "./profile.js";
import { announce, confirm, dialog, field, input, notice } from "./widgets.js";

export const mayGivePins = () => may("POST /api/people/{name}/pin");

export const drawPin = (id, until) => call("POST", `${personPath(id)}/pin`, { pin_until: until });

export function showPin({ name, new_pin: pin, warnings = [] }) {
  const element = dialog(
    `The PIN of ${name}`,
    h("p.pin", pin),
    h(
      "p",
      "Tell them now, since it cannot be shown again. They show their badge, and then key in the PIN and #.",
    ),
    warnings.map((text) => notice("warn", text)),
    h("div.actions", h("button.primary", { onclick: () => element.close() }, "Done")),
  );
}

/** How a person's PIN stands, and what the role may do to it. `changed` gets the person after a change. */
export function pinPanel(person, changed) {
  const path = personPath(person.id);

  async function give({ pin, ...values }) {
    const until = readLimit("pin_until", values);
    const after = await (pin ? call("PATCH", path, { pin, pin_until: until }) : drawPin(person.id, until));
    changed(after);
    if (!pin) return showPin(after);
    announce(`${person.name} has a new PIN.`, after);
  }

  const askToGive = () => {
    const own = input("pin", { type: "password", inputmode: "numeric", autocomplete: "new-password" });
    const fields = [
      limitField("Good until", "pin_until", "Leave this empty for a PIN with no end."),
      field("Their own choice", own, "Leave this empty for a random PIN."),
    ];
    const text = person.pin && "Their present PIN stops working.";
    confirm({ title: `Give ${person.name} a PIN`, text, fields, verb: "Give", tone: "primary" }, give);
  };
  const askToRemove = () =>
    confirm({ title: `Remove the PIN of ${person.name}?`, text: "It stops working.", verb: "Remove" }, () =>
      call("PATCH", path, { pin: null }).then(changed),
    );
  return [
    h("p", standing(person)),
    mayGivePins() &&
      h(
        "div.actions",
        person.pin && h("button", { onclick: askToRemove }, "Remove the PIN"),
        h("button", { onclick: askToGive }, person.pin ? "Give a new PIN" : "Give a PIN"),
      ),
  ];
}

function standing({ pin, pin_valid: valid, pin_until: until }) {
  if (!pin) return "They have no PIN. One lets a badge open some doors without a heartbeat.";
  if (!until) return "They have a PIN with no end.";
  return valid
    ? `They have a PIN until ${limitText(until)}.`
    : `Their PIN was good until ${limitText(until)}.`;
}
