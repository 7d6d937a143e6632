/** @import {Context} from "../session.js" */
import { panel, table, tiles } from "../ui/charts.js";
import { loader } from "../ui/controls.js";
import { DAY, duration, percent, utcDay, whole } from "../ui/format.js";

const RATES = ["Events", "Repeats", "Unviewable", "Late", "Bots"];

const rates = (row) => [
  whole(row.events),
  ...[row.duplicateRate, row.unviewableRate, row.lateRate, row.botRate].map(percent),
];

/** The stream goes on counting a day that the batch took while it was open, so their difference means nothing. */
const isSettled = ({ date, batchedAt }) => Date.parse(batchedAt) >= Date.parse(date) + DAY;

/** @param {Context} context */
export function quality({ admin, signal }) {
  async function load() {
    const { days, clients, countries, latestEventAt, waiting, remembered, microBatchMs } = await admin(
      "GET",
      "metrics/quality",
    );
    const latest = days.at(-1)?.date;
    const ofLatest = (rows, label) =>
      rows.filter(({ date }) => date === latest).map((row) => [label(row), ...rates(row)]);
    const release = ({ platform, version }) => [platform, version].filter(Boolean).join(" ") || "Not said";
    const byDay = days
      .toReversed()
      .map((day) => [
        utcDay(day.date),
        ...rates(day),
        whole(day.streamViews),
        whole(day.batchViews),
        percent(isSettled(day) ? day.batchDifference : null),
      ]);
    return [
      tiles([
        ["Latest event", duration(latestEventAt && Math.max(0, Date.now() - Date.parse(latestEventAt))), "Ago"],
        ["Waiting", whole(waiting), "Events not yet counted"],
        ["Commit", duration(microBatchMs), "The stream's latest"],
        ["Remembered", whole(remembered), "Keys, to spot repeats"],
      ]),
      panel("By day", table(["Day", ...RATES, "Stream's views", "Batch's views", "Difference"], byDay)),
      latest && [
        panel(`By client, on ${utcDay(latest)}`, table(["Release", ...RATES], ofLatest(clients, release))),
        panel(
          `By country, on ${utcDay(latest)}`,
          table(
            ["Country", ...RATES],
            ofLatest(countries, (row) => row.country ?? "Not said"),
          ),
        ),
      ],
    ];
  }

  return loader(load, { signal, everyMs: 10_000 }).element;
}
