"""`outfold fit`."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold.cli.checking import evaluation_as_plain
from outfold.cli.display import print_json
from outfold.cli.inputs import noting, read_with_truth, task_name
from outfold.cli.paths import check_folder, check_output
from outfold.cli.showing import describe, print_summary
from outfold.cli.terminal import say
from outfold.columns.formats import ATTRIBUTE, Options, Reading
from outfold.columns.kinds import infer_kind
from outfold.columns.levels import Levels
from outfold.combiners.rules import Rule
from outfold.ensemble.exporting import may_replace
from outfold.ensemble.saved import Model
from outfold.estimators.automatic.auto import AutoStackClassifier, AutoStackRegressor
from outfold.estimators.outside.columns import check_ids
from outfold.figures import inert, some_of
from outfold.files.frames import find_name
from outfold.files.labels import as_labels, is_classification
from outfold.files.like_training import Expected, read_whole
from outfold.files.names import match_names
from outfold.files.reading import read_first
from outfold.search.recipe import Recipe

_MOST_NAMED = 12


@dataclass
class Export:
    folder: Path
    format: str
    id_column: str | None
    unlabelled: Path | None


@dataclass
class FitJob:
    file: Path
    target: str
    out: Path
    settings: dict[str, Any]
    task: str | None = None
    options: Options = field(default_factory=Options)
    validation: Path | None = None
    test: Path | None = None
    extract: str | None = None
    as_json: bool = False
    export: Export | None = None
    decision: dict[str, Any] = field(default_factory=dict)


def fit_file(job: FitJob) -> None:
    recipe_path = job.settings.get("from_recipe")
    unlabelled = job.export.unlabelled if job.export else None
    inputs = [*filter(None, [job.file, job.validation, job.test, recipe_path, unlabelled])]
    check_output(job.out, *inputs)
    if job.export is not None:
        check_folder(job.export.folder)
        for path in (*inputs, job.out):
            if may_replace(job.export.folder, job.export.format, path):
                raise ValueError(f"--export could overwrite {path}. Choose another folder.")
    recipe = None if recipe_path is None else Recipe.read(recipe_path)
    X, y, classify, reading = _read_training(job, recipe)
    settings = _with_column_names(job.settings, job.options, reading)
    classes = y.unique().tolist() if classify else None
    if job.decision and not classify:
        raise ValueError("A decision rule is for classes, and this target is a value. See `task`.")
    if job.decision:
        Rule.checked(np.unique(y), **job.decision)
    validation = test = None
    to_export: dict[str, Any] = {}
    if job.validation or job.test or job.export:  # now, so that a fault does not waste the search
        for_validation, for_test = _expected_from(X, classes, reading, settings)
        validation = job.validation and _read_other(
            job, job.validation, for_validation, str(y.name)
        )
        test = job.test and _read_other(job, job.test, for_test, str(y.name))
        if job.export is not None:
            to_export = _rows_to_export(
                job, job.export, validation[0] if validation else X, for_test
            )
    task = task_name(classes)
    say(f"Fitting {len(X):,} rows and {X.shape[1]:,} columns to predict {y.name!r} ({task}).")

    model = (AutoStackClassifier if classify else AutoStackRegressor)(**settings)
    start = time.perf_counter()
    say_once = cache(partial(_say_inferred, model))
    model.set_params(verbose=1).fit(X, y, validation=validation, on_progress=lambda _: say_once())
    model.set_params(verbose=0)
    seconds = time.perf_counter() - start
    model.save(job.out)  # first, so that a misspelt row does not lose the search
    if job.extract is not None:
        model = model.extract(job.extract)
    if job.decision:
        try:
            model = model.with_decision(**job.decision)
        except ValueError as error:
            raise ValueError(f"{error} {job.out} holds the model without that rule.") from None
    if job.extract is not None or job.decision:
        model.save(job.out)
    if job.export is not None:
        paths = model.export(job.export.folder, format=job.export.format, **to_export)
        say(f"Wrote {len(paths)} files of folds and predictions to {job.export.folder}.")

    evaluation = model.evaluate(*test) if test else None
    if job.as_json:
        extra = {"rows": len(X), "seconds": seconds, "model": str(job.out)}
        shown = Model(
            type(model).__name__, {}, model.predictor_, model.assessment_, model.warnings_
        )
        print_json(
            describe(shown)
            | extra
            | ({"test": evaluation_as_plain(evaluation)} if evaluation else {})
        )
        return
    print_summary(model.assessment_)
    if evaluation:
        print(inert(f"Test file. {' '.join(evaluation.sentences)}"))
    print(f"Fitted in {seconds:.1f} s and saved to {inert(job.out)}.")


def _read_training(
    job: FitJob, recipe: Recipe | None
) -> tuple[pd.DataFrame, pd.Series, bool, Reading]:
    task, kinds = job.task or (recipe.task if recipe else None), dict(job.options.kinds)
    if task == "regression":
        kinds[job.target] = "number"
    with noting() as notes:
        X = read_first(job.file, replace(job.options, kinds=kinds), job.target, notes)
    reading = Reading.from_text(X.attrs[ATTRIBUTE])
    y = X.pop(reading.target)
    classify = is_classification(y, task)
    return X, as_labels(y) if classify else y, classify, reading


def _options_for(job: FitJob, file: Path) -> Options:
    options = replace(job.options, kinds={})
    return (
        options if file.suffix == job.file.suffix else replace(options, sheet=None, separator=None)
    )


def _read_other(
    job: FitJob, file: Path, expected: Expected, target: str
) -> tuple[pd.DataFrame, pd.Series]:
    return read_with_truth(file, _options_for(job, file), expected, target)


def _rows_to_export(
    job: FitJob, export: Export, X: pd.DataFrame, expected: Expected
) -> dict[str, Any]:
    arguments = {}
    name = match_names(["id"], list(X)).get("id")
    if export.id_column is not None:
        name = find_name(export.id_column, list(X))
    elif name and not X[name].is_unique:
        name = None
    if name:
        arguments["ids"] = check_ids(str(job.file), X[name]).rename(name)
    if export.unlabelled is not None:
        with noting() as notes:
            rows = read_whole(
                export.unlabelled, _options_for(job, export.unlabelled), expected, None, notes, True
            )
        arguments["X_test"] = rows
        if name:
            ids = rows[find_name(name, list(rows), where=str(export.unlabelled))]
            arguments["test_ids"] = check_ids(str(export.unlabelled), ids)
    return arguments


def _with_column_names(
    settings: dict[str, Any], options: Options, reading: Reading
) -> dict[str, Any]:
    """Columns may be typed in any case, or by their position in the file."""

    def by_column(given: Mapping[str, Any]) -> dict[str, Any] | None:
        named = {find_name(name, reading.names): value for name, value in given.items()}
        return {name: value for name, value in named.items() if name != reading.target} or None

    roles = {key: name for key, name in settings.items() if key.endswith("_column") and name}
    found = {key: find_name(name, reading.names) for key, name in roles.items()}
    monotone, kinds = by_column(settings.get("monotone") or {}), by_column(options.kinds)
    return settings | found | {"monotone": monotone, "column_kinds": kinds}


def _expected_from(
    X: pd.DataFrame, classes: list[Any] | None, reading: Reading, settings: dict[str, Any]
) -> tuple[Expected, Expected]:
    """For a validation file and for a test file, before there is a model to ask."""
    kinds = {name: infer_kind(X[name]) for name in X} | (settings["column_kinds"] or {})
    levels = {name: Levels.of(X[name]).names for name in X if kinds[name] == "category"}
    roles = [settings.get(f"{role}_column") for role in ("fold", "weight", "group")]
    whole = Expected(kinds, levels, classes, True, reading)
    for_scoring = {str(name): kinds[name] for name in roles[1:] if name in kinds}
    kinds = kinds | dict.fromkeys(filter(None, roles), "ignored")
    return whole, replace(whole, kinds=kinds, for_scoring=for_scoring)


def _say_inferred(model: AutoStackClassifier | AutoStackRegressor) -> None:
    by_kind = defaultdict(list)
    for name, kind, note in model.column_notes_:
        is_telling = (note and kind in ("ignored", "datetime")) or (
            kind == "number" and "blank" not in note and note
        )
        by_kind[kind].append(f"{name} ({note})" if is_telling else name)
    for kind, names in by_kind.items():
        say(f"  {kind}: {inert(some_of(names, _MOST_NAMED))}")
    say(f"The metric is {model.metric_name_}.")
