"""Writing predictions, batch by batch, as CSV or Parquet."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from outfold.arrays import Array
from outfold.figures import some_of
from outfold.files.atomic import replacing

_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".jsonl", ".gz", ".zip")
_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+=@]|[-+](\d[\d.,]*|\.\d+)([eE][-+]?\d+)?%?")


def prediction_frame(
    predictions: Array, classes: Iterable[Any] | None, named: Any = None
) -> pd.DataFrame:
    """Values, or class probabilities after any `named` classes."""
    if classes is None:
        return pd.DataFrame({"prediction": predictions[:, 0]})
    frame = pd.DataFrame(predictions, columns=[f"probability_{label}" for label in classes])
    if named is not None:
        frame.insert(0, "prediction", named)
    return frame


def check_format(path: Path) -> None:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(f"Predictions are not written as {path.suffix}. Use .csv or .parquet.")


def write_table(batches: Iterable[pd.DataFrame], path: Path, exact: bool = False) -> list[str]:
    """Atomically, as the suffix says. Returns the texts that were escaped."""
    with replacing(path) as scratch:
        if path.suffix.lower() in (".parquet", ".pq"):
            _write_parquet(batches, scratch)
            return []
        with open(scratch, "w", encoding="utf-8", newline="") as text:
            return write_csv(batches, text, exact)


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


def unescaped(frame: pd.DataFrame) -> pd.DataFrame:
    """Without the apostrophes that `write_csv` adds."""

    def plain(text: Any) -> Any:
        is_escaped = isinstance(text, str) and text.startswith("'") and is_formula(text[1:])
        return text[1:] if is_escaped else text

    for name, column in list(frame.items()):
        if pd.api.types.infer_dtype(column) == "string" and column.str.startswith("'").any():
            frame[name] = column.map(plain)
    return frame.rename(columns=plain)


def describe_escapes(escaped: list[str]) -> str:
    return (
        f"Put an apostrophe before {some_of([repr(text[:40]) for text in escaped])} to keep it text"
    )


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in batches)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
