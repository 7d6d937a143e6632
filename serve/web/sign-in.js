import { checkbox, field, form } from "./ui/controls.js";
import { fill, h } from "./ui/dom.js";
import { brand } from "./ui/people.js";

/**
 * @param {(credentials: {token: string}, lasting: boolean) => Promise<void>} signIn
 * @param {string} [reason] Why the user was signed out.
 */
export function signInPage(signIn, reason) {
  document.title = "Sign in · Rayfeed";
  const problem = h("p", { class: "problem", role: "alert" }, reason);
  const submit = ({ token, lasting }) =>
    signIn({ token: token.trim().replace(/^Bearer\s+/i, "") }, Boolean(lasting)).catch((error) =>
      fill(problem, error.message),
    );
  return h(
    "main",
    { class: "sign-in" },
    brand(),
    form(
      { class: "card panel" },
      submit,
      h("h1", {}, "Sign in"),
      h(
        "p",
        { class: "muted" },
        "Paste a token from your app, or print one with ",
        h("code", {}, "rayfeed token ann"),
        ".",
      ),
      field(
        "Token",
        h("input", { name: "token", type: "password", required: true, autocomplete: "off", autofocus: true }),
      ),
      checkbox("Stay signed in on this device", "lasting"),
      problem,
      h("button", { class: "primary" }, "Sign in"),
    ),
    h("a", { href: "docs" }, "Read the API's manual"),
  );
}
