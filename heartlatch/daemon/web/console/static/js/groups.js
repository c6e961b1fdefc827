// Picking a person's groups from those that exist. A new group takes a step of its own.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { confirm, field, input } from "./widgets.js";
import { count } from "./words.js";

const NEW = ","; // no group has this name
const MOST_DOORS = 3; // that a choice names

/**
 * Resolves to the field, its present `value`, and `rebase`, which takes the groups that the person has.
 * It holds only what was added and removed here, so it never undoes what another operator has done meanwhile.
 */
export async function groupPicker(signal) {
  const known = await get("groups", signal);
  const [picked, menu] = [h("div.chips"), h("select", { name: "groups", onchange, onkeydown })];
  const element = field("Groups", menu);
  const edits = new Map(); // whether each group that was touched is wanted
  let base = [];
  const value = () => [...new Set([...base, ...edits.keys()])].filter((name) => edits.get(name) ?? true);

  function set(name, wanted) {
    edits.set(name, wanted);
    draw();
    menu.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function onchange() {
    const name = menu.value;
    menu.value = "";
    if (name !== NEW) return name && set(name, true);
    const question = {
      title: "A new group",
      text: "It opens no door until the installer adds it to a door's list.",
      fields: field(
        "Its name",
        input("group", { required: true, maxlength: 64, pattern: "[^,]*[^,\\s][^,]*" }),
      ),
    };
    confirm({ ...question, verb: "Add", tone: "primary" }, async ({ group }) => set(group.trim(), true));
  }

  /** In a closed menu, each key would pick a group, and so add it. */
  function onkeydown(event) {
    if (!/^(Arrow|Page|Home|End|\S$)/.test(event.key) || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    menu.showPicker?.();
  }

  function remove(name) {
    set(name, false);
    menu.focus();
  }

  function draw() {
    const chosen = value();
    const removal = (name) => ({
      type: "button",
      "aria-label": `Remove ${name}`,
      onclick: () => remove(name),
    });
    fill(
      picked,
      chosen.map((name) => h("button.small.picked", removal(name), h("span", name), icon("cross"))),
    );
    fill(
      menu,
      h("option", { value: "" }, "Add a group…"),
      known.filter(({ name }) => !chosen.includes(name)).map(choice),
      h("option", { value: NEW }, "A new group…"),
    );
  }

  function rebase(groups) {
    base = groups;
    for (const [name, wanted] of edits) if (wanted === base.includes(name)) edits.delete(name);
    draw();
  }

  element.append(picked);
  draw();
  return { element, value, rebase, reset: () => edits.clear() };
}

function choice({ name, doors }) {
  const opens = doors.length > MOST_DOORS ? count(doors.length, "door") : doors.join(", ") || "no door";
  return h("option", { value: name }, `${name} (opens ${opens})`);
}
