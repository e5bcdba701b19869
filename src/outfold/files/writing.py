"""Writing predictions, batch by batch, as CSV, Parquet or a workbook."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from outfold.arrays import Array
from outfold.columns.cells import as_text
from outfold.figures import some_of
from outfold.files.atomic import replacing

_OTHER_FORMATS = (".xls", ".ods", ".tsv", ".json", ".jsonl", ".gz", ".zip")
_MOST_SHEET_ROWS, _MOST_SHEET_COLUMNS, _LONGEST_SHEET_TEXT = 2**20, 2**14, 2**15 - 1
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
        raise ValueError(
            f"Predictions are not written as {path.suffix}. Use .csv, .parquet or .xlsx."
        )


def write_table(batches: Iterable[pd.DataFrame], path: Path, exact: bool = False) -> list[str]:
    """Atomically, as the suffix says. Returns the texts that were escaped."""
    with replacing(path) as scratch:
        if path.suffix.lower() in (".parquet", ".pq"):
            _write_parquet(batches, scratch)
            return []
        if path.suffix.lower() == ".xlsx":
            _write_workbook(batches, scratch)
            return []
        with open(scratch, "w", encoding="utf-8", newline="") as text:
            return write_csv(batches, text, exact)


def is_formula(cell: Any) -> bool:
    """Whether a spreadsheet would run this cell. Numbers and bare signs are safe."""
    if not isinstance(cell, str) or _HARMLESS.fullmatch(cell.strip(" ")):
        return False
    return cell.lstrip(" \n").startswith(_FORMULA_START)


def with_python_cells(frame: pd.DataFrame) -> pd.DataFrame:
    """pandas shows an Arrow UUID as its bytes, and cannot convert Arrow's views of strings."""
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        if isinstance(dtype, pd.ArrowDtype) and (
            isinstance(held := dtype.pyarrow_dtype, pa.BaseExtensionType)
            or held in (pa.string_view(), pa.binary_view())
            or pa.types.is_nested(held)
        ):
            frame[name] = pd.Series(list(frame[name]), frame.index, object)
    return frame


def write_csv(batches: Iterable[pd.DataFrame], file: TextIO, exact: bool = False) -> list[str]:
    """Returns the texts that were given an apostrophe to keep them text."""
    escaped: dict[str, str] = {}

    def escapes(texts: Iterable[Any]) -> dict[str, str]:
        found = {} if exact else {text: f"'{text}" for text in texts if is_formula(text)}
        escaped.update(found)
        return found

    for number, frame in enumerate(map(with_python_cells, batches)):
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


def _write_workbook(batches: Iterable[pd.DataFrame], path: Path) -> None:
    import xlsxwriter

    with xlsxwriter.Workbook(path, {"constant_memory": True}) as workbook:
        sheet, n_rows = workbook.add_worksheet(), 0
        for frame in map(with_python_cells, batches):
            rows = [*([] if n_rows else [frame.columns]), *frame.astype(object).to_numpy()]
            if n_rows + len(rows) > _MOST_SHEET_ROWS or frame.shape[1] > _MOST_SHEET_COLUMNS:
                raise ValueError(
                    f"A sheet holds at most {_MOST_SHEET_ROWS:,} rows and {_MOST_SHEET_COLUMNS:,} "
                    "columns. Write .csv or .parquet."
                )
            for number, row in enumerate(rows, n_rows):
                for column, cell in enumerate(row):
                    _write_cell(sheet, number, column, cell)
            n_rows += len(rows)


def _write_cell(sheet: Any, row: int, column: int, cell: Any) -> None:
    """By its type, so that text never becomes a formula, a link or a number."""
    if isinstance(cell, bool):
        sheet.write_boolean(row, column, cell)
    elif isinstance(cell, int | float) and abs(cell) < (
        1e15 if isinstance(cell, int) else math.inf
    ):
        sheet.write_number(row, column, cell)
    elif (
        len(text := "" if cell is pd.NA or cell is pd.NaT else as_text(cell)) > _LONGEST_SHEET_TEXT
    ):
        raise ValueError(
            f"A sheet's cell holds at most {_LONGEST_SHEET_TEXT:,} characters, and row {row + 1:,} "
            "has more. Write .csv or .parquet."
        )
    elif text:
        sheet.write_string(row, column, text)


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    from pyarrow import parquet

    tables = (pa.Table.from_pandas(frame, preserve_index=False) for frame in batches)
    first = next(tables)
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
