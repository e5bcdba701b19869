"""`outfold fit`."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from outfold.assessment.evaluation import Evaluation
from outfold.cli.checking import evaluation_as_plain
from outfold.cli.display import by_target, print_json, under_headings
from outfold.cli.inputs import noting, read_with_truth, stacks_of, task_name
from outfold.cli.large_tables import open_if_large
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
from outfold.search.recipe import task_of_recipe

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
    targets: list[str]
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
    task = job.task or (None if recipe_path is None else task_of_recipe(recipe_path))
    large = open_if_large(job.file, job.targets, task, job.settings.get("client") is not None)
    if large is None:
        X, y, classify, reading = _read_training(job, task)
    elif job.export or job.options.missing:
        raise ValueError(
            f"{job.file} is fitted in parts, which takes neither --export nor --missing."
        )
    else:
        X, y, classify, reading = large.head, large.labels, large.classify, Reading({}, large.names)
    n_rows = len(X) if large is None else large.n_rows
    columns = dict(pd.DataFrame(y).items())
    settings = _with_column_names(job.settings, job.options, reading, columns)
    classes = {
        name: each.dropna().unique().tolist() if classify else None
        for name, each in columns.items()
    }
    if job.decision and not classify:
        raise ValueError("A decision rule is for classes, and this target is a value. See `task`.")
    for each in classes.values() if job.decision else ():
        Rule.checked(np.unique(each or []), **job.decision)
    validation = test = None
    to_export: dict[str, Any] = {}
    if job.validation or job.test or job.export:  # now, so that a fault does not waste the search
        for_validation, for_test = _expected_from(
            X, next(iter(classes.values())), reading, settings
        )
        validation = job.validation and _read_other(
            job, job.validation, for_validation, y, classify
        )
        test = job.test and _read_other(job, job.test, for_test, y, classify)
        if job.export is not None:
            to_export = _rows_to_export(
                job, job.export, validation[0] if validation else X, for_test
            )
    predicted = ", ".join(f"{name!r} ({task_name(each)})" for name, each in classes.items())
    say(f"Fitting {n_rows:,} rows and {X.shape[1]:,} columns to predict {predicted}.")

    model = (AutoStackClassifier if classify else AutoStackRegressor)(**settings)
    start = time.perf_counter()
    say_once = cache(partial(_say_inferred, model))
    rows = (X, y) if large is None else (large.X, large.y)
    model.set_params(verbose=1).fit(*rows, validation=validation, on_progress=lambda _: say_once())
    model.set_params(verbose=0)
    seconds = time.perf_counter() - start
    if large is not None:
        say(f"Used {model.rows_used_:,} of the {n_rows:,} rows.")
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

    stacks, scored = stacks_of(model), model.evaluate(*test) if test else None
    tested: Any = scored if isinstance(scored, dict) else dict.fromkeys(stacks, scored)
    if job.as_json:
        facts = {name: _facts(each, tested[name]) for name, each in stacks.items()}
        print_json(by_target(facts) | {"seconds": seconds, "model": str(job.out)})
        return
    for name in under_headings({name: name for name in stacks}):
        print_summary(stacks[name].assessment_)
        if tested[name]:
            print(inert(f"Test file. {' '.join(tested[name].sentences)}"))
    print(f"Fitted in {seconds:.1f} s and saved to {inert(job.out)}.")


def _facts(stack: Any, evaluation: Evaluation | None) -> dict[str, Any]:
    shown = Model(type(stack).__name__, {}, stack.predictor_, stack.assessment_, stack.warnings_)
    return describe(shown) | ({"test": evaluation_as_plain(evaluation)} if evaluation else {})


def _read_training(job: FitJob, task: str | None) -> tuple[pd.DataFrame, Any, bool, Reading]:
    """One target is a series, and several are a frame."""
    kinds = dict(job.options.kinds) | dict.fromkeys(
        job.targets if task == "regression" else (), "number"
    )
    lone = job.targets[0] if len(job.targets) == 1 else None
    with noting() as notes:
        X = read_first(job.file, replace(job.options, kinds=kinds), lone, notes)
    reading = Reading.from_text(X.attrs[ATTRIBUTE])
    names = [find_name(each, reading.names, where=str(job.file)) for each in job.targets]
    columns = {name: X.pop(name) for name in dict.fromkeys(names)}
    are_classes = {name: is_classification(each.dropna(), task) for name, each in columns.items()}
    if len(set(are_classes.values())) > 1:
        found = ", ".join(
            f"{name!r} holds {'classes' if each else 'values'}"
            for name, each in are_classes.items()
        )
        raise ValueError(
            f"One model's targets are of one kind, but {found}. Pass `task`, or fit two models."
        )
    classify = are_classes[names[0]]
    return X, _as_y(columns, classify), classify, reading


def _as_y(columns: dict[str, pd.Series], classify: bool) -> Any:
    first, *others = own = [as_labels(each) if classify else each for each in columns.values()]
    return pd.concat(own, axis=1) if others else first


def _options_for(job: FitJob, file: Path) -> Options:
    options = replace(job.options, kinds={})
    return (
        options if file.suffix == job.file.suffix else replace(options, sheet=None, separator=None)
    )


def _read_other(
    job: FitJob, file: Path, expected: Expected, y: Any, classify: bool
) -> tuple[pd.DataFrame, Any]:
    options = _options_for(job, file)
    if isinstance(y, pd.Series):
        return read_with_truth(file, options, expected, str(y.name))
    kinds = {name: "category" if infer_kind(y[name]) != "number" else "number" for name in y}
    levels = {name: Levels.of(y[name]).names for name in y if kinds[name] == "category"}
    expected = replace(
        expected,
        kinds=expected.kinds | expected.for_scoring | kinds,
        levels=expected.levels | levels,
    )
    with noting() as notes:
        X = read_whole(file, options, expected, None, notes)
    return X, _as_y({name: X.pop(name) for name in y}, classify)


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
    settings: dict[str, Any], options: Options, reading: Reading, targets: Collection[str]
) -> dict[str, Any]:
    """Columns may be typed in any case, or by their position in the file."""

    def by_column(given: Mapping[str, Any]) -> dict[str, Any] | None:
        named = {find_name(name, reading.names): value for name, value in given.items()}
        return {name: value for name, value in named.items() if name not in targets} or None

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
