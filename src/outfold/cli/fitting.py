"""`outfold fit`."""

import json
import math
import time
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.cli.display import live_progress, print_leaderboard
from outfold.cli.paths import check_output
from outfold.cli.terminal import inert, say
from outfold.columns.frames import near_match
from outfold.estimators.auto import AutoStackClassifier, AutoStackRegressor
from outfold.files.cells import type_column
from outfold.files.reading import read_table

_MOST_WHOLE_NUMBER_CLASSES = 10
_MOSTLY = 0.9


def fit_file(
    file: Path,
    target: str,
    out: Path,
    task: str | None,
    settings: dict[str, Any],
    reading: dict[str, Any],
    as_json: bool,
) -> None:
    check_output(out, file)
    X = read_table(file, kinds={target: "category"}, **reading)
    if target not in X:
        raise ValueError(f"{file} has no column {target!r}{near_match(target, X.columns)}.")
    y, classify = _read_target(X.pop(target), task)
    if y.isna().any():
        say(f"Left out {y.isna().sum():,} of {len(y):,} rows, which have no target.")
        X, y = X[y.notna()], y[y.notna()]
    task = "regression" if not classify else "binary" if y.nunique() == 2 else "multiclass"
    say(f"Fitting {len(X):,} rows and {X.shape[1]:,} columns to predict {target!r} ({task}).")

    model = (AutoStackClassifier if classify else AutoStackRegressor)(**settings)
    start = time.perf_counter()
    with live_progress(settings["time_budget"]) as show:
        model.fit(X, y, on_progress=show)
    seconds = time.perf_counter() - start
    model.save(out)

    kinds = model.column_kinds_
    say("Columns: " + ", ".join(f"{n} {kind}" for kind, n in Counter(kinds.values()).items()) + ".")
    if ignored := [name for name, kind in kinds.items() if kind == "ignored"]:
        say(f"Ignored, as no value varies or none repeats: {', '.join(map(repr, ignored))}.")
    board = model.leaderboard()
    if as_json:
        result = {
            "rows": len(X),
            "task": task,
            "classes": model.classes_.tolist() if classify else None,
            "columns": kinds,
            "estimate": _finite(asdict(model.estimate_)),
            "leaderboard": [_finite(row) for row in board.reset_index().to_dict("records")],
            "seconds": seconds,
            "model": str(out),
        }
        print(json.dumps(result, default=str))
    else:
        print_leaderboard(board)
        print(f"Expected on new rows: {model.estimate_}.")
        print(f"Always guessing the same: {model.estimate_.baseline:.5g}.")
        print(f"Fitted in {seconds:.1f} s and saved to {inert(out)}.")


def _read_target(cells: pd.Series, task: str | None) -> tuple[pd.Series, bool]:
    """The target's values, and whether they are classes."""
    is_text = pd.api.types.is_string_dtype(cells.dropna())
    if task == "regression":
        return type_column(cells.fillna(""), "number") if is_text else cells, False
    values = type_column(cells.fillna("")) if is_text else cells
    known = values.dropna()
    if known.dtype.kind not in "iuf":
        if task is None and is_text:
            _refuse_numbers_with_typos(cells.dropna())
        return cells, True
    n_distinct, are_whole = known.nunique(), bool((known % 1 == 0).all())
    are_few = n_distinct <= min(_MOST_WHOLE_NUMBER_CLASSES, len(known) / 3)
    if task is None and n_distinct > 2 and not (are_whole and are_few):
        return values, False
    return values.astype("Int64") if are_whole else cells.astype(str).where(values.notna()), True


def _refuse_numbers_with_typos(cells: pd.Series) -> None:
    spellings = pd.Series(cells.unique())
    if len(spellings) > max(2 * _MOST_WHOLE_NUMBER_CLASSES, len(cells) / 2) or (
        len(spellings) > _MOST_WHOLE_NUMBER_CLASSES
        and spellings.str.fullmatch(r"\W*\d[\d\W]*").mean() > _MOSTLY
    ):
        unread = spellings[pd.to_numeric(spellings, errors="coerce").isna()]
        example = (unread if len(unread) else spellings).iloc[0]
        raise ValueError(
            f"The target {cells.name!r} has {len(spellings):,} different values, and some, such as "
            f"{example!r}, are not plain numbers. Correct them, or pass --task classification."
        )


def _finite(record: dict[str, Any]) -> dict[str, Any]:
    """JSON has no NaN."""
    return {
        key: None if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in record.items()
    }
