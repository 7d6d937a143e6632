/** @import {Context} from "./session.js" */
import { accountDialog } from "./account.js";
import { consolePage } from "./console/page.js";
import { creatorPage } from "./creator.js";
import { homePage } from "./feed/home.js";
import { peoplePage } from "./feed/people.js";
import { profilePage } from "./feed/profile.js";
import { threadPage } from "./feed/thread.js";
import { button } from "./ui/controls.js";
import { fill, h } from "./ui/dom.js";
import { icon } from "./ui/icons.js";
import { closeDialogs } from "./ui/overlays.js";
import { brand, nameplate } from "./ui/people.js";

/** @type {Map<string, [title: string, page: (context: Context, argument?: string) => HTMLElement]>} */
const PAGES = new Map([
  ["people", ["People", peoplePage]],
  ["accounts", ["Profile", profilePage]],
  ["posts", ["Post", threadPage]],
  ["creator", ["Creator", creatorPage]],
  ["console", ["Console", consolePage]],
]);

/**
 * The navigation, and the page that the URL's fragment names.
 * @param {Context} context
 * @param {import("./account.js").Actions} actions
 */
export function shell(context, actions) {
  const link = (href, picture, text) => h("a", { href }, icon(picture), h("span", {}, text));
  const links = [
    link("#/", "home", "Home"),
    link("#/people", "people", "People"),
    link("#/creator", "chart", "Creator"),
    ...(context.isAdmin ? [link("#/console", "pulse", "Console")] : []),
    link("docs", "code", "API"),
  ];
  const account = button(nameplate(context.me), () => accountDialog(context, actions), {
    class: "plain person",
    "aria-label": "Account",
  });
  const main = h("main", { tabindex: -1 });
  // The feed is kept while another page shows, so that the reader comes back to the same place.
  const home = { page: /** @type {HTMLElement | null} */ (null), scrollY: 0 };
  let visit = new AbortController();

  function route() {
    const [section = "", argument] = location.hash.split("/").slice(1).map(decoded);
    const [title, page] = PAGES.get(section) ?? ["Home"];
    if (home.page?.isConnected) home.scrollY = scrollY;
    visit.abort();
    visit = new AbortController();
    const signal = AbortSignal.any([context.signal, visit.signal]);
    closeDialogs();
    fill(main, page ? page({ ...context, signal }, argument) : (home.page ??= homePage(context)));
    for (const each of links) each.ariaCurrent = each.hash === `#/${section}` ? "page" : null;
    document.title = `${title} · Rayfeed`;
    scrollTo(0, page ? 0 : home.scrollY);
    main.focus({ preventScroll: true });
  }

  history.scrollRestoration = "manual";
  addEventListener("hashchange", route, { signal: context.signal });
  context.changes.addEventListener("feed", () => (home.scrollY = 0));
  if (!location.hash) history.replaceState(null, "", "#/");
  route();
  return h(
    "div",
    { class: "shell" },
    button("Skip to the page", () => main.focus(), { class: "skip" }),
    h("header", { class: "side" }, brand(), h("nav", { "aria-label": "Main" }, links), account),
    main,
  );
}

function decoded(/** @type {string} */ part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
