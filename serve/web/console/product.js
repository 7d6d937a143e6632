/** @import {Context} from "../session.js" */
import { columns, panel, table, tiles } from "../ui/charts.js";
import { button, loader } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { DAY, decimal, duration, utcDay, whole } from "../ui/format.js";

const DAYS = 30;

const timeEach = (day) => (day.dau ? day.timeInFeedMs / day.dau : null);

/** @param {Context} context */
export function product({ admin }) {
  const body = loader(async () => {
    const from = new Date(Date.now() - (DAYS - 1) * DAY).toISOString().slice(0, 10);
    const read = async (by) => (await admin("GET", `metrics/product?from=${from}${by}`)).items;
    const [days, platforms, countries] = await Promise.all(["", "&by=platform", "&by=country"].map(read));
    const day = days.findLast(({ final }) => final) ?? days.at(-1);
    const note = "The daily batch computes these. Striped days were still open when it last ran.";
    const runBatch = () => admin("POST", "batch").then(body.reload);
    return [
      h("div", { class: "row apart" }, h("p", { class: "muted" }, note), button("Run the batch now", runBatch)),
      day
        ? [
            summary(day),
            charts(days),
            h("div", { class: "grid" }, groups("platform", platforms, day), groups("country", countries, day)),
          ]
        : h("p", { class: "empty" }, "The batch has covered no day yet."),
    ];
  });
  return body.element;
}

function summary(day) {
  const date = `On ${utcDay(day.date)}`;
  return tiles([
    ["Active viewers", whole(day.dau), date],
    ["Sessions", whole(day.sessions), date],
    ["Time in the feed", duration(timeEach(day)), `${date}, for each viewer`],
    ["Views", whole(day.views), date],
  ]);
}

function charts(days) {
  const points = (measure) =>
    days.map((day) => ({ label: utcDay(day.date), value: measure(day), preliminary: !day.final }));
  const minutes = (day) => (timeEach(day) ?? 0) / 60_000;
  return h(
    "div",
    { class: "grid" },
    columns(
      "Active viewers",
      points((day) => day.dau),
    ),
    columns(
      "Sessions",
      points((day) => day.sessions),
      { tone: "teal" },
    ),
    columns("Minutes a viewer", points(minutes), { format: decimal, tone: "rose" }),
  );
}

function groups(dimension, rows, { date }) {
  const cells = rows
    .filter((row) => row.date === date)
    .sort((a, b) => b.dau - a.dau)
    .map((row) => [row[dimension], whole(row.dau), whole(row.sessions), whole(row.views)]);
  return panel(`By ${dimension}, on ${utcDay(date)}`, table(["", "Viewers", "Sessions", "Views"], cells));
}
