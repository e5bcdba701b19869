"""Writing predictions, batch by batch, as CSV or Parquet."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+=@]|[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?")


def is_formula(cell: Any) -> bool:
    """Whether a spreadsheet would run this cell. Numbers and bare signs are safe."""
    if not isinstance(cell, str) or _HARMLESS.fullmatch(cell.strip(" ")):
        return False
    return cell.lstrip(" \n").startswith(_FORMULA_START)


def write_csv(batches: Iterable[pd.DataFrame], file: TextIO, exact: bool = False) -> list[str]:
    """Returns the texts that were given an apostrophe to keep them text."""
    escaped: dict[str, str] = {}

    def escapes(texts: Iterable[Any]) -> dict[str, str]:
        found = {} if exact else {text: f"'{text}" for text in texts if is_formula(text)}
        escaped.update(found)
        return found

    for number, frame in enumerate(batches):
        for name in frame.select_dtypes(exclude=["number", "bool", "datetime", "datetimetz"]):
            cells = frame[name].astype(object).map(str, na_action="ignore")
            if found := escapes(cells.unique()):
                frame[name] = cells.map(found).fillna(cells)
        frame = frame.rename(columns=escapes(frame.columns))
        frame.to_csv(file, index=False, header=not number, lineterminator="\n")
    return list(escaped)


def write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in batches)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
