/** @import {Context} from "../session.js" */
/** @import {AccountDetails} from "../sdk.js" */
import { badge } from "../ui/charts.js";
import { ask, button, loader } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { whole } from "../ui/format.js";
import { nameOf, nameplate } from "../ui/people.js";
import { endlessList } from "./list.js";
import { postCard } from "./post.js";
import { backBar } from "./thread.js";

/** @param {Context} context */
export function profilePage(context, accountId = "") {
  const { api, signal } = context;
  const profile = loader(async () => {
    const account = await api.getAccount(accountId);
    const { viewer, bio } = account;
    const count = (number, noun) => h("span", { class: "muted" }, h("strong", {}, whole(number)), ` ${noun}`);
    const head = h(
      "section",
      { class: "profile stack" },
      h("div", { class: "person" }, nameplate(account)),
      bio && h("p", { class: "text", dir: "auto" }, bio),
      h(
        "div",
        { class: "row" },
        count(account.followerCount, account.followerCount === 1 ? "follower" : "followers"),
        count(account.followingCount, "following"),
        account.private && badge("Private"),
        viewer?.followedBy && badge("Follows you"),
      ),
      viewer &&
        h(
          "div",
          { class: "row" },
          ties(context, account, () => profile.reload()),
        ),
    );
    const posts = endlessList(api.postsBy(accountId, { reposts: true }), {
      key: (post) => post.postId,
      render: (post) => postCard(context, post),
      empty: account.private && viewer && !viewer.following ? "Only followers see these posts." : "No posts to show.",
      signal,
    });
    return h("div", {}, head, posts);
  });
  return h("div", { class: "column" }, backBar("Profile"), profile.element);
}

/**
 * @param {Context} context
 * @param {AccountDetails} account
 * @param {() => Promise<void>} reload
 */
function ties({ api, refreshFeed }, account, reload) {
  const { following, requested, muting, blocking } = account.viewer ?? {};
  const change = (work) => async () => {
    await work(account.id);
    refreshFeed();
    await reload();
  };
  if (blocking) return button("Unblock", change(api.unblock));
  const warning = h("p", {}, "Neither of you will see the other's posts, and follows end both ways.");
  return [
    following || requested
      ? button(following ? "Unfollow" : "Withdraw request", change(api.unfollow))
      : button("Follow", change(api.follow), { class: "primary" }),
    muting ? button("Unmute", change(api.unmute)) : button("Mute", change(api.mute)),
    button("Block", () => ask(`Block ${nameOf(account)}?`, "Block", change(api.block), warning)),
  ];
}
