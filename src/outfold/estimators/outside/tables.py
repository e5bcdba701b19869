"""The tables that `blend_predictions` is given: naming them, and finding their ids."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote

import numpy as np
import pandas as pd

from outfold.columns.formats import Options
from outfold.columns.frames import as_frame, has_names
from outfold.estimators.outside.columns import is_counter, is_whole
from outfold.files.frames import find_name
from outfold.files.names import loose_name, match_names
from outfold.files.reading import read_first
from outfold.files.writing import unescaped

_KIND_OF_FILE = re.compile(r"(?i)^oof[._-]|[._-]oof$")
_NO_PART_OF_A_NAME = {
    "oof",
    "test",
    "sub",
    "submission",
    "pred",
    "preds",
    "prediction",
    "predictions",
}


def by_name(sources: Any) -> dict[str, Any]:
    if isinstance(sources, Mapping) and sources:
        return {str(name): each for name, each in sources.items()}
    paths = [sources] if _is_file(sources) else sources
    if not (isinstance(paths, Sequence) and paths and all(map(_is_file, paths))):
        raise ValueError("Predictions must be a list of files, or a dict of tables by name.")
    stems = [Path(Path(each).name.removesuffix(".gz")).stem for each in paths]
    names = [unquote(_KIND_OF_FILE.sub("", each)) or each for each in stems]
    if len(set(names)) < len(names):
        names = list(map(str, paths))
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)} is given twice.")
    return dict(zip(names, paths, strict=True))


def pair_up(ours: Collection[str], theirs: Collection[str]) -> dict[str, str]:
    """For each of our names, any one of theirs that is the same or has the same telling words."""

    def telling(names: Collection[str]) -> dict[tuple[str, ...], str]:
        words = {name: re.findall(r"[^\W_]+", name.lower()) for name in names}
        shared = _NO_PART_OF_A_NAME | set.intersection(*map(set, words.values()))
        keys = {name: tuple(w for w in each if w not in shared) for name, each in words.items()}
        counts = Counter(keys.values())
        return {key: name for name, key in keys.items() if counts[key] == 1}

    same = {name: name for name in ours if name in theirs}
    right = {words: name for words, name in telling(theirs).items() if name not in same}
    return {name: right[words] for words, name in telling(ours).items() if words in right} | same


def _is_file(source: Any) -> bool:
    return isinstance(source, str | PathLike)


@dataclass
class OutsideTable:
    """A file, a frame, a series or an array, as a frame. `where` names it in a message."""

    source: Any
    where: str
    frame: pd.DataFrame
    notes: list[str]

    @classmethod
    def read(cls, source: Any, name: str, keep_case: bool = True) -> Self:
        notes: list[str] = []
        if _is_file(source):
            frame = unescaped(read_first(Path(source), Options(keep_case=keep_case), None, notes))
            return cls(source, str(source), frame, [f"In {source}: {note}" for note in notes])
        is_flat = not isinstance(source, Mapping) and np.ndim(source) == 1
        frame = pd.Series(source).to_frame() if is_flat else as_frame(source)
        if frame.index.name is not None and frame.index.name not in frame:
            frame = frame.reset_index()
        return cls(source, name, frame.rename(columns=str), notes)

    @property
    def is_array(self) -> bool:
        """Then its rows go by position, and its columns are the classes in their order."""
        source = self.source
        return not (_is_file(source) or has_names(source) or isinstance(source, pd.Series))

    def split(self, id_column: str | None) -> tuple[Any, pd.DataFrame]:
        """The ids, and the other columns. A table in memory with no such column has its index."""
        names = list(self.frame)
        if not _is_file(self.source) and not match_names([id_column or ""], names):
            return self.frame.index, self.frame
        if id_column is None:
            raise ValueError(
                f"The truth and the predictions share no column of ids by which to align "
                f"{self.where}. Give each file one, with the same name."
            )
        name = find_name(id_column, names, where=self.where)
        ids = self.frame[name]
        if _is_file(self.source) and ids.dtype.kind in "fM" and not is_whole(ids):
            options = Options(keep_case=True, kinds={name: "category"})
            ids = read_first(Path(self.source), options, None, [])[name]  # as they were written
        return ids, self.frame.drop(columns=name)


def find_id_column(truth: OutsideTable, first: OutsideTable, target: str | None) -> str | None:
    """Of the columns that both have: "id", or the first that could be one, or a row counter."""
    shared = match_names(list(first.frame), list(truth.frame))
    keys = [
        name
        for name, theirs in shared.items()
        if (column := first.frame[name]).is_unique
        and (column.dtype.kind != "f" or is_whole(column))
        and loose_name(theirs) != loose_name(target or "")
        and not first.is_array
    ]
    keys = [name for name in shared if loose_name(name) == "id"] + sorted(keys, key=is_counter)
    if not keys and first.is_array:
        keys = list(match_names(["id"], list(truth.frame)).values())
    if not keys and not _is_file(truth.source):  # its index stands for the predictions' ids
        keys = [*match_names(["id"], list(first.frame)), "row"]
    return next(iter(keys), None)
