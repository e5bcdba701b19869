"""`outfold fit`."""

import time
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.cli.display import live_progress, print_json, print_leaderboard
from outfold.cli.paths import check_output
from outfold.cli.terminal import inert, say
from outfold.columns.frames import near_match
from outfold.columns.kinds import infer_kind
from outfold.estimators.auto import AutoStackClassifier, AutoStackRegressor
from outfold.files.cells import type_column
from outfold.files.reading import read_table
from outfold.search.recipe import Recipe

_MOST_WHOLE_NUMBER_CLASSES = 10
_MOSTLY = 0.9


@dataclass
class FitJob:
    file: Path
    target: str
    out: Path
    settings: dict[str, Any]
    task: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    validation: Path | None = None
    extract: str | None = None
    as_json: bool = False


def read_labelled(
    file: Path, target: str, task: str | None, kinds: dict[str, str], reading: dict[str, Any]
) -> tuple[pd.DataFrame, pd.Series, bool]:
    X = read_table(file, kinds=kinds | {target: "category"}, **reading)
    if target not in X:
        raise ValueError(f"{file} has no column {target!r}{near_match(target, X.columns)}.")
    y, classify = _read_target(X.pop(target), task)
    if y.isna().any():
        say(f"Left out {y.isna().sum():,} of {len(y):,} rows of {file}, which have no target.")
    return X[y.notna()], y[y.notna()], classify


def fit_file(job: FitJob) -> None:
    out, recipe, settings = job.out, job.settings.get("from_recipe"), job.settings
    check_output(out, *filter(None, [job.file, job.validation, recipe]))
    task = job.task or (recipe and Recipe.read(recipe).task)
    X, y, classify = read_labelled(job.file, job.target, task, {}, job.reading)
    validation = None
    if job.validation is not None:
        kinds = {name: infer_kind(X[name]) for name in X}
        task = "classification" if classify else "regression"
        validation = read_labelled(job.validation, job.target, task, kinds, job.reading)[:2]
    task = "regression" if not classify else "binary" if y.nunique() == 2 else "multiclass"
    say(f"Fitting {len(X):,} rows and {X.shape[1]:,} columns to predict {job.target!r} ({task}).")

    model = (AutoStackClassifier if classify else AutoStackRegressor)(**settings)
    start = time.perf_counter()
    with live_progress(None if recipe else settings["time_budget"]) as show:
        model.fit(X, y, validation=validation, on_progress=show)
    seconds = time.perf_counter() - start
    model.save(out)  # first, so that a misspelt row does not lose the search
    board = model.leaderboard()
    if job.extract is not None:
        model = model.extract(job.extract)
        model.save(out)

    kinds = model.column_kinds_
    say("Columns: " + ", ".join(f"{n} {kind}" for kind, n in Counter(kinds.values()).items()) + ".")
    if ignored := [name for name, kind in kinds.items() if kind == "ignored"]:
        say(f"Not used as features: {', '.join(map(repr, ignored))}.")
    if job.as_json:
        result = {
            "rows": len(X),
            "task": task,
            "classes": model.classes_.tolist() if classify else None,
            "columns": kinds,
            "estimate": asdict(model.estimate_),
            "leaderboard": board.reset_index().to_dict("records"),
            "seconds": seconds,
            "model": str(out),
        }
        print_json(result)
    else:
        print_leaderboard(board)
        print(f"Expected on new rows: {model.estimate_}.")
        print(inert(model.verdict_.over_baseline), inert(model.verdict_.over_best_single), sep="\n")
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
