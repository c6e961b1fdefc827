// Operators and tokens, and their roles.

import { call, get, login, pathPart } from "../api.js";
import { fill, h, say, whenChanged } from "../dom.js";
import { icon } from "../icons.js";
import { keepFresh } from "../live.js";
import {
  button,
  card,
  chip,
  confirm,
  dialog,
  empty,
  field,
  heading,
  input,
  select,
  table,
  toast,
} from "../widgets.js";
import { day } from "../words.js";

/** Each role's label and meaning, and the kind of `secret` that it is limited to, if any. */
const ROLES = {
  receptionist: {
    label: "Receptionist",
    may: "Adds, changes and enrols people, and gives out badges and PINs.",
  },
  guard: {
    label: "Guard",
    may: "Unlocks doors, holds them open, locks them down and deals with their alarms.",
  },
  auditor: {
    label: "Auditor",
    may: "Watches the doors, reads and exports the audit trail, and changes nothing.",
  },
  hr: {
    label: "HR",
    may: "Imports, adds, changes and erases people, but opens no door and sees no audit trail.",
  },
  operator: {
    label: "Operator",
    may: "May do everything, which includes managing accounts.",
    secret: "password",
  },
  monitor: {
    label: "Monitor",
    may: "Reads the metrics for a monitoring system, and nothing else.",
    secret: "token",
  },
  program: { label: "Program", may: "May do everything, which includes unlocking doors.", secret: "token" },
};

export default async function accounts(_, signal) {
  const [operators, tokens] = [h("div"), h("div")];
  const draw = whenChanged((all) => {
    const listing = (secret, since, none) => {
      const rows = all.filter((one) => one.secret === secret).map((one) => row(one, load));
      return rows.length ? table(["Name", "Role", since, ""], rows) : empty(none);
    };
    fill(operators, listing("password", "Password set", "Nobody can log in."));
    fill(tokens, listing("token", "Token made", "No program has a token."));
  });
  const load = async () => draw(await get("accounts", signal));

  await keepFresh(signal, load);
  return [
    heading(
      "Accounts",
      "Who may use the console of this host",
      button("button", [icon("key"), "Make a token"], () => addToken(load)),
      button("button.primary", [icon("plus"), "Add an account"], () => addOperator(load)),
    ),
    h("div.accounts.stack", card("People who log in", operators), card("Tokens for programs", tokens)),
    card(
      "Roles",
      h(
        "dl.roles",
        Object.values(ROLES).map(({ label, may }) => [h("dt", label), h("dd", may)]),
      ),
    ),
  ];
}

function row(account, reload) {
  const act = (selector, label, open) =>
    h(selector, { "aria-label": `${label}: ${account.name}`, onclick: () => open(account, reload) }, label);
  return [
    [account.name, " ", isOwn(account) && chip("You")],
    ROLES[account.role].label,
    day(account.created),
    h(
      "div.actions",
      act("button.small", "Change role", changeRole),
      act("button.small", ...(account.secret === "token" ? ["Renew", renew] : ["New password", setPassword])),
      act("button.small.caution", "Remove", remove),
    ),
  ];
}

const isOwn = ({ name }) => name === login.name;

const change = (method, name, body) => call(method, `accounts/${pathPart(name)}`, body);

/** Any change to an account logs it out, so whoever changes their own is told so and shown the login. */
function done(account, text, reload) {
  toast(text);
  if (isOwn(account)) login.dispatchEvent(new Event("lost"));
  else reload();
}

const loggedOut = (account) =>
  isOwn(account)
    ? "This is your own account, so you will have to log in again."
    : `${account.name} will have to log in again.`;

const nameField = () =>
  field(
    "Name",
    input("name", { required: true, maxlength: 64, autocapitalize: "none", spellcheck: "false" }),
    "One word, which the audit trail will show.",
  );

function roleField(secret, chosen) {
  const choices = Object.entries(ROLES).filter(([, role]) => (role.secret ?? secret) === secret);
  const control = select(
    "role",
    choices.map(([role, { label }]) => [role, label]),
    chosen,
  );
  const meaning = h("span", { "aria-live": "polite" }, ROLES[control.value].may);
  control.addEventListener("change", () => say(meaning, ROLES[control.value].may));
  return field("Role", control, meaning);
}

function passwordFields() {
  const secret = { type: "password", required: true, autocomplete: "new-password" };
  return [
    field("New password", input("password", secret), "At least 12 characters. A few words will do."),
    field("The same again", input("again", secret)),
  ];
}

function typedTwice({ password, again }) {
  if (password !== again) throw Object.assign(new Error("The two passwords differ."), { field: "again" });
  return password;
}

function addOperator(reload) {
  const fields = [nameField(), roleField("password"), passwordFields()];
  confirm({ title: "Add an account", fields, verb: "Add", tone: "primary" }, async (values) => {
    const added = await change("PUT", values.name, {
      new: true,
      role: values.role,
      password: typedTwice(values),
    });
    done(added, `${added.name} can now log in.`, reload);
  });
}

function addToken(reload) {
  const fields = [nameField(), roleField("token", "monitor")];
  confirm({ title: "Make a token", fields, verb: "Make", tone: "primary" }, async ({ name, role }) => {
    showToken(await change("PUT", name, { new: true, role }));
    reload();
  });
}

function changeRole(account, reload) {
  const { name, secret } = account;
  const text =
    secret === "token" ? "The token stays the same." : `The password stays the same. ${loggedOut(account)}`;
  const question = { title: `Change the role of ${name}`, text, fields: roleField(secret, account.role) };
  confirm({ ...question, verb: "Change", tone: "primary" }, async ({ role }) => {
    if (role === account.role) return;
    await change("PATCH", name, { role }).catch((error) => {
      throw error.needs ? Object.assign(error, { field: "role" }) : error;
    });
    done(account, `The role of ${name} is now ${ROLES[role].label}.`, reload);
  });
}

function setPassword(account, reload) {
  const question = {
    title: `New password for ${account.name}`,
    text: loggedOut(account),
    fields: passwordFields(),
  };
  confirm({ ...question, verb: "Set the password", tone: "primary" }, async (values) => {
    await change("PUT", account.name, { new: false, password: typedTwice(values) });
    const text = isOwn(account)
      ? "Log in again with your new password."
      : `${account.name} has a new password.`;
    done(account, text, reload);
  });
}

function renew({ name }, reload) {
  const text = "The present token stops working at once, so the program must be given the new one.";
  confirm({ title: `Renew the token of ${name}?`, text, verb: "Renew" }, async () => {
    showToken(await change("PUT", name, { new: false }));
    reload();
  });
}

function remove(account, reload) {
  const text = isOwn(account)
    ? "This is your own account. You will be logged out, and cannot log in again."
    : "The account stops working at once. What it has done stays in the audit trail.";
  confirm({ title: `Remove ${account.name}?`, text, verb: "Remove" }, async () => {
    await change("DELETE", account.name);
    done(account, `${account.name} was removed.`, reload);
  });
}

function showToken({ name, token }) {
  const [text, outcome] = [h("code.token", token), h("p.muted", { role: "status" })];
  async function copy() {
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(token);
      say(outcome, "Copied.");
    } catch {
      say(outcome, "The browser would not copy it. It is selected, so copy it yourself.");
    }
  }
  const shown = dialog(
    `The token of ${name}`,
    h(
      "div.stack",
      h("p", "Copy it now, since it is shown only this once. Keep it as secret as a password."),
      text,
      outcome,
      h(
        "div.actions",
        button("button", "Done", () => shown.close()),
        button("button.primary", "Copy", copy),
      ),
    ),
  );
}
