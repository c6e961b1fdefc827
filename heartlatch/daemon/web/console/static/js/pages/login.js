import { call } from "../api.js";
import { h } from "../dom.js";
import { brand, field, form, input, notice } from "../widgets.js";

export default function login(enter, reason) {
  return h(
    "main.login",
    h("h1", brand()),
    reason && notice("warn", reason),
    h(
      "section.card",
      form(
        (credentials) => call("POST", "login", credentials).then(enter),
        field("Name", input("name", { required: true, autocomplete: "username", autocapitalize: "none" })),
        field(
          "Password",
          input("password", { type: "password", required: true, autocomplete: "current-password" }),
        ),
        h("button.primary", "Log in"),
      ),
    ),
    h(
      "p.muted",
      "There is no default login. Make one on the door's host:",
      h("code", "heartlatch console add NAME"),
    ),
  );
}
