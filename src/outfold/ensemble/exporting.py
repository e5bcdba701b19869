"""Writing folds, out-of-fold predictions and test predictions, with row ids, for other tools."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from outfold.arrays import Array, count_rows
from outfold.ensemble.candidates import Candidates
from outfold.ensemble.combining import Stack, all_members
from outfold.ensemble.variants import STACK_ROWS, extracted
from outfold.figures import near_match
from outfold.files.writing import describe_escapes, prediction_frame, write_table
from outfold.folds import Fold
from outfold.notices import warn

_NO_NAME_FOR_IDS = (None, "", "fold", "prediction", "weight", "group")


def export(
    stack: Stack,
    folder: Path,
    X_test: Any,
    ids: Any,
    test_ids: Any,
    names: Sequence[str] | None,
    format: str,
    n_jobs: int | None,
) -> list[Path]:
    if format not in ("parquet", "csv"):
        raise ValueError(f"format must be 'parquet' or 'csv', not {format!r}.")
    candidates, classes = stack.candidates, stack.decision.classes
    source, table, target_name = candidates.rows, candidates.table, candidates.target_name
    names = _exported_names(stack, names)
    stacks = {name: extracted(stack, name) for name in names if name not in table.predictions}
    held_out = table.predictions | {
        name: each.cross_val_predictions() for name, each in stacks.items()
    }
    rows = np.flatnonzero((source.positions >= 0) & table.target.present)
    given = _ids(ids, source.index, source.count, "ids")
    keys = given.iloc[source.positions[rows]].reset_index(drop=True).to_frame()
    if (folds := _fold_of_rows(candidates.folds, len(table.target))) is not None:
        keys["fold"] = folds[rows]
    is_taken = target_name in ("", "weight", "group", *keys)
    truth = keys.assign(**{"target" if is_taken else target_name: table.target.labels[rows]})
    for name, values in (("weight", table.target.weights), ("group", table.target.groups)):
        truth = truth if values is None else truth.assign(**{name: values[rows]})
    frames = {"folds": truth}
    for name in names:
        predictions = prediction_frame(held_out[name][rows], classes)
        frames[f"{name}.oof"] = pd.concat([keys, predictions], axis=1)
    if X_test is not None:
        index = X_test.index if isinstance(X_test, pd.DataFrame) else None
        keys = _ids(test_ids, index, count_rows(X_test), "test_ids").rename(given.name)
        singles = [name for name in names if name not in stacks]
        found = _predictions_of(candidates, X_test, singles, n_jobs) if singles else {}
        for name, each in stacks.items():
            found[name] = each.predictor.outputs(X_test, each.predictor.method, n_jobs)
        for name, values in found.items():
            frames[f"{name}.test"] = pd.concat([keys, prediction_frame(values, classes)], axis=1)

    def path_of(stem: str) -> Path:
        return Path(folder, f"{quote(stem, safe=' ')}.{format}")

    for stale in (path_of(f"{name}.test") for name in names if X_test is None):
        if stale.exists():
            raise ValueError(
                f"{stale} is from an earlier model, and would be blended with this one's "
                "out-of-fold predictions. Export test rows again, or use another folder."
            )
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = list(map(path_of, frames))
    written = map(write_table, ([each] for each in frames.values()), paths, strict=True)
    if escaped := list(dict.fromkeys(chain.from_iterable(written))):
        warn(f"{describe_escapes(escaped)}. Parquet needs none.")
    return paths


def _predictions_of(
    candidates: Candidates, X: Any, names: list[str], n_jobs: int | None
) -> dict[str, Array]:
    members = all_members(candidates).only(names, {})
    side_by_side = members.in_batches(
        lambda rows: np.hstack([*members.outputs(rows, names)[0].values()]),
        members.encode(X),
        n_jobs,
    )
    return dict(zip(names, np.hsplit(side_by_side, len(names)), strict=True))


def _exported_names(stack: Stack, names: Sequence[str] | None) -> list[str]:
    table = stack.candidates.table
    if names is None:
        names = [name for name in stack.combination.members if name in table.predictions]
    for name in (names := [names] if isinstance(names, str) else list(names)):
        if name in STACK_ROWS and name not in table.predictions:
            continue
        if name not in table.predictions:
            raise ValueError(
                "No finished candidate is named "
                f"{name!r}{near_match(name, [*table.predictions, *STACK_ROWS])}."
            )
        if table.methods[name] == "decision_function":
            raise ValueError(f"{name!r} gives decision values. Only probabilities are exported.")
    return names


def folder_for(folder: Path, target: str) -> Path:
    return folder / f"target {quote(target, safe=' ')}"


def may_replace(folder: Path, format: str, path: Path) -> bool:
    """Whether an export could write a file of this name, whatever its members are called."""
    is_so_named = path.name == f"folds.{format}" or path.name.endswith(
        (f".oof.{format}", f".test.{format}")
    )
    return is_so_named and path.resolve().parent == folder.resolve()


def _ids(given: Any, index: Any, n_rows: int, argument: str) -> pd.Series:
    source = given if given is not None else range(n_rows) if index is None else index
    name = getattr(source, "name", None)
    ids = pd.Series(np.asarray(source), name="row" if name in _NO_NAME_FOR_IDS else str(name))
    if len(ids) != n_rows:
        raise ValueError(f"{argument} has {len(ids):,} values for {n_rows:,} rows.")
    if ids.duplicated().any() or ids.isna().any():
        raise ValueError(f"Rows need ids that are all there and all different. Pass {argument}.")
    return ids


def _fold_of_rows(folds: list[Fold], n_rows: int) -> Array | None:
    """-1 for a row that no fold holds out. None if a row is in several."""
    numbers = np.full(n_rows, -1)
    for number, fold in enumerate(folds):
        if (numbers[fold.held_out] >= 0).any():
            return None
        numbers[fold.held_out] = number
    return numbers
