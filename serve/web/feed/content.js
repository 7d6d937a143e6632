/** @import {Media, Post} from "../sdk.js" */
import { h } from "../ui/dom.js";
import { age, moment } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { handleOf, linkTo, nameOf } from "../ui/people.js";

const LINK = /(https?:\/\/[^\s<>"]*[^\s<>".,:;!?)'])/;
const OUTSIDE = { target: "_blank", rel: "noopener noreferrer nofollow ugc" };
const STATES = {
  processing: "Only you can see this until its media are ready.",
  failed: "Its media could not be processed, so only you can see this.",
};

export const linkToPost = (/** @type {string} */ postId) => `#/posts/${encodeURIComponent(postId)}`;

/** @param {Post} post */
export function byline({ author, postId, createdAt, editedAt, audience }) {
  const time = h("time", { datetime: createdAt, title: moment(createdAt) }, age(createdAt));
  return h(
    "div",
    { class: "byline" },
    h("a", { class: "name", href: linkTo(author) }, h("bdi", {}, nameOf(author))),
    h("bdi", { class: "handle" }, handleOf(author)),
    h("a", { class: "when", href: linkToPost(postId) }, time, editedAt && " · edited"),
    audience === "followers" &&
      h("span", { role: "img", "aria-label": "For followers", title: "For followers" }, icon("lock")),
  );
}

/** @param {Post} post */
export function content({ text, media, quoted, isQuote, replyTo, state }, nested = false) {
  const parts = text.split(LINK).map((part, place) => (place % 2 ? h("a", { href: part, ...OUTSIDE }, part) : part));
  const quote = quoted
    ? [byline(quoted), content(quoted, true)]
    : h("p", { class: "muted" }, "This post is not available.");
  return [
    replyTo && h("a", { class: "context", href: linkToPost(replyTo) }, "In reply to a post"),
    text && h("p", { class: "text", dir: "auto" }, parts),
    media.length > 0 && h("div", { class: "media" }, media.map(medium)),
    isQuote && !nested && h("blockquote", {}, quote),
    state !== "published" && h("p", { class: "muted" }, STATES[state]),
  ];
}

/** A post as a reminder of what is being answered, quoted or measured: without its media, or its own quote. */
export function reminder(/** @type {Post} */ post, attributes = {}) {
  return h("blockquote", attributes, byline(post), content({ ...post, media: [] }, true));
}

/** @param {Media} item */
function medium({ type, url, contentType, width, height, variants = [], poster }) {
  // What the app hosts itself could be anywhere, and this page loads nothing from other hosts.
  if (!contentType) return h("a", { class: "hosted", href: url, ...OUTSIDE }, icon("image"), `Open the ${type}`);
  if (type === "video")
    return h("video", { src: url, poster: poster?.url, width, height, controls: true, preload: "none" });
  const files = [{ url, width }, ...variants.filter((file) => file.contentType === contentType)];
  const srcset = files.map((file) => `${file.url} ${file.width}w`).join(", ");
  const image = { loading: "lazy", sizes: "min(560px, 100vw)", srcset, src: url, width, height, alt: "Attached image" };
  return h("a", { href: url, ...OUTSIDE }, h("img", image));
}
