"""The kind of a column whose cells are already typed, and its numbers or days."""

import re
from datetime import date, datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from outfold.arrays import Array, sample_rows

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
SECONDS_PER_DAY = 86400
_FEWEST_WORDS_IN_TEXT, _FEWEST_TEXTS = 3, 20
# By position in `date_parts`, after how much each part of the calendar comes round again.
PERIODS = {2: 12.0, 3: 365.25 / 12, 4: 7.0, 5: 365.25, 6: 24.0}
CYCLE_DAYS = {2: 365.25, 3: 365.25 / 12, 4: 7.0, 5: 365.25, 6: 1.0}
NUMBER_CELLS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_}
_ISO_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")


def is_number_dtype(dtype: Any) -> bool:
    return bool(dtype.kind in "biuf")


def held_kind(column: pd.Series) -> str | None:
    """ "number" or "datetime" if every cell is already such an object."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: see column {column.name!r}.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return None
    if column.dtype.kind in "mM":
        return "number" if column.dtype.kind == "m" else "datetime"
    inferred = types.infer_dtype(column, skipna=True)
    if inferred in _NUMBERS or inferred.startswith("timedelta"):
        return "number"
    return "datetime" if inferred in ("datetime64", "datetime", "date", "period") else None


def infer_kind(column: pd.Series) -> str:
    """ "number", "datetime", "text" or "category". Strings are not parsed here."""
    if held := held_kind(column):
        return held
    if types.infer_dtype(column) == "string" and len(column.array.unique()) > _FEWEST_TEXTS:
        sample = column.iloc[sample_rows(len(column), 1000)].dropna().tolist()
        is_varied = len(set(sample)) > max(_FEWEST_TEXTS, 0.3 * len(sample))
        words = sum(len(value.split(maxsplit=20)) for value in sample)
        if is_varied and words >= _FEWEST_WORDS_IN_TEXT * len(sample):
            return "text"
    return "category"


def to_numbers(column: pd.Series) -> Array:
    if column.dtype.kind == "m" or types.infer_dtype(column, skipna=True).startswith("timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
    return np.asarray(column.astype(object).where(column.notna(), np.nan), float)


def to_days(column: pd.Series) -> Array:
    """Days since 1970 in UTC, so that one instant is one number however it was written."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
        column = pd.to_datetime(column.astype(object), utc=True)
    microseconds = column.to_numpy(dtype="datetime64[us]")
    days = microseconds.astype(np.int64) / (1e6 * SECONDS_PER_DAY)
    return np.where(np.isnat(microseconds), np.nan, days)


def cells_to_numbers(rows: list[list[Any]]) -> Array:
    if not {type(cell) for row in rows for cell in row} <= NUMBER_CELLS:
        raise TypeError("these need `to_numbers`")
    return np.array(rows, float)


def cell_to_days(cell: Any) -> float:
    if isinstance(cell, str) and _ISO_INSTANT.fullmatch(cell):
        cell = datetime.fromisoformat(cell)
    if type(cell) not in (date, datetime, pd.Timestamp):
        raise TypeError("this needs `to_days`")
    microseconds = int(pd.Timestamp(cell).to_datetime64().astype("datetime64[us]").view(np.int64))
    return microseconds / (1e6 * SECONDS_PER_DAY)


def date_parts(days: Array) -> Array:
    """The instant, its day, and the month, day of month, weekday, day of year and hour."""
    whole = np.floor(np.nan_to_num(days))
    dates = whole.astype("datetime64[D]")
    months, years = dates.astype("datetime64[M]"), dates.astype("datetime64[Y]")
    calendar = [(months - years), (dates - months), (dates - years)]
    month, day_of_month, day_of_year = (part.astype(float) for part in calendar)
    hour = np.round((days - whole) * 24, 4)
    parts = np.column_stack([days, whole, month, day_of_month, (whole + 3) % 7, day_of_year, hour])
    parts[np.isnan(days)] = np.nan
    return parts
