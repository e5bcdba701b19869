"""`blend_predictions`: aligning out-of-fold and test predictions by id, and checking them."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.in_fold import InFold, find_in_fold, settle_in_fold
from outfold.columns.typed_frames import ranks_in_time
from outfold.estimators.outside.blended import Blended
from outfold.estimators.outside.columns import (
    Predictions,
    align,
    check_ids,
    find_predictions,
    is_counter,
)
from outfold.estimators.outside.tables import OutsideTable, by_name, find_id_column, pair_up
from outfold.execution.cores import count_cores
from outfold.figures import near_match, some_of
from outfold.files.frames import find_name
from outfold.files.labels import as_labels, is_classification
from outfold.metrics.lookup import find_metric
from outfold.notices import warn
from outfold.oof import OutOfFold
from outfold.target import Target, read_target

_TRUTH = "the truth"
_ROLES = ("weight", "group", "time")


def blend_predictions(
    oof: Any,
    truth: Any,
    test: Any = None,
    *,
    target: str | None = None,
    id_column: str | None = None,
    task: str | None = None,
    metric: Any = None,
    final_estimator: Any = None,
    weight_column: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    trusted: Collection[str] = (),
) -> Blended:
    """Blend out-of-fold predictions that were made anywhere, aligned by id.

    The result has `weights_`, `estimate_`, `verdict_`, `leaderboard()`, `diversity()`, `report()`,
    `warnings_` and, with `test`, `test_predictions_`.

    Parameters
    ----------
    oof : list of files, or dict by name of files, frames, series or arrays
    truth : file, frame, series or array
    test : like `oof`, in its order or by the same names, optional
    target : column of `truth`
        Needed if it has others besides the id, `fold`, `weight` and `group`.
    id_column : str, optional
        By default "id", or else a column that `truth` shares with the predictions. A frame without
        it goes by its index, and an array by position.
    task : "classification" or "regression", optional
    metric, final_estimator : as for an automatic stack
    weight_column, group_column, time_column : columns of `truth`, optional
    trusted : names of candidates
        These are blended even if they look in-fold, or are on other folds.
    """
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
    sources, truth = by_name(oof), OutsideTable.read(truth, "The truth", keep_case=False)
    notes, first = truth.notes, OutsideTable.read(next(iter(sources.values())), "")
    id_column = id_column or find_id_column(truth, first, target)
    given, rows = truth.split(id_column)
    ids = check_ids(truth.where, given)
    named = dict(zip(_ROLES, (weight_column, group_column, time_column), strict=True))
    y, roles = _read_truth(rows, target, named)
    classify = is_classification(y, task)
    known = read_target(
        as_labels(y) if classify else y,
        len(y),
        classify=classify,
        sample_weight=roles.get("weight"),
        groups=roles.get("group"),
    )
    found = _read_all(sources, id_column, ids, _TRUTH, known, notes)
    outputs = {name: values for each in found.values() for name, values in each.outputs.items()}
    for name in (trusted := [trusted] if isinstance(trusted, str) else list(trusted)):
        if name not in outputs and name not in found:
            raise ValueError(f"No candidate is named {name!r}{near_match(name, outputs)}.")
    times = ranks_in_time(roles["time"]) if "time" in roles else None
    table = OutOfFold(outputs, dict.fromkeys(outputs, "predict_proba"), known, times)
    usable = _check_coverage(table, notes)
    _check_folds({name: each for name, each in found.items() if name not in trusted}, usable)
    test_ids, tests = None, dict[str, Array]()
    if test is not None:
        test_ids, tests = _read_tests(test, found, id_column, known, notes)

    left_out = _flag_in_fold(table, tests, trusted, notes)
    model = Blended(table, final_estimator, find_metric(metric, known), y, left_out)
    if test_ids is not None:
        model.test_predictions_ = model.blend(tests, test_ids)
    model.warnings_ = notes
    warn(*notes)
    return model


def _read_all(
    sources: Mapping[str, Any],
    id_column: str | None,
    ids: pd.Index,
    origin: str,
    target: Target,
    notes: list[str],
) -> dict[str, Predictions]:
    """With a row for each of `ids`, which are from `origin`."""

    def read(name: str) -> Predictions:
        table = OutsideTable.read(sources[name], repr(name))
        notes.extend(table.notes)
        given, frame = table.split(id_column)
        if table.is_array and len(frame) == len(ids):
            given = ids
        if table.is_array and target.classes is not None and frame.shape[1] == target.width:
            frame = frame.set_axis(list(map(str, target.classes)), axis=1)
        is_unnamed = table.is_array or getattr(table.source, "name", "") is None
        if is_unnamed and target.width == 2 and list(frame) == ["0"]:  # a position, not a class
            frame = frame.set_axis(["probability"], axis=1)
        frame = frame.iloc[align(table.where, given, ids, origin)]
        return find_predictions(name, frame, target.classes, target if origin == _TRUTH else None)

    with ThreadPoolExecutor(count_cores(-1)) as threads:
        return dict(zip(sources, threads.map(read, sources), strict=True))


def _read_truth(
    rows: pd.DataFrame, target: str | None, named: Mapping[str, str | None]
) -> tuple[pd.Series, dict[str, pd.Series]]:
    names = list(rows)
    columns = {
        role: find_name(name, names, where="The truth") for role, name in named.items() if name
    }
    others = [
        name
        for name in names
        if name not in ("fold", "weight", "group", *columns.values()) and not is_counter(name)
    ]
    if target is None and len(others) != 1:
        raise ValueError("Say which column of the truth is the target.")
    target = others[0] if target is None else find_name(target, names, where="The truth")
    if others == [target]:  # as `export` writes it
        columns = {role: role for role in ("weight", "group") if role in names} | columns
    return rows[target], {role: rows[name] for role, name in columns.items()}


def _check_coverage(table: OutOfFold, notes: list[str]) -> Array:
    for values in table.predictions.values():
        values[np.flatnonzero(np.isnan(values)) // values.shape[1]] = np.nan
    usable, n_rows = table.usable_rows(), int(table.target.present.sum())
    if len(usable) < n_rows:
        blanks = {name: int(np.isnan(each[:, 0]).sum()) for name, each in table.predictions.items()}
        worst = max(blanks, key=blanks.__getitem__)
        message = (
            f"Only {len(usable):,} of {n_rows:,} rows have a prediction from every candidate; "
            f"{worst!r} is blank in {blanks[worst]:,}."
        )
        if len(usable) < 10:
            raise ValueError(message)
        notes.append(f"{message} The other rows are left out.")
    return usable


def _check_folds(found: Mapping[str, Predictions], rows: Array) -> None:
    folds = {
        name: pd.factorize(each.folds[rows])[0]
        for name, each in found.items()
        if each.folds is not None
    }
    for name in folds:
        if not np.array_equal(folds[name], folds[first := next(iter(folds))]):
            raise ValueError(
                f"The folds of {name!r} differ from those of {first!r}, so their scores are not "
                f"comparable. Fit both on the same folds, or name {name!r} in `trusted`."
            )


def _read_tests(
    test: Any,
    found: Mapping[str, Predictions],
    id_column: str | None,
    target: Target,
    notes: list[str],
) -> tuple[pd.Index, dict[str, Array]]:
    """Files are paired by their names where those match, and otherwise in order."""
    given = by_name(test)
    pairs = pair_up(found, given)
    if len(given) != len(found) or (len(pairs) < len(found) and isinstance(test, Mapping)):
        raise ValueError(
            f"The test predictions are of {some_of(list(given))}, but the out-of-fold ones are "
            f"of {some_of(list(found))}. Give one for each."
        )
    others = (each for each in given if each not in pairs.values())
    tests = {name: given[pairs.get(name) or next(others)] for name in found}
    tables = (OutsideTable.read(each, repr(name)) for name, each in tests.items())
    first = next(tables)
    first = next((each for each in chain([first], tables) if not each.is_array), first)
    column = first.split(id_column)[0]
    ids = check_ids(first.where, column).rename(column.name)
    outputs: dict[str, Array] = {}
    for name, each in _read_all(tests, id_column, ids, first.where, target, notes).items():
        columns = pair_up(found[name].outputs, each.outputs)
        if not len(columns) == len(found[name].outputs) == len(each.outputs):
            raise ValueError(
                f"The test table of {name!r} holds {some_of(list(each.outputs))}, but its "
                f"out-of-fold one holds {some_of(list(found[name].outputs))}. Name them alike."
            )
        outputs |= {ours: each.outputs[theirs] for ours, theirs in columns.items()}
    for name, values in outputs.items():
        if np.isnan(values).any():
            raise ValueError(f"The test predictions of {name!r} are blank in some rows.")
    return ids, outputs


def _flag_in_fold(
    table: OutOfFold, tests: Mapping[str, Array], trusted: Collection[str], notes: list[str]
) -> list[str]:
    """Returns those to leave out."""
    found = {name: sign for name, sign in find_in_fold(table, tests).items() if name not in trusted}
    notes += settle_in_fold(found)
    return [name for name, sign in found.items() if sign is InFold.PROVEN]
