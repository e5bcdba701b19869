"""Dates and instants as people write them. Whether the day comes first is seen from all of them."""

import contextlib
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.cells import Cells, Doubt, matching, replaced
from outfold.columns.times import to_seconds

_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_FIELD = rf"(?:\d{{1,4}}|(?:{_MONTH})[a-z]*)(?:st|nd|rd|th)?"
INSTANT = (
    r"(?i:(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<day>{_FIELD}[-/.年 ] ?{_FIELD}[-/.,月 ] ?\d{{1,4}}[.日]?|\d{{4}}-\d\d)"
    r"(?:(?:T|,? +)(?P<clock>[0-2]?\d[:.][0-5]\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?)"
    r" ?(?:Z|UTC|GMT)?(?P<zone>[-+]\d\d(?::?\d\d)?)?)?)"
)
_AS_THREE_WORDS = (
    (r"^(\d{4}-\d\d)$", r"\1-01"),
    # With a short year, 1.2.10 is more often a version, and 1 2 10 a list.
    (r"^(?:\d\.\d+\.|\d\d\.\d\.|\d\d? \d+ )\d\d\.?$", ""),
    (rf"({_MONTH})[a-z]*|(\d)(?:st|nd|rd|th)", r"\1\2"),
    (r"[^0-9a-z]+", " "),
    (r"^(\w{1,3} \w+) ([0-4]\d) ?$", r"\1 20\2"),
    (r"^(\w{1,3} \w+) ([5-9]\d) ?$", r"\1 19\2"),
    (" $", ""),
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d.*")
_HAS_ZONE = re.compile(r":.*[-+Z]")
_SERIAL_ZERO = np.datetime64("1899-12-30")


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
    if not (is_wanted or cells.look_like(INSTANT)):
        return None
    if all(map(_ISO.fullmatch, cells.sample)):
        zone = "UTC" if any(map(_HAS_ZONE.search, cells.sample)) else None
        for column in cells.ways_to_cast():
            with contextlib.suppress(pa.ArrowInvalid):
                instants = pc.cast(column, pa.timestamp("us", zone)).cast(pa.timestamp("us"))
                return Dates({None: instants.to_numpy()})
    values = _in_both_orders(cells.values, is_wanted)
    is_read = {order: ~np.isnat(each) for order, each in values.items()}
    if not is_wanted and not cells.are_mostly(is_read[True] | is_read[False]):
        return None
    only = {order: is_read[order] & ~is_read[not order] for order in values}
    proved = [order for order in values if only[order].any()]
    is_dotted = matching(cells.values, r"[^:]*\d\. ?\d+\..*")
    if len(proved) > 1 and given_order is None:
        raise Doubt(
            f"{cells.name!r} has dates with the day first, such as {cells.example(only[True])}, "
            f"and with the month first, such as {cells.example(only[False])}.",
            "Write them one way, or pass `day_first=True` or `day_first=False` to count the "
            "others as missing.",
        )
    if proved:
        order = proved[0] if len(proved) == 1 else given_order
        return Dates({order: values[order]}, cells.codes, is_dotted=bool(is_dotted.any()))
    differs = is_read[True] & (values[True] != values[False])
    if not differs.any():
        return Dates({None: values[True]}, cells.codes)
    return Dates(values, cells.codes, cells.example(differs), bool(is_dotted[differs].all()))


def _in_both_orders(texts: pa.Array, is_wanted: bool) -> dict[bool | None, Array]:
    """Days and clock times are parsed apart, as each has few distinct spellings."""
    found = pc.extract_regex(replaced(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"), f"^{INSTANT}$")
    day, clock, zone = (pc.struct_field(found, at).fill_null("") for at in range(3))
    clock = replaced(replaced(clock, "^$", "0:00"), r"^(\d+)\.", r"\1:")
    hours = replaced(replaced(zone, r"^[-+](\d\d):?(\d\d)$", r"\1:\2"), r"^[-+](\d\d)$", r"\1:00")
    ahead = np.nan_to_num(to_seconds(hours)) * np.where(matching(zone, "-.*"), -1, 1)
    since_midnight = np.round((to_seconds(clock) - ahead) * 1e6).astype("m8[us]")

    distinct = pc.dictionary_encode(pc.utf8_lower(day))
    words = distinct.dictionary
    for pattern, replacement in _AS_THREE_WORDS:
        words = replaced(words, pattern, replacement)
    is_named = matching(words, r".*[a-z].*") & matching(words, r".*\d{4}.*")
    certain = np.where(is_named, _days(pc.if_else(is_named, words, ""), "mixed"), _days(words))
    values: dict[bool | None, Array] = {}
    for day_first, form in ((True, "%d %m %Y"), (False, "%m %d %Y")):
        days = np.where(np.isnat(certain), _days(words, form), certain)
        values[day_first] = days[distinct.indices.to_numpy()] + since_midnight
    if is_wanted and (is_serial := matching(texts, r"[2-7]\d{4}(?:\.\d+)?")).any():
        days = texts.filter(is_serial).cast(pa.float64()).to_numpy()  # as a spreadsheet counts
        for each in values.values():
            each[is_serial] = _SERIAL_ZERO + np.round(days * 86400).astype("m8[s]")
    return values


def _days(words: pa.Array, form: str = "%Y %m %d") -> Array:
    days = pd.to_datetime(words.to_pylist(), format=form, errors="coerce")
    return np.asarray(days, "M8[us]")


def as_series(instants: Array) -> pd.Series:
    counts = instants.astype("M8[us]", copy=False).view(np.int64)  # which pandas does not copy
    return pd.Series(pd.DatetimeIndex(counts, dtype="datetime64[us, UTC]", copy=False), copy=False)
