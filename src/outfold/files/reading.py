"""Reading a table from a delimited text file or from Parquet."""

import io
import tempfile
import warnings
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import charset_normalizer
import duckdb
import pandas as pd

from outfold.files.cells import type_column

_SNIFFED_CHARACTERS = 200_000


def read_table(
    path: str | PathLike[str],
    *,
    separator: str | None = None,
    encoding: str | None = None,
    kinds: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or Parquet file as the command line does.

    Parameters
    ----------
    path : a file whose first row names the columns
    separator, encoding : str, optional
        Detected unless given.
    kinds : dict, optional
        "number", "datetime" or "category" by column name, in place of what the cells suggest.
        Pass a model's `column_kinds_` to read a later file as its training file was read.
    """
    path = Path(path)
    with open(path, "rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        return _read_parquet(path)
    cells = _read_cells(path, separator, encoding)
    typed = {name: type_column(cells[name], (kinds or {}).get(name)) for name in cells}
    return pd.DataFrame(typed, copy=False)


def _read_parquet(path: Path) -> pd.DataFrame:
    literal = "".join(f"[{sign}]" if sign in "*?[" else sign for sign in str(path.resolve()))
    try:
        with duckdb.connect() as database:
            database.execute("SET TimeZone = 'UTC'")
            return database.read_parquet(literal, hive_partitioning=False).df()
    except duckdb.Error as error:
        raise ValueError(f"{path} cannot be read as Parquet: {error}") from error


def _read_cells(path: Path, separator: str | None, encoding: str | None) -> pd.DataFrame:
    text = _decode(path, encoding).removeprefix("\ufeff").lstrip("\r\n")
    if not text.strip():
        raise ValueError(f"{path} is empty.")
    separator = separator or _find_separator(text[:_SNIFFED_CHARACTERS])
    has_one_column = separator not in text.partition("\n")[0]
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            rows = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                header=None,
                dtype=str,
                na_filter=False,
                skipinitialspace=True,
                skip_blank_lines=not has_one_column,  # there, a blank line is a missing cell
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        raise ValueError(
            f"{path} is not a table with the separator {separator!r}: {str(error).strip()}. "
            "Correct that line, or name the separator."
        ) from error
    names = [name.strip() or f"column {at + 1}" for at, name in enumerate(rows.iloc[0])]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"The first row of {path} has {repeated[0]!r} twice. It must give each column its own "
            "name."
        )
    return rows.iloc[1:].set_axis(names, axis=1).reset_index(drop=True)


def _decode(path: Path, encoding: str | None) -> str:
    if encoding is not None:
        try:
            return path.read_bytes().decode(encoding)
        except (LookupError, UnicodeDecodeError) as error:
            raise ValueError(f"{path} cannot be read as {encoding}: {error}.") from error
    match = charset_normalizer.from_path(path).best()
    if match is None:
        raise ValueError(
            f"{path} is neither text nor Parquet. Save it as CSV, or name its encoding."
        )
    return str(match)


def _find_separator(sample: str) -> str:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "sample.csv")
        copy.write_text("\n".join(sample.splitlines()), encoding="utf-8")
        query = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, all_varchar = true)"
        try:
            return str(database.execute(query, [str(copy)]).fetchall()[0][0])
        except duckdb.Error as error:
            raise ValueError("The separator could not be detected. Please name it.") from error
