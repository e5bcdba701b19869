"""A model of several targets holds a stack for each. Its methods ask each, and join the answers."""

import copy
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.deferred import safe_indexing
from outfold.ensemble.exporting import folder_for
from outfold.figures import inert, some_of
from outfold.learners.estimator import has_rows
from outfold.notices import warn
from outfold.partitions.source import is_partitioned
from outfold.several_targets import Columns, are_labels, target_columns
from outfold.sharing import sharing

if TYPE_CHECKING:
    from outfold.report.page import Report

type Stacks = Mapping[str, Any]  # fitted estimators of one target each
type Join = Callable[[Any, dict[str, Any]], Any]

OF_EACH = ("folds_", "holdout_rows_", "gate_")  # which a hand-built stack's `fit` sets
_OF_COLUMNS = (
    "n_features_in_",
    "feature_names_in_",
    "column_kinds_",
    "column_notes_",
    "metric_name_",
)
_OF_COMBINING = ("final_estimator", "max_latency_ms")


class ByTarget(dict[str, Any]):
    def __repr__(self) -> str:
        return "\n".join(
            f"{inert(name)}: " + repr(each).replace("\n", "\n  ") for name, each in self.items()
        )


def as_dict(_: Any, found: dict[str, Any]) -> ByTarget:
    return ByTarget(found)


def as_frame(_: Any, found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(found, names=["target"])


def as_model(model: Any, found: dict[str, Any]) -> Any:
    return model.with_targets(found)


def side_by_side(_: Any, found: dict[str, Any]) -> Any:
    """With the targets along the second axis."""
    first, *_ = parts = list(found.values())
    if isinstance(first, tuple):  # such as means and their deviations
        return tuple(np.stack(each, axis=1) for each in zip(*parts, strict=True))
    is_mixed = len({each.dtype.kind in "biuf" for each in parts}) > 1
    return np.stack(parts, axis=1, dtype=object if is_mixed else None)


def of_classes(model: Any, found: dict[str, Array]) -> Any:
    """A column for each label of 0 or 1, or else a list of what each target's stack gives."""
    if not are_labels(model.classes_):
        return list(found.values())
    return np.column_stack([each.reshape(len(each), -1)[:, -1] for each in found.values()])


def for_each_target[F: Callable[..., Any]](
    join: Join = as_dict, shares: bool = False
) -> Callable[[F], F]:
    """With `shares`, the targets' stacks read the rows, and ask common members, only once."""

    def decorate(method: F) -> F:
        @wraps(method)
        def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if (parts := self.__dict__.get("targets_")) is None:
                return method(self, *arguments, **keywords)
            if arguments and is_partitioned(arguments[0]):
                raise ValueError("For a Dask table, ask each target's own stack in `targets_`.")
            with sharing() if shares else nullcontext():
                return join(
                    self,
                    {name: method(each, *arguments, **keywords) for name, each in parts.items()},
                )

        return cast(F, call)

    return decorate


def hold(model: Any, stacks: Stacks) -> None:
    """Give the model these stacks, and the fitted attributes that follow from them."""
    own, theirs = vars(model), {name: vars(each) for name, each in stacks.items()}
    first = next(iter(theirs.values()))
    own |= {name: first[name] for name in _OF_COLUMNS if name in first}
    if "classes_" in first:
        own["classes_"] = [each.classes_ for each in stacks.values()]
    for key in OF_EACH:
        own.pop(key, None)
        if found := {name: each[key] for name, each in theirs.items() if key in each}:
            own[key] = ByTarget(found)
    model.warnings_ = list(
        dict.fromkeys(text for each in stacks.values() for text in each.warnings_)
    )
    model.targets_ = ByTarget(stacks)


def with_stacks[Model](model: Model, stacks: Stacks) -> Model:
    if not (known := vars(model).get("targets_", {})) or not stacks.keys() <= known.keys():
        raise ValueError(f"The model's several targets are {list(known)}.")
    other, stacks = copy.copy(model), {**known, **stacks}
    hold(other, stacks)
    for key in _OF_COMBINING:
        first, *others = (getattr(each, key) for each in stacks.values())
        if all(repr(each) == repr(first) for each in others):  # estimators have no equality
            setattr(other, key, first)
    return other


def pass_on(model: Any, names: Iterable[str]) -> None:
    """Give these parameters to copies of any targets' stacks, as other models may hold them too."""
    if stacks := vars(model).get("targets_"):
        params = {name: vars(model)[name] for name in names if name in vars(model)}
        model.targets_ = ByTarget(
            {name: copy.copy(each).set_params(**params) for name, each in stacks.items()}
        )


def known_targets(stacks: Stacks, y: Any) -> Columns:
    """The columns of y that are not wholly blank, by the names of training if it had any."""
    names = list(stacks)
    has_no_names = names == [str(at) for at in range(len(names))]
    if has_no_names and hasattr(y, "columns") and not set(names) <= set(map(str, y.columns)):
        y = np.asarray(y)
    columns = target_columns(y, names) or {}
    known = {name: each for name, each in columns.items() if each.notna().any()}
    if not known:
        raise ValueError("Every target is blank in every row, so there is nothing to score.")
    if blank := [repr(name) for name in columns if name not in known]:
        warn(f"These targets are blank in every row, so they are not scored: {some_of(blank)}.")
    return known


def _labelled(stacks: Stacks, by: Any, X: Any, y: Any, weights: Any = None) -> dict[str, Any]:
    """For each target: X, y and the weights of the rows that have it, and `by`."""
    found = {}
    for name, column in known_targets(stacks, y).items():
        *rows, groups = (_where(each, column.notna()) for each in (X, column, weights, by))
        found[name] = rows, groups
    return found


def _where(values: Any, is_kept: pd.Series) -> Any:
    if is_kept.all():
        return values
    if isinstance(values, dict):  # of columns
        return {name: _where(each, is_kept) for name, each in values.items()}
    has_them = has_rows(values, len(is_kept))
    return safe_indexing(values, np.flatnonzero(is_kept)) if has_them else values


def evaluate(stacks: Stacks, X: Any, y: Any, weights: Any, by: Any) -> ByTarget:
    tests = _labelled(stacks, by, X, y, weights).items()
    return ByTarget(
        {name: stacks[name].evaluate(*rows, by=groups) for name, (rows, groups) in tests}
    )


def report(
    stacks: Stacks, path: str | PathLike[str] | None, test: Any, by: Any, full_importance: bool
) -> Report:
    from outfold.report.page import joined

    tests, reports = {} if test is None else _labelled(stacks, by, *test), {}
    for name, stack in stacks.items():
        rows, groups = tests.get(name, (None, None))
        reports[name] = stack.report(test=rows, by=groups, full_importance=full_importance)
    return joined(reports, path)


def export(stacks: Stacks, folder: Path, X_test: Any, **options: Any) -> list[Path]:
    folders = {folder_for(folder, name): each for name, each in stacks.items()}
    return [path for own, each in folders.items() for path in each.export(own, X_test, **options)]
