"""Labelled files as X and y."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from outfold.cli.terminal import say
from outfold.columns.formats import Options
from outfold.files.labels import as_labels
from outfold.files.like_training import Expected, read_whole


@contextmanager
def noting() -> Iterator[list[str]]:
    """A list for a reader's notes, which are shown even if it fails, as they may say why."""
    notes: list[str] = []
    try:
        yield notes
    finally:
        for note in notes:
            say(note)


def read_with_truth(
    file: Path, options: Options, expected: Expected, target: str
) -> tuple[pd.DataFrame, pd.Series]:
    with noting() as notes:
        X = read_whole(file, options, expected, target, notes)
    y = X.pop(X.columns[-1])
    return X, y if expected.classes is None else as_labels(y)


def task_name(classes: Sized | None) -> str:
    return "regression" if classes is None else "binary" if len(classes) == 2 else "multiclass"
