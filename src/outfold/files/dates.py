"""Dates and instants as people write them. Whether the day comes first is seen from all of them."""

import contextlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.files.cells import Cells, matching

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_PARTS = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<a>\d{{1,4}}|{_MONTH})(?:st|nd|rd|th)?(?P<mark>[-/.年 ]) ?"
    rf"(?P<b>\d{{1,2}}|{_MONTH})(?:st|nd|rd|th)?[-/.,月 ] ?(?P<c>\d{{1,4}})[.日]?"
    r"(?:(?:T|,? +)(?P<hour>\d{1,2})[:.](?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?P<half>[ap])?m? ?(?:Z|UTC|GMT)?(?:(?P<zone>[-+]\d\d):?(?P<zone_minute>\d\d)?)?)?$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d.*")
_HAS_ZONE = re.compile(r":.*[-+Z]")
_SERIAL_ZERO = np.datetime64("1899-12-30")
_LAST_SHORT_YEAR = 49  # 49 is 2049, and 50 is 1950


@dataclass
class Dates:
    """Instants in UTC, by `day_first` for each order that the column allows; None if all agree."""

    values: dict[bool | None, Array]
    codes: Array | None = None
    doubt: str = ""
    is_dotted: bool = False

    @property
    def day_first(self) -> bool | None:
        return next(iter(self.values)) if len(self.values) == 1 else None

    def read(self, day_first: bool | None) -> Array:
        values = self.values[self.day_first if len(self.values) == 1 else day_first]
        return values if self.codes is None else values[self.codes]


def parse_dates(cells: Cells, is_wanted: bool, given_order: bool | None) -> Dates | None:
    """None if the column is not dates, unless it `is_wanted` as such."""
    sample = cells.sample
    n_like = sum(
        bool(re.match(_PARTS, each) or re.fullmatch(r"\d{4}-\d\d", each)) for each in sample
    )
    if not is_wanted and n_like <= 0.7 * len(sample):
        return None
    if all(map(_ISO.fullmatch, sample)):
        zone = "UTC" if any(map(_HAS_ZONE.search, sample)) else None
        for column in cells.ways_to_cast():
            with contextlib.suppress(pa.ArrowInvalid):
                instants = pc.cast(column, pa.timestamp("us", zone)).cast(pa.timestamp("us"))
                return Dates({None: instants.to_numpy()})
    return _parse_spellings(cells, is_wanted, given_order)


def _parse_spellings(cells: Cells, is_wanted: bool, given_order: bool | None) -> Dates | None:
    texts = pc.replace_substring_regex(cells.values, r"^(\d{4})-(\d\d)$", r"\1-\2-01")
    texts = pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")
    found = pc.extract_regex(texts, _PARTS)
    parts = {each.name: pc.struct_field(found, each.name) for each in found.type}
    a, b, c = (_number(parts[key]) for key in "abc")
    is_year_first, has_full_year = matching(parts["a"], r"\d{4}"), matching(parts["c"], r"\d{4}")
    is_named = {key: matching(parts[key], r"\D+") for key in "ab"}
    is_open = ~is_year_first & ~is_named["a"] & ~is_named["b"]
    year = np.where(has_full_year, c, c + np.where(c > _LAST_SHORT_YEAR, 1900, 2000))
    # With a short year, 1.2.10 is more often a version, and 1 2 10 a list.
    is_no_date = is_open & ~has_full_year & ~matching(texts, r"\d+[-/].*|\d\d\.\d\d\.\d\d.*")
    year[is_no_date | ~(has_full_year | matching(parts["c"], r"\d\d"))] = np.nan
    year, seconds = np.where(is_year_first, a, year), _seconds(parts)

    values: dict[bool | None, Array] = {}
    for day_first in (True, False):
        leads = is_named["b"] | (is_open & day_first)
        month = np.where(is_year_first | leads, b, a)
        values[day_first] = _instants(
            year, month, np.where(is_year_first, c, np.where(leads, a, b)), seconds
        )
    if is_wanted and (is_serial := matching(texts, r"[2-7]\d{4}(?:\.\d+)?")).any():
        days = _number(texts.filter(is_serial))  # as a spreadsheet counts them
        for each in values.values():
            each[is_serial] = _SERIAL_ZERO + np.round(days * 86400).astype(int).astype("m8[s]")
    is_read = {order: ~np.isnat(each) for order, each in values.items()}
    if not is_wanted and not cells.are_mostly(is_read[True] | is_read[False]):
        return None
    only = {order: is_read[order] & ~is_read[not order] for order in values}
    proved, is_dotted = (
        [order for order in values if only[order].any()],
        matching(parts["mark"], r"\."),
    )
    if len(proved) > 1 and given_order is None:
        raise ValueError(
            f"{cells.name!r} has dates with the day first, such as {cells.example(only[True])}, "
            f"and with the month first, such as {cells.example(only[False])}. Write them one way, "
            "or pass --day-first or --month-first to count the others as missing."
        )
    if proved:
        order = proved[0] if len(proved) == 1 else given_order
        return Dates({order: values[order]}, cells.codes, is_dotted=bool(is_dotted.any()))
    differs = is_read[True] & (values[True] != values[False])
    if not differs.any():
        return Dates({None: values[True]}, cells.codes)
    return Dates(values, cells.codes, cells.example(differs), bool(is_dotted[differs].all()))


def _number(texts: pa.Array) -> Array:
    """Digits or a month's name as a number, and anything else as NaN."""
    months = pc.index_in(pc.utf8_lower(pc.utf8_slice_codeunits(texts, 0, 3)), pa.array(_MONTHS))
    digits = pc.if_else(matching(texts, r"[-+]?[\d.]+"), texts, None).cast(pa.float64())
    return np.array(
        pc.coalesce(digits, pc.add(months.cast(pa.float64()), 1)).to_numpy(zero_copy_only=False)
    )


def _seconds(parts: dict[str, pa.Array]) -> Array:
    keys = ("hour", "minute", "second", "zone", "zone_minute")
    hour, minute, second, zone, zone_minute = (np.nan_to_num(_number(parts[key])) for key in keys)
    is_valid = (hour <= 24) & (minute < 60) & (second < 61)
    hour = np.where(matching(parts["half"], "(?i:[ap])"), hour % 12, hour)
    hour += 12 * matching(parts["half"], "(?i:p)")
    ahead = 60 * zone + np.copysign(zone_minute, zone)
    return np.where(is_valid, 60 * (60 * hour + minute - ahead) + second, np.nan)


def _instants(year: Array, month: Array, day: Array, seconds: Array) -> Array:
    is_valid = (month >= 1) & (month <= 12) & (day >= 1) & ~np.isnan(year + seconds)
    months = (
        np.where(is_valid, 12 * (year - 1970) + month - 1, 0).astype(int).astype("datetime64[M]")
    )
    dates = months + np.where(is_valid, day - 1, 0).astype(int).astype("timedelta64[D]")
    is_valid &= dates.astype("datetime64[M]") == months
    instants = dates + np.round(np.nan_to_num(seconds) * 1e6).astype(np.int64).astype(
        "timedelta64[us]"
    )
    return np.where(is_valid, instants, np.datetime64("NaT", "us"))


def as_series(instants: Array) -> pd.Series:
    counts = instants.astype("M8[us]", copy=False).view(np.int64)  # which pandas does not copy
    return pd.Series(pd.DatetimeIndex(counts, dtype="datetime64[us, UTC]", copy=False), copy=False)
