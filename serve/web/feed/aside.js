/** @import {Context} from "../session.js" */
import { columns, panel } from "../ui/charts.js";
import { loader } from "../ui/controls.js";
import { h } from "../ui/dom.js";
import { periods, points } from "../ui/series.js";

/**
 * Beside the feed, where there is room.
 * @param {Context} context
 */
export function aside({ api, me, demoKey, signal }) {
  async function load() {
    const range = periods(14);
    const { series } = await api.accountFigures(me.id, range.query);
    const chart = columns("Your reach", points(series, "reach", range));
    chart.append(h("a", { href: "#/creator" }, "All your figures"));
    return chart;
  }

  const about = "Everyone here is simulated. They post, read and react as you watch, and a model learns from them.";
  return h(
    "aside",
    { class: "stack" },
    loader(load, { signal, everyMs: 10_000 }).element,
    demoKey &&
      panel(
        "This is a demo",
        h("p", { class: "muted" }, about),
        h("a", { href: "#/console/experiments" }, "Follow its experiment"),
      ),
  );
}
