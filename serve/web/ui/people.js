/** @import {Author} from "../sdk.js" */
import { h } from "./dom.js";

const graphemes = new Intl.Segmenter();

export const nameOf = (/** @type {Author} */ { name, username, id }) => name?.trim() || username || id;
export const handleOf = (/** @type {Author} */ { username, id }) => `@${username ?? id}`;
export const linkTo = (/** @type {Author} */ { id }) => `#/accounts/${encodeURIComponent(id)}`;

/**
 * Initials. An `avatarUrl` is not loaded: it would tell a host of the user's choosing who is reading.
 * @param {Author} account
 */
export function avatar(account) {
  const words = nameOf(account).split(/\s+/, 2);
  const initials = words.map((word) => graphemes.segment(word).containing(0)?.segment).join("");
  const hue = [...account.id].reduce((sum, each) => (31 * sum + each.charCodeAt(0)) % 360, 7);
  return h("span", { class: "avatar", "aria-hidden": true, style: { "--hue": hue } }, initials.toUpperCase());
}

/** @param {Author} account */
export function nameplate(account) {
  const names = [h("strong", {}, h("bdi", {}, nameOf(account))), h("bdi", { class: "muted" }, handleOf(account))];
  return [avatar(account), h("span", { class: "names" }, names)];
}

export function brand() {
  return h("a", { class: "brand", href: "#/" }, h("img", { src: "static/serve/web/logo.svg", alt: "" }), "Rayfeed");
}
