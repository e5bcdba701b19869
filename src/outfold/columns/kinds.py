"""Reading one column as numbers, levels or instants, the same way in training and afterwards."""

import re
from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types

from outfold.arrays import Array, sample_rows

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean"}
_TRUTH = {"True": 1, "true": 1, "TRUE": 1, "False": 0, "false": 0, "FALSE": 0}
_MISSING_LEVEL = ""
_N_COMMON = 10
_SHARE_THAT_IDENTIFIES, _FEWEST_THAT_IDENTIFY = 0.9, 20
_SECONDS_PER_DAY = 86400
_FEWEST_WORDS_IN_TEXT, _FEWEST_TEXTS = 3, 20
# By position in `date_parts`, after how much each part of the calendar comes round again.
PERIODS = {2: 12.0, 3: 365.25 / 12, 4: 7.0, 5: 365.25, 6: 24.0}
CYCLE_DAYS = {2: 365.25, 3: 365.25 / 12, 4: 7.0, 5: 365.25, 6: 1.0}
_NUMBER_CELLS = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32, np.bool_}
_ISO_INSTANT = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?")


def is_number_dtype(dtype: Any) -> bool:
    return bool(dtype.kind in "biuf")


def infer_kind(column: pd.Series) -> str:
    """ "number", "datetime", "text" or "category", by dtype: strings of digits are categories."""
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: see column {column.name!r}.")
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    if column.dtype.kind in "mM":
        return "number" if column.dtype.kind == "m" else "datetime"
    inferred = types.infer_dtype(column, skipna=True)
    if inferred in _NUMBERS or inferred.startswith("timedelta"):
        return "number"
    if inferred in ("datetime64", "datetime", "date", "period"):
        return "datetime"
    if inferred == "string" and len(column.array.unique()) > _FEWEST_TEXTS:
        sample = column.iloc[sample_rows(len(column), 1000)].dropna().tolist()
        is_varied = len(set(sample)) > max(_FEWEST_TEXTS, 0.3 * len(sample))
        words = sum(len(value.split(maxsplit=20)) for value in sample)
        if is_varied and words >= _FEWEST_WORDS_IN_TEXT * len(sample):
            return "text"
    return "category"


def to_numbers(column: pd.Series) -> Array:
    if column.dtype.kind == "m" or types.infer_dtype(column, skipna=True).startswith("timedelta"):
        return pd.to_timedelta(column).dt.total_seconds().to_numpy(float, na_value=np.nan)
    cells = _blanks_missing(column).map(lambda cell: _TRUTH.get(cell, cell))
    return np.asarray(
        _check_all_read(cells, pd.to_numeric(cells, errors="coerce"), "numbers"), float
    )


def to_days(column: pd.Series) -> Array:
    """Days since 1970 in UTC, so that one instant is one number however it was written."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if column.dtype.kind != "M" or isinstance(column.dtype, pd.ArrowDtype):
        cells = _blanks_missing(column)
        instants = pd.to_datetime(cells, utc=True, format="ISO8601", errors="coerce")
        column = _check_all_read(cells, instants, "dates (as text, write 2021-12-31)")
    microseconds = column.to_numpy(dtype="datetime64[us]")
    days = microseconds.astype(np.int64) / (1e6 * _SECONDS_PER_DAY)
    return np.where(np.isnat(microseconds), np.nan, days)


def cells_to_numbers(rows: list[list[Any]]) -> Array:
    if not {type(cell) for row in rows for cell in row} <= _NUMBER_CELLS:
        raise TypeError("these need `to_numbers`")
    return np.array(rows, float)


def cell_to_days(cell: Any) -> float:
    if isinstance(cell, str) and _ISO_INSTANT.fullmatch(cell):
        cell = datetime.fromisoformat(cell)
    if type(cell) not in (date, datetime, pd.Timestamp):
        raise TypeError("this needs `to_days`")
    microseconds = int(pd.Timestamp(cell).to_datetime64().astype("datetime64[us]").view(np.int64))
    return microseconds / (1e6 * _SECONDS_PER_DAY)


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


def _blanks_missing(column: pd.Series) -> pd.Series:
    cells = column.astype(object)
    is_blank = cells.map(lambda cell: isinstance(cell, str) and not cell.strip()).astype(bool)
    return cells.mask(is_blank | cells.isna(), None)


def _check_all_read(cells: pd.Series, read: pd.Series, expected: str) -> pd.Series:
    unread = cells[(read.isna() & cells.notna()).to_numpy()]
    if len(unread):
        raise ValueError(
            f"Column {cells.name!r} held {expected} in training, but {len(unread)} of its values "
            f"here do not, such as {unread.iloc[0]!r}. Correct them or leave them blank."
        )
    return read


@dataclass
class Levels:
    """Levels, commonest first. Missing is a level, and an unseen one gets the next code.

    Where nearly every value occurs once, as e-mail addresses do, those count as unseen.
    """

    names: list[str]
    n_repeated: int
    common_shares: list[float]  # of the rows, for the first few levels
    single_share: float  # of the rows, for all levels that occur once

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        counts = count_levels(column)
        names, n_repeated = list(counts), sum(count > 1 for count in counts.values())
        n_single, n_filled = len(counts) - n_repeated, len(column) - counts.get(_MISSING_LEVEL, 0)
        if n_single >= max(_SHARE_THAT_IDENTIFIES * n_filled, _FEWEST_THAT_IDENTIFY):
            names = names[:n_repeated]
        shares = [counts[name] / len(column) for name in names[:_N_COMMON]]
        return cls(names, n_repeated, shares, n_single / len(column))

    @property
    def n_codes(self) -> int:
        """That the training rows have."""
        has_unseen = self.single_share > 0 and len(self.names) == self.n_repeated
        return len(self.names) + has_unseen

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    def code(self, cell: Any) -> int:
        if type(cell) is not str:
            if type(cell) not in _NUMBER_CELLS:
                raise TypeError("this needs `encode`")
            cell = cell.item() if isinstance(cell, np.generic) else cell
            cell = _MISSING_LEVEL if cell is None or cell != cell else _level_name(cell)
        return self._code_of.get(cell, len(self.names))

    def encode(self, column: pd.Series) -> Array:
        codes, names = _factorize(column)
        unseen = len(self.names)
        return np.array([self._code_of.get(name, unseen) for name in names], np.int32)[codes]


def count_levels(column: pd.Series) -> dict[str, int]:
    """The rows of each level, commonest first, and then by name."""
    codes, names = _factorize(column)
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes).tolist(), strict=False):
        counts[name] += count
    return dict(sorted((+counts).items(), key=lambda each: (-each[1], each[0])))


def _factorize(column: pd.Series) -> tuple[Array, Array]:
    """Codes into a list of level names that ends with the missing level."""
    try:
        codes, values = column.array.factorize()
    except TypeError:  # cells that cannot be hashed, such as lists
        codes, values = column.map(str, na_action="ignore").array.factorize()
    names = [*map(_level_name, np.asarray(values, dtype=object)), _MISSING_LEVEL]
    return np.where(codes < 0, len(values), codes), np.array(names, dtype=object)


def _level_name(value: Any) -> str:
    # One blank cell turns a column of whole numbers into floats; 1.0 is still the level 1.
    is_whole = isinstance(value, float | np.floating) and value.is_integer()
    return str(int(value) if is_whole else value)


def _as_times(column: pd.Series) -> Array:
    if is_number_dtype(column.dtype):
        return np.asarray(column)
    try:
        is_number = infer_kind(column) == "number"
        return to_numbers(column) if is_number else to_days(column)
    except ValueError:
        raise ValueError(
            f"The time column {column.name!r} must hold numbers or dates, but has values such as "
            f"{column.iloc[0]!r}."
        ) from None


def ranks_in_time(column: pd.Series) -> Array:
    return np.asarray(np.unique(_as_times(column), return_inverse=True)[1])
