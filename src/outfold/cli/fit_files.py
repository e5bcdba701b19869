"""What `outfold fit` is asked to do, and how it reads its files."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.cli.inputs import noting, read_with_truth
from outfold.columns.formats import ATTRIBUTE, Options, Reading
from outfold.columns.kinds import infer_kind
from outfold.columns.levels import Levels
from outfold.columns.roles import Roles
from outfold.ensemble.search_members import kinds_for_scoring
from outfold.estimators.outside.columns import check_ids
from outfold.files.frames import find_name
from outfold.files.labels import as_labels, is_classification
from outfold.files.like_training import Expected, read_whole
from outfold.files.names import match_names
from outfold.files.reading import read_first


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


def read_training(job: FitJob, task: str | None) -> tuple[pd.DataFrame, Any, bool, Reading]:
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


def read_other(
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


def rows_to_export(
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


def with_column_names(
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


def expected_from(
    X: pd.DataFrame, classes: list[Any] | None, reading: Reading, settings: dict[str, Any]
) -> tuple[Expected, Expected]:
    """For a validation file and for a test file, before there is a model to ask."""
    kinds = {name: infer_kind(X[name]) for name in X} | (settings["column_kinds"] or {})
    levels = {name: Levels.of(X[name]).names for name in X if kinds[name] == "category"}
    roles = Roles(*(settings.get(f"{role}_column") for role in ("fold", "weight", "group")))
    whole = Expected(kinds, levels, classes, True, reading)
    kinds = kinds | dict.fromkeys(roles.ignored, "ignored")
    return whole, replace(whole, kinds=kinds, for_scoring=kinds_for_scoring(roles))
