"""`blend_predictions`: aligning out-of-fold and test predictions by id, and checking them."""

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.in_fold import find_in_fold
from outfold.columns.frames import as_frame, near_match
from outfold.estimators.blended import Blended
from outfold.estimators.problem import as_times
from outfold.execution.cores import count_cores
from outfold.files.formats import Options, match_names
from outfold.files.frames import find_name
from outfold.files.labels import as_labels, is_classification
from outfold.files.predictions import Predictions, align, check_ids, find_predictions
from outfold.files.reading import read_first
from outfold.metrics.lookup import find_metric
from outfold.oof import OutOfFold
from outfold.target import read_target

_KIND_OF_FILE = re.compile(r"(?i)^oof[._-]|[._-]oof$")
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
        By default "id", or else the files' first column. Frames without it go by their index.
    task : "classification" or "regression", optional
    metric, final_estimator : as for an automatic stack
    weight_column, group_column, time_column : columns of `truth`, optional
    trusted : names of candidates
        These are blended even if they look in-fold, or are on other folds.
    """
    if task not in (None, "classification", "regression"):
        raise ValueError(f"task must be 'classification' or 'regression', not {task!r}.")
    sources, notes = _by_name(oof), list[str]()
    reader = _Reader(id_column, next(iter(sources.values())), notes)
    given, rows = reader.split("the truth", truth, is_truth=True)
    ids = reader.expect(check_ids("The truth", given))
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
    found = reader.read_all(sources, ids, "the truth", known.classes, known.labels)
    outputs = {name: values for each in found.values() for name, values in each.outputs.items()}
    for name in (trusted := [trusted] if isinstance(trusted, str) else list(trusted)):
        if name not in outputs and name not in found:
            raise ValueError(f"No candidate is named {name!r}{near_match(name, outputs)}.")
    times = np.unique(as_times(roles["time"]), return_inverse=True)[1] if "time" in roles else None
    table = OutOfFold(outputs, dict.fromkeys(outputs, "predict_proba"), known, times)
    usable = _check_coverage(table, notes)
    _check_folds({name: each for name, each in found.items() if name not in trusted}, usable)
    test_ids, tests = _read_tests(reader, test, sources, table)

    left_out = _flag_in_fold(table, tests, trusted, notes)
    model = Blended(final_estimator).fit(table, find_metric(metric, known), y, left_out)
    if test_ids is not None:
        model.test_predictions_ = model._blend(tests, test_ids)
    model.warnings_ = notes
    for note in notes:
        warnings.warn(note, stacklevel=2)
    return model


def _by_name(sources: Any) -> dict[str, Any]:
    if isinstance(sources, Mapping) and sources:
        return {str(name): each for name, each in sources.items()}
    paths = [sources] if isinstance(sources, str | PathLike) else sources
    if not (
        isinstance(paths, Sequence) and paths and all(isinstance(p, str | PathLike) for p in paths)
    ):
        raise ValueError("Predictions must be a list of files, or a dict of tables by name.")
    stems = [Path(Path(each).name.removesuffix(".gz")).stem for each in paths]
    names = [unquote(_KIND_OF_FILE.sub("", each)) or each for each in stems]
    if len(set(names)) < len(names):
        names = list(map(str, paths))
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)} is given twice.")
    return dict(zip(names, paths, strict=True))


class _Reader:
    def __init__(self, id_column: str | None, first: Any, notes: list[str]) -> None:
        self._notes, self._ids_are_text = notes, False
        self.id_column = id_column or "id"
        self._is_named = id_column is not None
        if id_column is None and isinstance(first, str | PathLike):
            names = list(read_first(Path(first), Options(keep_case=True), None, []))
            self.id_column = match_names(["id"], names).get("id", names[0])

    def expect(self, ids: pd.Index) -> pd.Index:
        self._ids_are_text = ids.dtype.kind != "i"
        return ids

    def split(self, name: str, source: Any, is_truth: bool = False) -> tuple[Any, pd.DataFrame]:
        """The ids, and the other columns."""
        if isinstance(source, str | PathLike):
            notes: list[str] = []
            kinds = {self.id_column: "category"} if is_truth or self._ids_are_text else {}
            options = Options(keep_case=not is_truth, kinds=kinds)
            frame = read_first(Path(source), options, None, notes)
            self._notes += [f"In {source}: {note}" for note in notes]
            column = find_name(self.id_column, list(frame), where=str(source))
            return frame.pop(column), frame
        is_flat = not isinstance(source, Mapping) and np.ndim(source) == 1
        frame = (pd.Series(source).to_frame() if is_flat else as_frame(source)).rename(columns=str)
        if found := match_names([self.id_column], list(frame)):
            return frame.pop(found[self.id_column]), frame
        if self._is_named and frame.index.name != self.id_column:
            raise ValueError(f"{name} has no column {self.id_column!r}.")
        return frame.index, frame

    def read_all(
        self,
        sources: Mapping[str, Any],
        ids: pd.Index,
        origin: str,
        classes: Array | None,
        truth: Array | None = None,
    ) -> dict[str, Predictions]:
        def read(name: str) -> Predictions:
            source = sources[name]
            given, frame = self.split(name, source)
            if (
                classes is not None
                and np.shape(source)[1:] == classes.shape
                and not hasattr(source, "columns")
            ):
                frame.columns = list(map(str, classes))  # as `predict_proba` orders them
            where = str(source) if isinstance(source, str | PathLike) else repr(name)
            return find_predictions(
                name, frame.iloc[align(where, given, ids, origin)], classes, truth
            )

        with ThreadPoolExecutor(count_cores(-1)) as threads:
            return dict(zip(sources, threads.map(read, sources), strict=True))


def _read_truth(
    rows: pd.DataFrame, target: str | None, named: Mapping[str, str | None]
) -> tuple[pd.Series, dict[str, pd.Series]]:
    names = list(rows)
    columns = {
        role: find_name(name, names, where="The truth") for role, name in named.items() if name
    }
    others = [name for name in names if name not in ("fold", "weight", "group", *columns.values())]
    if target is None and len(others) != 1:
        raise ValueError("Say which column of the truth is the target.")
    target = others[0] if target is None else find_name(target, names, where="The truth")
    if others == [target]:  # as `export` writes it
        columns = {role: role for role in ("weight", "group") if role in names} | columns
    return rows[target], {role: rows[name] for role, name in columns.items()}


def _check_coverage(table: OutOfFold, notes: list[str]) -> Array:
    for values in table.predictions.values():
        values[np.isnan(values).any(axis=1)] = np.nan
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
                f"comparable. Fit both on the same folds, or name {name!r} as trusted (--trust)."
            )


def _read_tests(
    reader: _Reader, test: Any, sources: Mapping[str, Any], table: OutOfFold
) -> tuple[pd.Index | None, dict[str, Array]]:
    if test is None:
        return None, {}
    tests = _by_name(test) if isinstance(test, Mapping) else _paired(test, sources)
    if tests.keys() != sources.keys():
        raise ValueError(
            f"There are test predictions for {list(tests)}, but not for {list(sources)}."
        )
    first = next(iter(sources))
    reader._ids_are_text = True
    given = reader.split(first, tests[first])[0]
    ids = reader.expect(check_ids(f"The test table of {first!r}", given).rename(given.name))
    found = reader.read_all(tests, ids, f"that of {first!r}", table.target.classes)
    outputs = {name: values for each in found.values() for name, values in each.outputs.items()}
    for name in table.predictions:
        if name not in outputs or np.isnan(outputs[name]).any():
            raise ValueError(
                f"The test predictions of {name!r} are missing, or blank in some rows."
            )
    return ids, outputs


def _paired(test: Any, sources: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of the files where those match, and otherwise in order."""
    paths = list(_by_name(test).values())
    if len(paths) != len(sources):
        raise ValueError(f"There are {len(paths)} test files for {len(sources)} out-of-fold ones.")
    names = [
        re.sub(r"(?i)^(test|sub\w*)[._-]|[._-](test|sub\w*)$", "", each) for each in _by_name(test)
    ]
    return dict(zip(names if set(names) == set(sources) else sources, paths, strict=True))


def _flag_in_fold(
    table: OutOfFold, tests: Mapping[str, Array], trusted: Collection[str], notes: list[str]
) -> list[str]:
    """Returns those to leave out."""
    flagged = {
        name: is_proven
        for name, is_proven in find_in_fold(table, tests).items()
        if name not in trusted
    }
    for name, is_proven in flagged.items():
        notes.append(
            f"{name!r} looks in-fold: it is far better than the others, and differs from them much "
            "more than it does on the test rows. It is left out, unless you name it as trusted "
            "(--trust)."
            if is_proven
            else f"{name!r} looks in-fold: its errors are suspiciously small. If its model saw "
            "these rows, the weights and the estimate are wrong. Test predictions help to tell."
        )
    return [name for name, is_proven in flagged.items() if is_proven]
