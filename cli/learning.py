"""`rayfeed train`, `rayfeed export` and `rayfeed experiments`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from .options import DEFAULT_DATA, Data, HoldoutFrom, Json, Name, Token, Url, open_workbench
from .printing import print_json, print_table, working
from .reports import print_experiment, print_results

export = Typer(help="Take data out.", no_args_is_help=True)
experiments = Typer(help="Compare two models on real viewers.", no_args_is_help=True)


def train(
    kind: Literal["lightgbm", "torch"] = "lightgbm",
    name: Annotated[str | None, Option(help="Default: the kind and the time.")] = None,
    holdout_from: HoldoutFrom = None,
    predictions: Annotated[Path | None, Option(help="Write the held-out predictions to this Parquet file.")] = None,
    workers: Annotated[int | None, Option(help="Ray Train workers.")] = None,
    data: Data = DEFAULT_DATA,
    url: Url = None,
    token: Token = None,
    json: Json = False,
) -> None:
    """Train, evaluate and register a model. It is not promoted."""
    bench = open_workbench(data, url, token)
    with working("Training"):
        trained = bench.train(predictions, kind=kind, name=name, holdoutFrom=holdout_from, workers=workers)
    if json:
        print_json({"name": trained["name"], "report": trained["report"]})
    else:
        print_results(trained["report"])
        print(f"\nTrained {trained['name']}. `rayfeed models promote {trained['name']}` makes it live.")


@export.command()
def training(
    file: Annotated[Path, Argument(help="The Parquet file to write.")],
    holdout_from: HoldoutFrom = None,
    data: Data = DEFAULT_DATA,
    url: Url = None,
    token: Token = None,
    json: Json = False,
) -> None:
    """The labelled table, with every feature, for training elsewhere."""
    with working("Exporting"):
        rows = open_workbench(data, url, token).export(file, holdout_from)["rows"]
    print_json({"rows": rows}) if json else print(f"Wrote {rows} rows to {file}.")


@experiments.command()
def start(
    name: Name,
    control: Annotated[str, Option(help="A model's name.")],
    treatment: Annotated[str, Option(help="A model's name.")],
    percent: Annotated[float, Option(help="Of viewers who get the treatment. The rest get the control.")] = 50,
    data: Data = DEFAULT_DATA,
    url: Url = None,
    token: Token = None,
) -> None:
    """Split all viewers between two models."""
    open_workbench(data, url, token).start_experiment(name, control, treatment, percent)
    print(f"{name} is running: {treatment} has {percent:g}% of viewers, and {control} the rest.")


@experiments.command("list")
def list_experiments(data: Data = DEFAULT_DATA, url: Url = None, token: Token = None, json: Json = False) -> None:
    """List the experiments."""
    found = open_workbench(data, url, token).experiments()
    columns = ("name", "control", "treatment", "percent", "startedAt", "stoppedAt")
    rows = [[each[column] for column in columns] for each in found]
    print_json(found) if json else print_table(("NAME", "CONTROL", "TREATMENT", "PERCENT", "STARTED", "STOPPED"), rows)


@experiments.command()
def report(name: Name, data: Data = DEFAULT_DATA, url: Url = None, token: Token = None, json: Json = False) -> None:
    """Show how the two models compare so far."""
    with working("Counting"):
        found = open_workbench(data, url, token).experiment(name)
    print_json(found) if json else print_experiment(found)


@experiments.command()
def stop(name: Name, data: Data = DEFAULT_DATA, url: Url = None, token: Token = None, json: Json = False) -> None:
    """Return viewers to the live model, and keep the final report."""
    with working("Counting"):
        found = open_workbench(data, url, token).stop_experiment(name)
    print_json(found) if json else print_experiment(found)
