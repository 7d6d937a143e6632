"""Models' and experiments' results as text."""

from typing import Any

from .printing import print_table

_MEASURES = {"auc": "AUC", "gauc": "GAUC", "ndcg": "NDCG", "logLoss": "LOG LOSS", "calibration": "CALIBRATION"}


def print_results(report: dict[str, Any]) -> None:
    rows = [
        (action, model, *(_number(measures.get(name), ".4f") for name in _MEASURES))
        for action, models in report.get("actions", {}).items()
        for model, measures in models.items()
        if measures
    ]
    if rows:
        print_table(("ACTION", "MODEL", *_MEASURES.values()), rows)
    for action, reason in report.get("skipped", {}).items():
        print(f"Skipped {action}: {reason}")
    if shadow := report.get("shadow"):
        agreement = _number(shadow["agreement"], ".2f")
        print(f"As a shadow it scored {shadow['pages']} pages. Correlation with the served scores: {agreement}.")


def print_experiment(report: dict[str, Any]) -> None:
    viewers = report["viewers"]
    print(
        f"{report['name']}: {report['treatment']} ({viewers['treatment']} viewers) "
        f"against {report['control']} ({viewers['control']} viewers). {report['reason'] or ''}".rstrip()
    )
    rows = [
        (
            name,
            _number(each["control"]),
            _number(each["treatment"]),
            " to ".join(_number(end, "+.3g") for end in each["interval"] or ()),
            each["verdict"],
        )
        for name, each in (report["metrics"] | report["guardrails"]).items()
    ]
    print_table(("METRIC", "CONTROL", "TREATMENT", "DIFFERENCE (95%)", "VERDICT"), rows)
    if report["sampleRatio"]["suspicious"]:
        print(f"The split is far from the {report['percent']:g}% that was asked for, so do not trust this report.")


def _number(value: float | None, style: str = ".4g") -> str:
    return "-" if value is None else format(value, style)
