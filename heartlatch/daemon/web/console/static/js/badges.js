// Giving out badges, by their number or from a door's reader, and taking them back.

import { call, callNow, may, pathPart, personPath } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { live } from "./live.js";
import { confirm, dialog, empty, field, form, input, notice, select } from "./widgets.js";

const GIVE = "PUT /api/people/{name}/badges/{badge}";

/** A field named `badges` for one badge, which a door's reader can fill in. */
export function badgeField(attributes = {}) {
  const control = input("badges", { maxlength: 40, ...attributes });
  const element = field("Badge", control, "The number on the card, or FACILITY:CARD.");
  const doors = live.doors.filter(({ mode }) => mode !== "identify").map(({ door }) => [door, door]);
  if (may("POST /api/doors/{door}/read-badge") && doors.length) {
    const onclick = () => readInto(control, doors);
    element.append(h("div", h("button.small", { type: "button", onclick }, "Take it from a reader")));
  }
  return element;
}

function readInto(control, doors) {
  const [waiting, closed] = [h("div.stack", { role: "status" }), new AbortController()];

  async function read({ door }) {
    fill(waiting, notice("plain", `Show the new badge at ${door} within a minute.`));
    try {
      control.value = (await call("POST", `doors/${door}/read-badge`, undefined, closed.signal)).badge;
    } finally {
      fill(waiting);
    }
    control.dispatchEvent(new Event("input", { bubbles: true }));
    element.close();
  }

  const start = h("div.actions", h("button.primary", "Wait for the badge"));
  const element = dialog(
    "Take a badge from a reader",
    form(read, field("Door", select("door", doors)), waiting, start),
  );
  element.addEventListener("close", () => closed.abort());
}

/** A person's badges, with what the role may do to each. `changed` gets the person after a change. */
export function badgeList(person, changed) {
  const path = (kind, badge) => `${personPath(person.id)}/${kind}/${pathPart(badge)}`;
  const action = (label, badge, question, act) => {
    const onclick = () => confirm(question, () => act().then(changed));
    return h("button.small", { onclick, "aria-label": `${label}: ${badge}` }, label);
  };
  const reportLost = (badge) => {
    const text = "It opens nothing from now on, and raises an alarm if someone tries it.";
    const question = { title: `Report ${badge} lost?`, text, verb: "Report lost" };
    return action("Lost", badge, question, () => call("PUT", path("lost-badges", badge)));
  };
  const found = (badge) => {
    const text = `It works for ${person.name} again.`;
    const question = { title: `Has ${badge} been found?`, text, verb: "It was found", tone: "primary" };
    return action("Found", badge, question, () =>
      callNow("PUT", path("badges", badge), undefined, { found: true }),
    );
  };
  const takeBack = (badge) => {
    const text = "It stops working, and can be given to someone else.";
    const question = { title: `Take ${badge} back?`, text, verb: "Take back" };
    return action("Take back", badge, question, () => call("DELETE", path("badges", badge)));
  };
  const item = (badge, lost) =>
    h(
      "li",
      h(`span.badge.${lost ? "bad" : "plain"}`, icon("card")),
      h("div", h("strong", badge), lost && h("small", "Reported lost")),
      lost
        ? may(GIVE) && found(badge)
        : may("PUT /api/people/{name}/lost-badges/{badge}") && reportLost(badge),
      may(GIVE) && takeBack(badge),
    );
  const give = () =>
    confirm(
      {
        title: `Give ${person.name} a badge`,
        fields: badgeField({ required: true }),
        verb: "Give",
        tone: "primary",
      },
      ({ badges }) => callNow("PUT", path("badges", badges)).then(changed),
    );
  const items = [
    ...person.badges.map((one) => item(one, false)),
    ...person.lost_badges.map((one) => item(one, true)),
  ];
  return [
    items.length ? h("ul.events", items) : empty("They have no badge."),
    may(GIVE) && h("div.actions", h("button", { onclick: give }, icon("plus"), "Give a badge")),
  ];
}
