import { bars, table } from "../ui/charts.js";
import { segments } from "../ui/controls.js";
import { fill, h } from "../ui/dom.js";
import { decimal, moment, percent, whole, words } from "../ui/format.js";

const MEASURES = { auc: "AUC", gauc: "GAUC", ndcg: "nDCG", logLoss: "Log loss", calibration: "Calibration" };
const FEATURES_SHOWN = 8;

/** How a model did on held-out rows, and when it was released. */
export function modelReport({ report, promotions, actions, features }) {
  const releases = promotions.map((each) => [
    moment(each.at),
    percent(each.percent / 100),
    moment(each.undoneAt),
    each.reason,
  ]);
  return [
    h("p", { class: "muted" }, `It predicts ${actions.join(", ")} from ${features.length} features.`),
    report ? results(report) : h("p", {}, "It was not trained here, so it has no training report."),
    releases.length > 0 && table(["Promoted", "To", "Undone", "Why"], releases),
  ];
}

function results(report) {
  const body = h("div", { class: "stack" });
  const show = (action) => fill(body, ofAction(report, action));
  const actions = Object.keys(report.actions);
  const choices = Object.fromEntries(actions.map((action) => [action, words(action)]));
  const spans = Object.entries(report.data).map(([part, span]) => [
    words(part),
    whole(span.rows),
    moment(span.from),
    moment(span.to),
  ]);
  show(actions[0]);
  return [segments("Action", choices, actions[0], show), body, table(["Data", "Rows", "From", "To"], spans)];
}

function ofAction({ actions, skipped, importance, reliability }, action) {
  if (skipped[action]) return h("p", {}, `Not trained: ${skipped[action]}.`);
  const rivals = Object.entries(actions[action]).map(([name, found]) => [
    name,
    ...Object.keys(MEASURES).map((key) => decimal(found[key])),
  ]);
  const shares = Object.entries(importance[action]).slice(0, FEATURES_SHOWN);
  const observed = reliability[action].map((tenth) => [percent(tenth.predicted), tenth.observed]);
  const part = (title, rows) => h("div", { class: "stack" }, h("h3", {}, title), bars(rows, percent));
  return [
    table(["On held-out rows", ...Object.values(MEASURES)], rivals),
    h(
      "div",
      { class: "grid" },
      part("Features that matter most", shares),
      part("Predicted rate, and observed", observed),
    ),
  ];
}
