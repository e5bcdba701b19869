"""Commands and their options. The work is imported inside each, so that `--help` is quick."""

import enum
import sys
import warnings
from pathlib import Path
from typing import Annotated

import typer

from outfold import __version__

app = typer.Typer(
    help="Stacking on tables. Start with: outfold demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Table = Annotated[Path, typer.Argument(metavar="FILE", help="A CSV, TSV or Parquet file.")]
Seconds = Annotated[float, typer.Option("--time", help="Seconds for the search.")]
Separator = Annotated[str | None, typer.Option(help="Between cells. Detected by default.")]
Encoding = Annotated[str | None, typer.Option(help="Of a text file. Detected by default.")]


class Task(enum.StrEnum):
    classification = "classification"
    regression = "regression"


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"outfold {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: outfold fit bank.csv --target y --time 10 --out bank.outfold")
def fit(
    file: Table,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    seconds: Seconds = 60,
    out: Annotated[
        Path | None, typer.Option(help="Default: FILE's name with .outfold, here.")
    ] = None,
    task: Annotated[Task | None, typer.Option(help="Inferred from the target by default.")] = None,
    metric: Annotated[str | None, typer.Option(help="Default: log_loss or rmse.")] = None,
    jobs: Annotated[int, typer.Option(help="Cores to use; -1 means all.")] = -1,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="For folds and learners.")] = 0,
    separator: Separator = None,
    encoding: Encoding = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Search for a stack that predicts one column, and save it."""
    from outfold.cli.fitting import fit_file

    settings = {"time_budget": seconds, "metric": metric, "n_jobs": jobs, "random_state": seed}
    reading = {"separator": separator, "encoding": encoding}
    fit_file(file, target, out or Path(f"{file.stem}.outfold"), task, settings, reading, as_json)


@app.command(epilog="Example: outfold predict bank.outfold new.csv --out predictions.csv")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from outfold fit.")],
    file: Table,
    out: Annotated[Path | None, typer.Option(help="A CSV file. Default: standard output.")] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Do not escape labels that look like formulas.")
    ] = False,
    separator: Separator = None,
    encoding: Encoding = None,
) -> None:
    """Write a prediction, and any class probabilities, for each row of a file."""
    from outfold.cli.predicting import predict_file

    predict_file(model, file, out, exact, {"separator": separator, "encoding": encoding})


@app.command(epilog="Example: outfold demo --time 10")
def demo(seconds: Seconds = 5) -> None:
    """Fit, save, load and test a stack on scikit-learn's breast cancer table."""
    from outfold.cli.demo import run_demo

    run_demo(seconds)


def main() -> None:
    from outfold.cli.terminal import say

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            app(prog_name="outfold")
        except OSError as error:
            say(
                f"Error: {error.filename}: {error.strerror}"
                if error.filename
                else f"Error: {error}"
            )
            sys.exit(1)
        except ValueError as error:
            say(f"Error: {error}")
            sys.exit(1)
