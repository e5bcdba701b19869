"""Reading a later file as a model's training file was read."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outfold.columns.formats import Options, Reading
from outfold.columns.frames import find_columns
from outfold.columns.parser import Parser
from outfold.files.frames import (
    find_name,
    is_string,
    needs_parsing,
    to_pandas,
    typed_frame,
    with_target,
    without_empty_columns,
)
from outfold.files.names import match_names
from outfold.files.opening import Clues, Opened, open_table
from outfold.files.sources import open_source

_MOST_WORDS_AS_CLUES = 300


@dataclass(frozen=True)
class Expected:
    """What a model needs of a later file. `kinds` is by every training column, in their order."""

    kinds: dict[str, str]
    levels: dict[str, list[str]]
    classes: list[Any] | None
    are_named: bool
    reading: Reading | None
    for_scoring: dict[str, str] = field(default_factory=dict)  # kinds of columns that it may have
    lists_all_of: Collection[str] = ()  # the columns whose `levels` are all that training had

    @property
    def labels(self) -> dict[str, Any]:
        """The classes by their text, unless they are numbers."""
        return {str(each): each for each in self.classes or () if type(each) not in (int, float)}


def read_like_training(
    path: Path, options: Options, expected: Expected, notes: list[str], target: str | None = None
) -> Iterator[tuple[pd.DataFrame, pa.Table]]:
    """Batches of the model's columns, then any target, each with all its cells as they are."""
    reading = expected.reading or Reading({}, list(expected.kinds))
    missing = [*reading.missing, *options.missing]
    options = replace(options, missing=missing, keep_case=options.keep_case or reading.keep_case)
    words = [word for each in expected.levels.values() for word in each[:_MOST_WORDS_AS_CLUES]]
    expects_header = reading.has_header and expected.are_named
    names = [*expected.kinds, *filter(None, [target])]
    clues = Clues(names, words, expects_header, True, reading.encoding)
    kinds = {name: kind for name, kind in expected.kinds.items() if kind != "ignored"}

    with open_source(path) as source, open_table(source, options, clues, notes) as opened:
        parser = None
        for batch in filter(len, opened.batches):
            if parser is None:
                names = _later_names(opened, batch, list(kinds), reading, clues, options.header)
                levels = expected.levels
                if target is not None:
                    target = find_name(target, names, opened)
                    kinds |= {
                        name: kind for name, kind in expected.for_scoring.items() if name in names
                    }
                    kinds[target] = "category" if expected.labels else "number"
                    levels = levels | {target: list(expected.labels)}
                known, complete = reading.for_kinds(kinds), expected.lists_all_of
                parser = Parser(options, notes, known, opened.separator, levels, complete)
            raw = batch.rename_columns(names)
            is_text = {
                name: not opened.is_typed
                or needs_parsing(raw[name], kind)
                or (name in reading.formats and reading.formats[name].kind == "category")
                or (name in expected.lists_all_of and is_string(raw[name]))
                for name, kind in kinds.items()
            }
            yield typed_frame(raw, is_text, parser, target, missing), raw
        if parser is None:
            raise ValueError(f"{opened.name} has no rows below its header.")
        parser.finish()


def read_whole(
    path: Path,
    options: Options,
    expected: Expected,
    target: str | None,
    notes: list[str],
    with_others: bool = False,
) -> pd.DataFrame:
    """Any target is the last column, and rows without one are left out."""
    frames = []
    for typed, raw in read_like_training(path, options, expected, notes, target):
        others = [name for name in raw.column_names if with_others and name not in typed]
        frames.append(
            pd.concat([to_pandas(raw.select(others)), typed], axis=1) if others else typed
        )
    frame = pd.concat(frames, ignore_index=True)
    if target is None:
        return frame
    target, labels = frame.columns[-1], expected.labels
    frame = with_target(frame, target, len(frame), notes)
    if any(type(each) is not str for each in labels.values()):
        frame[target] = frame[target].astype(object).map(lambda text: labels.get(text, text))
    return frame


def _later_names(
    opened: Opened,
    batch: pa.Table,
    needed: list[str],
    reading: Reading,
    clues: Clues,
    header: bool | None,
) -> list[str]:
    """The file's columns under the model's names."""
    found = match_names(list(dict.fromkeys([*needed, *reading.names])), opened.names)
    is_by_name = opened.has_header and (clues.expects_header or found.keys() >= set(needed))
    if is_by_name or (clues.expects_header and header is not False):
        if not opened.has_header:
            raise ValueError(
                f"{opened.name} has no header that names the model's columns. If they are in the "
                "order of training, pass `header=False`."
            )
        ours = {theirs: name for name, theirs in found.items()}
        names = [ours.get(name, name) for name in opened.names]
        if len(names) == 1 < len(needed):
            raise ValueError(
                f"{opened.name} was read as one column, {names[0][:60]!r}, so {opened.cure}."
            )
        find_columns(needed, names)
        return names
    n_filled = (
        batch.num_columns if opened.is_typed else without_empty_columns(batch, False).num_columns
    )
    fitting = [
        order
        for order in (reading.names, [name for name in reading.names if name != reading.target])
        if n_filled <= len(order) <= batch.num_columns and set(needed) <= set(order)
    ]
    if not fitting or fitting[0][: len(fitting[-1])] != fitting[-1]:
        raise ValueError(
            f"The {batch.num_columns} columns of {opened.name} cannot be matched by position to "
            f"the {len(reading.names)} of training. Give it those, with or without the target."
        )
    return [*fitting[0], *(f"extra column {n}" for n in range(len(fitting[0]), batch.num_columns))]
