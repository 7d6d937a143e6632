/** @import {Context} from "../session.js" */
/** @import {FeedPage, Post} from "../sdk.js" */
import { button, iconButton } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { compact } from "../ui/format.js";
import { icon } from "../ui/icons.js";
import { notify, openDialog } from "../ui/overlays.js";
import { avatar, linkTo, nameOf } from "../ui/people.js";
import { composer } from "./composer.js";
import { byline, content, linkToPost, reminder } from "./content.js";
import { openMenu } from "./menu.js";
import { explain } from "./why.js";

/**
 * @param {Context} context
 * @param {Post} post
 * @param {FeedPage} [page] The page of the home feed that it came on.
 */
export function postCard(context, post, page) {
  const { me, tracker, changes, signal } = context;
  const { postId, author, repostedBy } = post;
  const shown = { postId, servedId: page?.servedId };
  // Authors do not count as their own audience.
  const tracking = author.id === me.id ? undefined : tracker;

  function onclick({ target }) {
    if (target.closest("button, video") || !getSelection()?.isCollapsed) return;
    tracking?.engage("click", shown);
    if (!target.closest("a")) location.hash = linkToPost(postId);
  }

  const card = h(
    "article",
    { class: "post", "data-post-id": postId, "aria-label": `Post by ${nameOf(author)}`, onclick },
    repostedBy &&
      h(
        "a",
        { class: "context route", href: linkTo(repostedBy) },
        icon("repost"),
        h("bdi", {}, nameOf(repostedBy)),
        "reposted",
      ),
    h("a", { href: linkTo(author), tabindex: -1, "aria-hidden": true }, avatar(author)),
    h(
      "div",
      { class: "body" },
      byline(post),
      content(post),
      h(
        "footer",
        {},
        reactions(context, post),
        page && iconButton("why", "Why am I seeing this?", () => explain(post, page)),
        iconButton("more", "More", () => openMenu(context, post, Boolean(page))),
      ),
    ),
  );

  const unobserve = tracking?.observe(card, shown);
  signal.addEventListener("abort", () => unobserve?.());
  /** @param {any} event */
  const onHide = ({ detail: hides }) => hides(post, Boolean(page)) && card.remove();
  changes.addEventListener("hide", onHide, { signal });
  return card;
}

/**
 * The buttons that have counts. They answer at once, and go back if the server refuses.
 * @param {Context} context
 * @param {Post} post
 */
function reactions(context, post) {
  const { api, changes, signal } = context;
  const { postId, counts, viewer } = post;
  const announce = () => changes.dispatchEvent(new CustomEvent(postId, { detail: { counts, viewer } }));

  /** @type {(mark: "liked" | "reposted", count: "likes" | "reposts", on: Function, off: Function) => Promise<void>} */
  async function toggle(mark, count, on, off) {
    const flip = () => {
      viewer[mark] = !viewer[mark];
      counts[count] += viewer[mark] ? 1 : -1;
      announce();
    };
    flip();
    await (viewer[mark] ? on : off)(postId).catch((error) => {
      flip();
      throw error;
    });
  }

  function reply() {
    const onPosted = () => {
      dialog.close();
      counts.replies++;
      announce();
      changes.dispatchEvent(new Event("reply"));
      notify("Your reply is posted.", h("a", { href: linkToPost(postId) }, "View"));
    };
    const dialog = openDialog("Reply", reminder(post), composer(context, { replyTo: postId, onPosted }));
    dialog.querySelector("textarea")?.focus();
  }

  const make = (name, label, work, disabled = false) => {
    const count = h("span");
    return { name, label, count, element: button([icon(name), count], work, { class: `plain ${name}`, disabled }) };
  };
  const closed = post.audience !== "public" && !viewer.reposted;
  const buttons = {
    replies: make("reply", "Reply", reply),
    reposts: make("repost", "Repost", () => toggle("reposted", "reposts", api.repost, api.undoRepost), closed),
    likes: make("like", "Like", () => toggle("liked", "likes", api.like, api.unlike)),
  };

  function show() {
    for (const [key, { label, count, element }] of Object.entries(buttons)) {
      fill(count, counts[key] > 0 && compact(counts[key]));
      element.ariaLabel = `${label} (${counts[key]})`;
    }
    buttons.reposts.element.ariaPressed = String(viewer.reposted);
    buttons.likes.element.ariaPressed = String(viewer.liked);
  }

  /** @param {any} event */
  const onChange = ({ detail }) => {
    Object.assign(counts, detail.counts);
    Object.assign(viewer, detail.viewer);
    show();
  };
  changes.addEventListener(postId, onChange, { signal });
  show();
  return Object.values(buttons).map(({ element }) => element);
}
