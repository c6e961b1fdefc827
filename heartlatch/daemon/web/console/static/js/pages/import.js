// Importing a list of people: choose a file, look at what it would do, and apply exactly that.

import { call, latestOnly, query, UNANSWERED } from "../api.js";
import { fill, h } from "../dom.js";
import { icon } from "../icons.js";
import { preview } from "../preview.js";
import { link } from "../routes.js";
import {
  button,
  card,
  checkbox,
  confirmingIfAsked,
  field,
  form,
  heading,
  input,
  notice,
  select,
} from "../widgets.js";
import { count } from "../words.js";

const MAX_MIB = 16;
const EXAMPLE = `data:text/csv,${encodeURIComponent(
  [
    "\ufeffname,employee number,badge,groups,valid from,valid until",
    "Amara Okafor,1001,40211,staff,,",
    'Zoë de Vries,1002,40212,"staff, lab",2027-03-01,',
    "Wei Chen,1003,,contractors,2027-03-01,2030-12-31",
  ].join("\r\n"),
)}`;
const DATE_ORDERS = [
  ["", "Choose…"],
  ["day-first", "The day: 03/04/2027 is 3 April"],
  ["month-first", "The month: 03/04/2027 is 4 March"],
];
const INSTRUCTIONS =
  "The list is a CSV file or an Excel workbook with a column called “name”. It may also have employee number, " +
  "badge, groups, valid from and valid until. An empty cell clears what a person has, so leave out any column that " +
  "you do not keep. Nothing changes until you apply the preview.";
const CHANGED_MEANWHILE =
  "Nothing was imported, since people were changed after the preview. This is what the list would do now.";

export default async function importPage(_, signal) {
  const [options, outcome] = [h("div.stack"), h("div.stack")];
  const status = h("div.stack", { role: "status", tabindex: -1 });
  const chooser = input("list", {
    type: "file",
    accept: ".csv,.tsv,.txt,.xlsx",
    hidden: true,
    onchange: choose,
  });
  const pick = button("button.primary", [icon("upload"), "Choose a list"], () => chooser.click());
  const source = h("section.card.import", h("p", INSTRUCTIONS), h("div", pick, chooser), options);
  let list; // the file's name and contents, and the choices that go with it
  const newReading = latestOnly(signal);

  /** The contents are kept, so that saving the file again cannot change what is applied. */
  async function choose() {
    const [file] = chooser.files;
    if (!file) return;
    newReading(); // which drops the preview of the last file
    fill(options);
    fill(outcome);
    try {
      if (file.size > MAX_MIB * 2 ** 20)
        throw new Error(`It is larger than ${MAX_MIB} MB. Remove the columns that are not needed.`);
      list = { name: file.name, contents: new Blob([await file.arrayBuffer()]), choices: {} };
    } catch (error) {
      return fill(status, refusal(file.name, error.message));
    } finally {
      chooser.value = ""; // or the same file could not be chosen again once it is corrected
    }
    await look();
  }

  async function look(changed = {}, remark = null) {
    const own = newReading();
    Object.assign(list.choices, changed);
    fill(outcome);
    fill(status, notice("plain", `Reading ${list.name}…`));
    try {
      const report = await call(
        "POST",
        `import${query({ ...list.choices, dry_run: true })}`,
        list.contents,
        own,
      );
      if (report.missing.length) offer("suspend_missing", suspension);
      fill(status, remark && notice("warn", remark));
      fill(outcome, card(`What ${list.name} would do`, preview(report), applying(list, report)));
    } catch (error) {
      if (own.aborted) return;
      if (error.field === "dates") offer("dates", dateOrder);
      fill(status, refusal(list.name, error.status ? error.message : UNANSWERED));
    }
  }

  /** A choice appears once it matters, and stays for as long as the file does. */
  function offer(name, make) {
    if (options.querySelector(`[name=${name}]`)) return;
    const element = make();
    element.addEventListener("change", ({ target }) =>
      look({ [name]: target.type === "checkbox" ? target.checked : target.value }),
    );
    options.append(element);
  }

  function applying({ name, contents, choices }, { changes, plan, needs_count: needsCount }) {
    if (!changes.length)
      return notice("good", "There is nothing to import: nobody would be added or changed.");

    async function apply(values, confirm) {
      const path = `import${query({ ...choices, ...values, plan, confirm })}`;
      source.inert = true; // another preview must not take the place of the outcome
      try {
        const report = await call("POST", path, contents);
        fill(options);
        fill(outcome);
        fill(status, imported(name, report));
      } catch (error) {
        if (error.field !== "plan") throw error;
        await look({}, CHANGED_MEANWHILE);
      } finally {
        source.inert = false;
      }
      status.focus();
    }

    return form(
      (values) => confirmingIfAsked("Import the list?", (confirm) => apply(values, confirm)),
      needsCount &&
        field(
          "How many people should be suspended?",
          input("expect_missing", { type: "number", min: 0, required: true }),
          "This would suspend more than half of all people. Type their number to confirm it.",
        ),
      h("div.actions", h("button.primary", `Apply ${count(changes.length, "change")}`)),
    );
  }

  return [
    heading(
      "Import",
      "Add and change many people at once, from a spreadsheet",
      h("a.button", { href: EXAMPLE, download: "example-list.csv" }, icon("download"), "Example list"),
    ),
    source,
    status,
    outcome,
  ];
}

const dateOrder = () =>
  field(
    "Which comes first in the list's dates?",
    select("dates", DATE_ORDERS),
    "Its dates could be read either way.",
  );

const suspension = () =>
  checkbox("suspend_missing", "Suspend the people who are missing from the list. Visitors are spared.");

/** The daemon gives each problem a line, and puts its verdict before them. */
function refusal(name, message) {
  const problems = message.split("\n").filter((line) => line !== "Nothing was imported.");
  return notice(
    "bad",
    h("strong", `${name} cannot be imported yet.`),
    h(
      "ul.sentences",
      problems.map((problem) => h("li", problem)),
    ),
  );
}

function imported(name, { changes }) {
  const counted = (action) => changes.filter((one) => one.action === action).length.toLocaleString();
  return notice(
    "good",
    `${name} was imported: ${counted("add")} added, ${counted("change")} changed, ${counted("suspend")} suspended. `,
    h("a", { href: link("people") }, "See the people"),
  );
}
