"""Commands and their options. The work is imported inside each, so that `--help` is quick."""

import gc
import io
import json
import signal
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from outfold import __version__
from outfold.cli import options as given
from outfold.cli import shipping, store_commands, using
from outfold.cli.reading_options import with_reading_options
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


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: outfold fit bank.csv --target y --time 10 --out bank.outfold")
@with_reading_options
def fit(
    options: Options,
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
    threshold: given.Threshold = None,
    costs: given.Costs = None,
    precision: given.Precision = None,
    recall: given.Recall = None,
    positive: given.Positive = None,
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
    keep_case: given.KeepCase = False,
    as_json: given.Json = False,
) -> None:
    """Search for a stack that predicts a column, or several, and save it."""
    from outfold.cli import settings as read
    from outfold.cli.fit_files import Export, FitJob
    from outfold.cli.fitting import fit_file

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
    options = replace(options, keep_case=keep_case, kinds=kinds)
    rule = read.decision(threshold, costs, precision, recall, positive)
    name = (
        "model"
        if str(file) == "-" or not file.name.strip(".") or set("*?[") & set(file.name)
        else Path(file.name.removesuffix(".gz").removesuffix(".zip")).stem
    )
    out = out or Path(f"{name}.outfold")
    wanted = None if export is None else Export(export, export_format, id_column, export_test)
    fit_file(
        FitJob(
            file,
            target,
            out,
            settings,
            task,
            options,
            validation,
            test,
            extract,
            as_json,
            wanted,
            rule,
        )
    )


app.command(epilog="Example: outfold predict price.outfold test.csv --columns Id,Price=prediction")(
    using.predict
)
app.command(epilog="Example: outfold explain bank.outfold new.csv --out why.csv")(using.explain)
app.command(epilog="Example: outfold evaluate bank.outfold test.csv --by job")(using.evaluate)
app.command(epilog="Example: outfold drift bank.outfold next_month.csv")(using.drift)
app.command(epilog="Example: outfold report bank.outfold --test test.csv --by job")(using.report)


@app.command(epilog="Example: outfold show bank.outfold")
def show(model: given.Model, trust: given.Trust = None, as_json: given.Json = False) -> None:
    """Describe a model: its columns, members and expected score."""
    from outfold.cli.showing import show_models
    from outfold.persistence.loading import read_models

    show_models(read_models(model, trust or [], None), as_json)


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
            given.listed(columns),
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
