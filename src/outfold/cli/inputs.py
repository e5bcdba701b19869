"""Labelled files as X and y."""

from collections.abc import Iterator, Sized
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.cli.terminal import say
from outfold.columns.formats import Options
from outfold.ensemble.predictor import Predictor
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
    file: Path, options: Options, expected: Expected, target: str, with_others: bool = False
) -> tuple[pd.DataFrame, pd.Series]:
    with noting() as notes:
        X = read_whole(file, options, expected, target, notes, with_others)
    y = X.pop(X.columns[-1])
    return X, y if expected.classes is None else as_labels(y)


def read_rows(predictor: Predictor, file: Path, options: Options) -> Any:
    with noting() as notes:
        frame = read_whole(file, options, predictor.expected(), None, notes)
    return predictor.members.from_file(frame)


def task_name(classes: Sized | None) -> str:
    return "regression" if classes is None else "binary" if len(classes) == 2 else "multiclass"
