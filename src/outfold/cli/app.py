"""Commands and their options. The work is imported inside each, so that `--help` is quick."""

import csv
import gc
import io
import json
import signal
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from outfold import __version__
from outfold.cli import options as given
from outfold.cli import shipping, store_commands
from outfold.columns.formats import Options

_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Stacking on tables. Start with: outfold demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(store_commands.app, name="store")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"outfold {__version__}")
        raise typer.Exit


def _listed(names: str | None) -> list[str]:
    return next(csv.reader([names]), []) if names else []


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: outfold fit bank.csv --target y --time 10 --out bank.outfold")
def fit(
    file: given.Table,
    target: given.Target,
    seconds: given.Seconds = None,
    out: Annotated[
        Path | None, typer.Option(help="Default: FILE's name with .outfold, here.")
    ] = None,
    task: given.Task = None,
    metric: given.Metric = None,
    include: given.Include = None,
    exclude: given.Exclude = None,
    max_models: given.MaxModels = None,
    max_seconds_per_model: given.ModelSeconds = None,
    max_megabytes_per_model: given.ModelMegabytes = None,
    combiner: given.Combiner = None,
    max_members: given.MaxMembers = None,
    extract: given.Extract = None,
    recipe: given.Recipe = None,
    folds: given.Folds = None,
    shuffle: given.Shuffle = False,
    fold_column: given.FoldColumn = None,
    weight_column: given.WeightColumn = None,
    group_column: given.GroupColumn = None,
    time_column: given.TimeColumn = None,
    validation: given.Validation = None,
    test: given.Test = None,
    increasing: given.Increasing = None,
    decreasing: given.Decreasing = None,
    max_latency_ms: given.Latency = None,
    keep_rows: given.KeepRows = None,
    store: given.Store = None,
    scheduler: given.Scheduler = None,
    export: given.Export = None,
    export_format: given.ExportFormat = given.FormatName.parquet,
    export_test: given.ExportTest = None,
    id_column: given.Id = None,
    jobs: given.Jobs = -1,
    seed: given.Seed = 0,
    number: given.Number = None,
    category: given.Category = None,
    datetime: given.Datetime = None,
    text: given.Text = None,
    ignore: given.Ignore = None,
    text_encoder: given.TextEncoder = None,
    separator: given.Separator = None,
    encoding: given.Encoding = None,
    quote: given.Quote = '"',
    sheet: given.Sheet = None,
    header: given.Header = None,
    decimal: given.Decimal = None,
    day_first: given.DayFirst = None,
    missing: given.Missing = None,
    keep_case: given.KeepCase = False,
    as_json: given.Json = False,
) -> None:
    """Search for a stack that predicts one column, and save it."""
    from outfold.cli import settings as read
    from outfold.cli.fitting import Export, FitJob, fit_file

    if export is None and export_test is not None:
        raise ValueError("--export-test needs --export FOLDER.")
    settings = {
        "time_budget": read.budget(seconds, max_models),
        "metric": metric,
        "cv": folds or ("shuffle" if shuffle else "auto"),
        "max_models": max_models,
        "include": read.names(include),
        "exclude": read.names(exclude),
        "final_estimator": read.combiner(combiner, max_members),
        "max_seconds_per_model": max_seconds_per_model,
        "max_megabytes_per_model": max_megabytes_per_model,
        "fold_column": fold_column,
        "weight_column": weight_column,
        "group_column": group_column,
        "time_column": time_column,
        "monotone": read.monotone(increasing or [], decreasing or []),
        "text_encoder": text_encoder,
        "from_recipe": recipe,
        "max_latency_ms": max_latency_ms,
        "keep_rows": keep_rows,
        "store": store,
        "client": scheduler,
        "n_jobs": jobs,
        "random_state": seed,
    }
    kinds = read.kinds(
        number=number,
        category=category,
        datetime=datetime,
        text=text,
        ignored=[*(ignore or []), *filter(None, [id_column])],
    )
    options = Options(
        separator,
        encoding,
        quote,
        sheet,
        header,
        decimal,
        day_first,
        missing or (),
        keep_case,
        kinds,
    )
    name = (
        "model"
        if str(file) == "-"
        else Path(file.name.removesuffix(".gz").removesuffix(".zip")).stem
    )
    out = out or Path(f"{name}.outfold")
    wanted = None if export is None else Export(export, export_format, id_column, export_test)
    fit_file(
        FitJob(
            file, target, out, settings, task, options, validation, test, extract, as_json, wanted
        )
    )


@app.command(epilog="Example: outfold predict price.outfold test.csv --columns Id,Price=prediction")
def predict(
    model: given.Model,
    file: given.Table,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .parquet file. Default: standard output.")
    ] = None,
    keep: given.Keep = None,
    columns: given.Columns = None,
    coverage: given.Coverage = None,
    exact: given.Exact = False,
    separator: given.Separator = None,
    encoding: given.Encoding = None,
    quote: given.Quote = '"',
    sheet: given.Sheet = None,
    header: given.Header = None,
    decimal: given.Decimal = None,
    day_first: given.DayFirst = None,
    missing: given.Missing = None,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
) -> None:
    """Write a prediction, and any class probabilities, for each row of a file."""
    from outfold.cli.predicting import PredictJob, predict_file

    options = Options(separator, encoding, quote, sheet, header, decimal, day_first, missing or ())
    wanted = _listed(columns)
    predict_file(
        PredictJob(
            model,
            file,
            out,
            keep or [],
            wanted,
            coverage,
            exact,
            options,
            trust or [],
            text_encoder,
        )
    )


@app.command(epilog="Example: outfold evaluate bank.outfold test.csv")
def evaluate(
    model: given.Model,
    file: given.Table,
    target: Annotated[str | None, typer.Option(help="Default: as in training.")] = None,
    separator: given.Separator = None,
    encoding: given.Encoding = None,
    quote: given.Quote = '"',
    sheet: given.Sheet = None,
    header: given.Header = None,
    decimal: given.Decimal = None,
    day_first: given.DayFirst = None,
    missing: given.Missing = None,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
    as_json: given.Json = False,
) -> None:
    """Score a model on a file that has the true values."""
    from outfold.cli.showing import evaluate_file
    from outfold.estimators.loading import load

    options = Options(separator, encoding, quote, sheet, header, decimal, day_first, missing or ())
    loaded = load(model, trusted=trust or [], text_encoder=text_encoder)
    evaluate_file(loaded, file, target, options, as_json)


@app.command(epilog="Example: outfold show bank.outfold")
def show(model: given.Model, trust: given.Trust = None, as_json: given.Json = False) -> None:
    """Describe a model: its columns, members and expected score."""
    from outfold.cli.showing import show_model
    from outfold.persistence.loading import read_model

    show_model(read_model(model, trust or [], None), as_json)


@app.command(epilog="Example: outfold report bank.outfold --out bank.html")
def report(
    model: given.Model,
    out: Annotated[
        Path | None, typer.Option(help="Default: MODEL's name with .html, here.")
    ] = None,
    trust: given.Trust = None,
) -> None:
    """Write one offline HTML page on how good a model is, and why."""
    from outfold.cli.paths import check_output
    from outfold.cli.terminal import say
    from outfold.estimators.loading import load

    out = out or Path(f"{model.stem}.html")
    check_output(out, model)
    load(model, trusted=trust or []).report(out)
    say(f"Wrote the report to {out}.")


@app.command(epilog="Example: outfold recipe bank.outfold --out recipe.json")
def recipe(
    model: given.Model,
    out: Annotated[Path | None, typer.Option(help="A JSON file. Default: standard output.")] = None,
    trust: given.Trust = None,
) -> None:
    """Write a model's members, settings and weights, which fit --recipe trains again."""
    from outfold.cli.paths import check_output
    from outfold.cli.showing import automatic
    from outfold.estimators.loading import load

    if out is not None:
        check_output(out, model)
    content = automatic(load(model, trusted=trust or []), "recipe").recipe(out)
    if out is None:
        print(json.dumps(content, indent=1))


@app.command(epilog="Example: outfold blend *.oof.csv --truth train.csv --target y --out blend.csv")
def blend(
    files: Annotated[list[Path], typer.Argument(metavar="FILES", help="Out-of-fold predictions.")],
    truth: Annotated[Path, typer.Option(metavar="FILE", help="The ids and the true values.")],
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="Of --truth.")] = None,
    id_column: given.Id = None,
    test: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE", help="One for each file. Default: 'test' for 'oof' in its name."
        ),
    ] = None,
    out: Annotated[Path | None, typer.Option(help="For the blended test predictions.")] = None,
    columns: given.Columns = None,
    task: given.Task = None,
    metric: given.Metric = None,
    max_members: given.MaxMembers = None,
    weight_column: given.WeightColumn = None,
    group_column: given.GroupColumn = None,
    time_column: given.TimeColumn = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Blend it, though it looks in-fold or has other folds."),
    ] = None,
    exact: given.Exact = False,
    as_json: given.Json = False,
) -> None:
    """Blend predictions that were made anywhere, aligned by id."""
    from outfold.cli.blending import BlendJob, blend_files
    from outfold.cli.paths import expanded
    from outfold.cli.settings import combiner

    settings = {
        "target": target,
        "id_column": id_column,
        "task": task,
        "metric": metric,
        "final_estimator": combiner(None, max_members),
        "weight_column": weight_column,
        "group_column": group_column,
        "time_column": time_column,
        "trusted": trust or [],
    }
    blend_files(
        BlendJob(
            expanded(files),
            truth,
            expanded(test or []),
            out,
            _listed(columns),
            exact,
            as_json,
            settings,
        )
    )


app.command(epilog="Example: outfold export bank.outfold --out bank.onnx")(shipping.export)
app.command(epilog="Example: outfold serve bank.outfold --port 8000")(shipping.serve)


@app.command(epilog="Example: outfold demo --time 10")
def demo(
    seconds: Annotated[float, typer.Option("--time", help="Seconds for the search.")] = 5,
) -> None:
    """Fit, save, load and test a stack on scikit-learn's breast cancer table."""
    from outfold.cli.demo import run_demo

    run_demo(seconds)


def run() -> None:
    """The command's own process, in which the usual collections slow the imports and the exit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # As an exception, so that scratch files are removed on the way out.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        main()
    finally:
        gc.freeze()


def main() -> None:
    from outfold.cli.terminal import say

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # piped output is the same on every system
            piped: Any = {} if stream.isatty() else {"encoding": "utf-8", "newline": "\n"}
            stream.reconfigure(errors="backslashreplace", **piped)
    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
        try:
            # Click would expand every argument on Windows, even the ? of --missing.
            app(prog_name="outfold", windows_expand_args=False)
        except OSError as error:
            say(
                f"Error: {error.filename}: {error.strerror}"
                if error.filename
                else f"Error: {error}"
            )
            sys.exit(1)
        except MemoryError:
            say("Error: there is not enough memory. Use fewer rows or columns, or --jobs 1.")
            sys.exit(1)
        except ValueError as error:
            say(f"Error: {error}")
            sys.exit(1)
