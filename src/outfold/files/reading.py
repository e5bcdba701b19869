"""Reading a table from a file: afresh, or as a model's training file was read."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outfold.columns.formats import ATTRIBUTE, Options, Reading
from outfold.columns.frames import find_columns
from outfold.columns.parser import Parser
from outfold.files.frames import (
    find_name,
    is_filled,
    needs_parsing,
    typed_frame,
    with_target,
    without_empty_columns,
)
from outfold.files.like_training import Expected, read_whole
from outfold.files.opening import Clues, open_table
from outfold.files.sources import open_source
from outfold.notices import warn


def read_table(
    path: str | PathLike[str],
    *,
    target: str | int | None = None,
    like: Any = None,
    kinds: Mapping[str, str] | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    quote: str = '"',
    sheet: str | int | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: Sequence[str] = (),
    keep_case: bool = False,
) -> pd.DataFrame:
    """Read CSV, Parquet, Excel or JSON Lines as the command line does.

    Whatever is skipped, merged or cannot be read gives a warning. A model that is fitted on the
    result remembers how it was read.

    Parameters
    ----------
    path : a file, which may be compressed with gzip or zip; "-" is standard input
    target : name, position from 1, or "last", optional
        Rows in which it is missing are left out.
    like : a fitted stack or blend, optional
        Read its columns as they were read in training, and any others as text.
    kinds : dict by column name, optional
        "number", "datetime" or "category", in place of what the cells suggest.
    separator, encoding, sheet, header : optional
        Found from the file unless given.
    quote : str
        The character around cells that hold a separator, or "none".
    decimal : "." or ",", optional
    day_first : bool, optional
        For columns that the file leaves in doubt.
    missing : list of str
        Further spellings of a missing cell.
    keep_case : bool
        Do not merge words that differ only by case.
    """
    missing = [missing] if isinstance(missing, str) else missing
    options = Options(
        separator,
        encoding,
        quote,
        sheet,
        header,
        decimal,
        day_first,
        missing,
        keep_case,
        kinds or {},
    )
    notes: list[str] = []
    target = None if target is None else str(target)
    if like is None:
        frame = read_first(Path(path), options, target, notes)
    else:
        frame = read_whole(Path(path), options, _expected_by(like), target, notes, with_others=True)
    warn(*notes)
    return frame


def _expected_by(model: Any) -> Expected:
    model = next(iter(getattr(model, "targets_", {"": model}).values()))
    if not hasattr(model, "predictor_"):
        raise ValueError("`like` must be a fitted stack or blend.")
    return model.predictor_.expected()


def read_first(path: Path, options: Options, target: str | None, notes: list[str]) -> pd.DataFrame:
    """The whole table, with its `Reading` as an attribute."""
    clues = Clues([*options.kinds, *filter(None, [target])])
    with open_source(path) as source, open_table(source, options, clues, notes) as opened:
        find_columns(opened.names, opened.names)
        table = pa.concat_tables(batch.rename_columns(opened.names) for batch in opened.batches)
    if not len(table):
        raise ValueError(f"{opened.name} has no rows below its header.")
    table = table if opened.is_typed else without_empty_columns(table, opened.has_header)
    names, n_rows = table.column_names, len(table)
    kinds = {find_name(name, names, opened): kind for name, kind in options.kinds.items()}
    target = None if target is None else find_name(target, names, opened)
    # Rows without a target go first, so that broken ones do not spoil the typing.
    if target is not None and not opened.is_typed and not (kept := is_filled(table[target])).all():
        table = table.filter(kept)

    parser = Parser(replace(options, kinds=kinds), notes, separator=opened.separator)
    is_text = {
        name: not opened.is_typed or needs_parsing(table[name], kinds.get(name)) for name in names
    }
    frame = typed_frame(table, is_text, parser, target, options.missing)
    parser.finish()
    reading = Reading(
        parser.formats,
        names,
        target,
        opened.has_header,
        opened.separator,
        [*options.missing],
        options.keep_case,
        opened.encoding,
    )
    frame.attrs[ATTRIBUTE] = reading.to_text()
    return frame if target is None else with_target(frame, target, n_rows, notes)
