"""The commands that put a file through a model. The work is imported inside each."""

from pathlib import Path
from typing import Annotated

import typer

from outfold.cli import options as given
from outfold.cli.reading_options import with_reading_options
from outfold.columns.formats import Options

DRIFTED = 3  # an exit code, as 1 and 2 mean that the command itself failed
_Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: as in training.")]


def _levels(text: str | None) -> list[float]:
    try:
        return list(dict.fromkeys(map(float, given.listed(text))))
    except ValueError:
        raise ValueError(f"--quantiles takes shares with commas between, not {text!r}.") from None


@with_reading_options
def predict(
    options: Options,
    model: given.Model,
    file: given.Table,
    out: given.Predictions = None,
    keep: given.Keep = None,
    columns: given.Columns = None,
    coverage: given.Coverage = None,
    quantiles: Annotated[
        str | None, typer.Option(metavar="LEVELS", help="Add these quantiles, such as 0.1,0.5,0.9.")
    ] = None,
    threshold: given.Threshold = None,
    reasons: given.Reasons = None,
    toward: given.Toward = None,
    exact: given.Exact = False,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
) -> None:
    """Write a prediction, and any class probabilities, for each row of a file."""
    from outfold.cli.predicting import PredictJob, predict_file

    if toward is not None and reasons is None:
        raise ValueError("--toward needs --reasons N.")
    job = PredictJob(
        model,
        file,
        out,
        keep or [],
        given.listed(columns),
        exact,
        options,
        trust or [],
        text_encoder,
    )
    job.levels = _levels(quantiles)
    job.coverage, job.threshold, job.reasons, job.toward = coverage, threshold, reasons, toward
    predict_file(job)


@with_reading_options
def explain(
    options: Options,
    model: given.Model,
    file: given.Table,
    out: given.Predictions = None,
    keep: given.Keep = None,
    toward: given.Toward = None,
    background: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Rows to compare with. Default: made-up ones."),
    ] = None,
    exact: given.Exact = False,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
) -> None:
    """Write each row's prediction as a base value plus a contribution for each column."""
    from outfold.cli.predicting import PredictJob, predict_file

    job = PredictJob(model, file, out, keep or [], [], exact, options, trust or [], text_encoder)
    job.has_contributions, job.toward, job.background = True, toward, background
    predict_file(job)


@with_reading_options
def evaluate(
    options: Options,
    model: given.Model,
    file: given.Table,
    target: _Target = None,
    by: given.By = None,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
    as_json: given.Json = False,
) -> None:
    """Score a model on a file that has the true values."""
    from outfold.cli.checking import evaluate_file
    from outfold.estimators.loading import load

    loaded = load(model, trusted=trust or [], text_encoder=text_encoder)
    evaluate_file(loaded, file, target, by, options, as_json)


@with_reading_options
def drift(
    options: Options,
    model: given.Model,
    file: given.Table,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
    as_json: given.Json = False,
) -> None:
    """Say which columns of a file have drifted from training. If any has, the exit code is 3."""
    from outfold.cli.checking import print_drift
    from outfold.cli.inputs import read_rows
    from outfold.estimators.loading import load
    from outfold.several_targets import stacks_of

    loaded = load(model, trusted=trust or [], text_encoder=text_encoder)
    rows = read_rows(next(iter(stacks_of(loaded).values())).predictor_, file, options)
    if print_drift(loaded.drift(rows), as_json):
        raise typer.Exit(DRIFTED)


@with_reading_options
def report(
    options: Options,
    model: given.Model,
    out: Annotated[
        Path | None, typer.Option(help="Default: MODEL's name with .html, here.")
    ] = None,
    test: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Labelled rows, to add their scores and drift."),
    ] = None,
    target: _Target = None,
    by: given.By = None,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
) -> None:
    """Write one offline HTML page on how good a model is, and why."""
    from outfold.cli.checking import report_on_file
    from outfold.cli.paths import check_output
    from outfold.cli.terminal import say
    from outfold.estimators.loading import load

    if by is not None and test is None:
        raise ValueError("--by needs --test FILE.")
    out = out or Path(f"{model.stem}.html")
    check_output(out, model, *filter(None, [test]))
    loaded = load(model, trusted=trust or [], text_encoder=text_encoder)
    if test is None:
        loaded.report(out)
    else:
        report_on_file(loaded, test, target, by, options).save(out)
    say(f"Wrote the report to {out}.")
