/** @import {Context} from "./session.js" */
/** @import {Figures} from "./sdk.js" */
import { reminder } from "./feed/content.js";
import { badge, bars, columns, panel, table, tiles } from "./ui/charts.js";
import { loader, segments } from "./ui/controls.js";
import { h } from "./ui/dom.js";
import { age, percent, whole } from "./ui/format.js";
import { periods, points } from "./ui/series.js";

const RANGES = { 2: "48 hours", 14: "2 weeks", 30: "30 days", 90: "90 days" };
const ACTIONS = { like: "Likes", share: "Reposts", comment: "Replies", click: "Clicks" };
const PLATFORMS = { ios: "iOS", android: "Android", web: "Web" };

const countries = new Intl.DisplayNames(undefined, { type: "region" });

/**
 * The figures of the account, or of one of its posts.
 * @param {Context} context
 * @param {string} [postId]
 */
export function creatorPage({ api, me, signal }, postId) {
  let days = 14;

  async function load() {
    const range = periods(days);
    const { from } = range.query;
    const read = (query) => (postId ? api.postFigures(postId, query) : api.accountFigures(me.id, query));
    const [figures, byPlatform, post, top] = await Promise.all([
      read({ ...range.query, by: "country" }),
      read({ from, by: "platform" }),
      postId ? api.getPost(postId) : null,
      postId ? null : api.topPosts(me.id, { from }),
    ]);
    return [
      post && reminder(post, { class: "card" }),
      totals(figures),
      charts(figures, range),
      h(
        "div",
        { class: "grid" },
        panel("By action", bars(Object.entries(figures.totals.byAction).map(([name, n]) => [ACTIONS[name], n]))),
        breakdown("Impressions by country", figures, (code) => (/^[A-Z]{2}$/.test(code) ? countries.of(code) : null)),
        breakdown("Impressions by platform", byPlatform, (name) =>
          Object.hasOwn(PLATFORMS, name) ? PLATFORMS[name] : null,
        ),
      ),
      top && topPosts(top),
    ];
  }

  const body = loader(load, { signal, everyMs: 10_000 });
  const choose = (chosen) => {
    days = Number(chosen);
    body.reload();
  };
  const bar = h(
    "header",
    { class: "bar" },
    h("h1", {}, postId ? "Post figures" : "Creator"),
    segments("Range", RANGES, "14", choose),
  );
  return h("div", { class: "wide" }, bar, body.element);
}

/** @param {Figures} figures */
function totals({ totals, exact, preliminary }) {
  return [
    tiles([
      ["Reach", whole(totals.reach), exact ? "Distinct viewers" : "Distinct viewers, estimated"],
      ["Impressions", whole(totals.impressions), "Once a viewer, post and day"],
      ["Engagements", whole(totals.engagements), "Likes, reposts, replies, clicks"],
      ["Engagement rate", percent(totals.engagementRate), "Engagements over reach"],
    ]),
    preliminary &&
      h(
        "p",
        { class: "muted" },
        badge("Preliminary", "warn"),
        " The striped columns touch the last 48 hours. Late events and the removal of bots can still change them. Days are UTC.",
      ),
  ];
}

/** @type {(figures: Figures, range: ReturnType<typeof periods>) => HTMLElement} */
function charts({ series }, range) {
  return h(
    "div",
    { class: "grid" },
    columns("Reach", points(series, "reach", range)),
    columns("Impressions", points(series, "impressions", range), { tone: "teal" }),
    columns("Engagements", points(series, "engagements", range), { tone: "rose" }),
  );
}

/** @type {(title: string, figures: Figures, nameOf: (value: string) => string | null | undefined) => HTMLElement} */
function breakdown(title, { breakdown }, nameOf) {
  const label = (value) => nameOf(value) ?? value.charAt(0).toUpperCase() + value.slice(1);
  const note = "Only closed days count, and only groups of 100 viewers or more are named.";
  const groups = breakdown.length > 0 && bars(breakdown.map((group) => [label(group.value), group.impressions]));
  return panel(title, groups, h("p", { class: groups ? "muted small" : "empty" }, note));
}

function topPosts(top) {
  const row = ({ post, totals }) => [
    h("a", { class: "excerpt", dir: "auto", href: `#/creator/${post.postId}` }, post.text || "A post without text"),
    age(post.createdAt),
    ...[totals.impressions, totals.reach, totals.engagements].map(whole),
    percent(totals.engagementRate),
  ];
  const headings = ["Post", "Posted", "Impressions", "Reach", "Engagements", "Rate"];
  return panel("Top posts", table(headings, top.map(row), "Nobody has seen your posts in this range."));
}
