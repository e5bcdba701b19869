"""Labelled files as X and y."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from outfold.cli.terminal import say
from outfold.files.formats import Options
from outfold.files.later import Expected, read_whole

_MOST_WHOLE_NUMBER_CLASSES = 10


@contextmanager
def noting() -> Iterator[list[str]]:
    """A list for a reader's notes, which are shown even if it fails, as they may say why."""
    notes: list[str] = []
    try:
        yield notes
    finally:
        for note in notes:
            say(note)


def is_classification(y: pd.Series, task: str | None) -> bool:
    if y.dtype.kind == "M":
        raise ValueError(
            f"The target {y.name!r} holds dates. Name it with --category to predict them."
        )
    is_number, n_distinct = y.dtype.kind in "iuf", y.nunique()
    if task is not None:
        return task == "classification"
    if is_number:
        are_few = n_distinct <= min(_MOST_WHOLE_NUMBER_CLASSES, len(y) / 3)
        return bool(n_distinct <= 2 or (are_few and (y % 1 == 0).all()))
    if n_distinct > max(2 * _MOST_WHOLE_NUMBER_CLASSES, len(y) / 2):
        raise ValueError(
            f"The target {y.name!r} has {n_distinct:,} different values in {len(y):,} rows, such "
            "as "
            f"{str(y.iloc[0])[:40]!r}, and they are not numbers. Check --target, or pass --task."
        )
    return True


def as_labels(y: pd.Series) -> pd.Series:
    """A classifier takes no fractions, so those become their text."""
    if y.dtype.kind != "f":
        return y
    return y.astype("int64") if (y % 1 == 0).all() else y.map("{:.15g}".format)


def read_with_truth(
    file: Path, options: Options, expected: Expected, target: str
) -> tuple[pd.DataFrame, pd.Series]:
    with noting() as notes:
        X = read_whole(file, options, expected, target, notes)
    y = X.pop(X.columns[-1])
    return X, y if expected.classes is None else as_labels(y)


def task_name(classes: Sized | None) -> str:
    return "regression" if classes is None else "binary" if len(classes) == 2 else "multiclass"
