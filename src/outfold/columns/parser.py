"""The one step from cells to typed columns, for files, frames and dicts alike."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from outfold.arrays import Array
from outfold.columns.cells import Cells, Doubt
from outfold.columns.dates import Dates, as_series, parse_dates
from outfold.columns.formats import Format, Options, Reading
from outfold.columns.numbers import Numbers, parse_numbers
from outfold.columns.words import LevelMatcher, read_words

_ORDERS = "`day_first=True` or `day_first=False`"
_FEWEST_CELLS_TO_REFUSE = 5
_FEWEST_ROWS_FOR_THREADS = 20_000


class Parser:
    """Decides what each column means, and settles doubts from the others.

    One parser serves one table, or all the batches of one. `known` and `levels` are what a model
    remembers, and an unseen level is noted in the columns that `lists_all_of`. `separator` is None
    unless the cells are from delimited text.
    """

    def __init__(
        self,
        options: Options,
        notes: list[str],
        known: Reading | None = None,
        separator: str | None = None,
        levels: Mapping[str, Sequence[str]] | None = None,
        lists_all_of: Collection[str] = (),
    ) -> None:
        self._options, self._separator, self._notes = options, separator, notes
        self._remembered = known.formats if known else {}
        self.formats, self._lists_all_of = dict(self._remembered), lists_all_of
        self._has_same_separator = known is not None and known.separator == separator
        self._matchers = {
            name: LevelMatcher(each, options.keep_case, options.missing)
            for name, each in (levels or {}).items()
        }
        self._factors: dict[str, float] = {}  # for per cent, as the first batch decides
        self._marks: set[str] = set()  # decimal marks that some column of this file proves
        self._orders: set[bool] = set()
        self._assumed: dict[str, str | bool] = {}
        self._n_read: Counter[str] = Counter()
        self._n_odd: Counter[str] = Counter()  # cells that are unreadable, or unseen levels
        self._oddities: dict[str, str] = {}

    def parse(self, columns: Sequence[Cells], target: str | None = None) -> list[pd.Series]:
        def parse(cells: Cells, notes: list[str]) -> Numbers | Dates | pd.Series | Doubt:
            try:
                return self._parse(cells, cells.name == target, notes)
            except Doubt as doubt:
                return doubt

        is_large = any(len(each.column) > _FEWEST_ROWS_FOR_THREADS for each in columns[:1])
        notes: list[list[str]] = [[] for _ in columns]  # in the order of the columns
        with ThreadPoolExecutor(pa.cpu_count()) as threads:
            parsed = list((threads.map if is_large else map)(parse, columns, notes))
        self._notes += [note for each in notes for note in each]
        self._marks |= {
            each.decimal for each in parsed if isinstance(each, Numbers) and each.decimal
        }
        orders = {each.day_first for each in parsed if isinstance(each, Dates)}
        self._orders |= {order for order in orders if order is not None}
        return list(map(self._settle, columns, parsed, strict=True))

    def _settle(self, cells: Cells, found: Numbers | Dates | pd.Series | Doubt) -> pd.Series:
        try:
            if isinstance(found, Doubt):
                raise found
            if isinstance(found, Numbers):
                return pd.Series(self._numbers(cells, found), copy=False)
            if isinstance(found, Dates):
                return as_series(self._dates(cells, found))
        except Doubt as doubt:
            if not cells.is_of_frame:
                raise
            cure = "Convert it with `pandas.to_datetime`"
            if self._wanted(cells.name):
                raise ValueError(f"{doubt.args[0]} {cure}, or write 2021-12-31.") from None
            self._notes.append(f"{doubt.args[0]} It is read as words. {cure} to use it as dates.")
            found = read_words(cells, True, [])
        self.formats.setdefault(cells.name, Format("category"))
        return found

    def _wanted(self, name: str) -> str | None:
        known = self._remembered.get(name)
        return self._options.kinds.get(name) or (known and known.kind) or None

    def _parse(
        self, cells: Cells, is_target: bool, notes: list[str]
    ) -> Numbers | Dates | pd.Series:
        wanted, options = self._wanted(cells.name), self._options
        known = self._remembered.get(cells.name)
        if wanted in (None, "number") and (
            numbers := parse_numbers(cells, bool(wanted), known, notes)
        ):
            return numbers
        if wanted in (None, "datetime") and (
            dates := parse_dates(cells, bool(wanted), options.day_first)
        ):
            return dates
        if cells.name in self._matchers:
            column, is_unseen = self._matchers[cells.name].read(cells, is_target)
            if cells.name in self._lists_all_of and is_unseen.any():
                self._count_odd(cells, is_unseen, "a level that training never had, or too seldom")
            return column
        return read_words(cells, options.keep_case or known is not None, notes, is_target)

    def _numbers(self, cells: Cells, found: Numbers) -> Array:
        name, known = cells.name, self._remembered.get(cells.name)
        decimal = self._settle_decimal(cells, found) if found.doubt else found.decimal
        self._check_consistent(name, decimal, bool(found.doubt), "`decimal`")
        values = found.read(decimal)
        self._count_unread(cells, np.isnan(values), found.codes is None, "numbers")
        if known is None:
            self.formats[name] = Format(
                "number",
                decimal,
                found.unit,
                _usual_sizes(values),
                minutes_first=found.minutes_first,
                had_unreadable=name in self._n_odd,
            )
            return values
        factor = self._factor_for_unit(name, found.unit, known, values)
        return values if factor == 1 else values * factor

    def _factor_for_unit(self, name: str, unit: str, known: Format, values: Array) -> float:
        if unit and known.unit and unit != known.unit:
            raise ValueError(
                f"{name!r} was in {known.unit!r} in training, but is in {unit!r} here."
            )
        if name not in self._factors and unit != known.unit and not np.isnan(values).all():
            # With a per cent sign in only one of the files, 45 may be 45% or 4,500%.
            factor = 100 if unit == "%" else 0.01 if known.unit == "%" else 1
            is_rescaled = _share_within(values * factor, known) > _share_within(values, known)
            self._factors[name] = factor if is_rescaled else 1
            if is_rescaled or (unit and unit != "%"):
                change = f"is multiplied by {factor:g} to match" if is_rescaled else "is ignored"
                self._notes.append(
                    f"In {name!r}, the unit {unit or known.unit!r} is here or in training but not "
                    f"both, and {change}."
                )
        return self._factors.get(name, 1)

    def _likely_decimal(self, mark: str, hint: str | None) -> str | None:
        if len(self._marks) == 1:
            return next(iter(self._marks))
        if self._separator is None:
            return "."
        is_usual = self._separator != ";" if mark == "." else self._separator == ","
        return None if self._marks else hint or ("." if is_usual else None)

    def _remembered_decimal(self, found: Numbers, known: Format) -> str | None:
        has_same_marks = self._marks <= {each.decimal for each in self._remembered.values()}
        if self._has_same_separator and has_same_marks and known.decimal:
            return known.decimal
        if self._marks and self._separator is not None:
            return None
        # The two readings are a thousand times apart, so the training values can often tell.
        by_point, by_comma = (_share_within(found.read(mark), known) for mark in ".,")
        return None if by_point == by_comma else "." if by_point > by_comma else ","

    def _settle_decimal(self, cells: Cells, found: Numbers) -> str:
        """For a column in which every mark has three digits after it."""
        mark, other = (",", ".") if "," in found.doubt else (".", ",")
        known, decimal = self._remembered.get(cells.name), self._options.decimal
        if mark == "." and self._separator is None and not cells.is_of_frame:
            return decimal or "."  # a workbook and JSON store their numbers as such
        if known and not decimal:
            decimal = self._remembered_decimal(found, known)
        if decimal := decimal or self._likely_decimal(mark, found.hint):
            return decimal
        raise ValueError(
            f"In {cells.name!r}, the {mark!r} of {found.doubt} may be a decimal mark or may part "
            f"thousands, and the file does not show which. Pass `decimal='{mark}'` if it is the "
            f"decimal mark, or `decimal='{other}'` if not."
        )

    def _dates(self, cells: Cells, found: Dates) -> Array:
        name, known, day_first = cells.name, self._remembered.get(cells.name), found.day_first
        if found.doubt:
            proved = next(iter(self._orders)) if len(self._orders) == 1 else None
            # No country writes dots with the month first, unless the training file did.
            by_dots = True if found.is_dotted else None
            remembered = known.day_first if known and (known.is_dotted or not by_dots) else None
            choices = (self._options.day_first, proved, remembered, by_dots)
            day_first = next((each for each in choices if isinstance(each, bool)), None)
            if day_first is None:
                raise Doubt(
                    f"In {name!r}, dates such as {found.doubt} may have the day or the month "
                    "first, and none shows which.",
                    f"Pass {_ORDERS}.",
                )
        self._check_consistent(name, day_first, bool(found.doubt), _ORDERS)
        values = found.read(day_first)
        self._count_unread(cells, np.isnat(values), found.codes is None, "dates")
        written = Format("datetime", day_first=day_first, is_dotted=found.is_dotted)
        self.formats.setdefault(name, replace(written, had_unreadable=name in self._n_odd))
        return values

    def _check_consistent(
        self, name: str, choice: str | bool | None, was_assumed: bool, option: str
    ) -> None:
        """A later batch may prove that an earlier one was read in the wrong way."""
        if choice is not None and self._assumed.get(name, choice) != choice:
            raise ValueError(f"{name!r} is not written as it was in training. Pass {option}.")
        if choice is not None and was_assumed:
            self._assumed[name] = choice

    def _count_unread(self, cells: Cells, is_blank: Array, are_all_read: bool, kind: str) -> None:
        name, known = cells.name, self._remembered.get(cells.name)
        self._n_read[name] += len(is_blank) - int(np.count_nonzero(is_blank))
        if are_all_read:
            return
        is_unread = cells.unread(np.bincount(cells.codes, ~is_blank, len(cells.spellings)) > 0)
        if not is_unread.any():
            return
        self._count_odd(cells, is_unread, f"read as missing among its {kind}")
        count, n_read = self._n_odd[name], self._n_read[name]
        # A program can mend its frame, where a person would have to search a file.
        is_strict = cells.is_of_frame and known is not None and not known.had_unreadable
        if is_strict or not n_read or count >= max(_FEWEST_CELLS_TO_REFUSE, n_read):
            cure = "Correct them or leave them blank."
            cure = cure if cells.is_of_frame else "If that means missing, name it with `missing`."
            expected = f"held {kind} in training" if known else f"should hold {kind}"
            raise ValueError(
                f"{name!r} {expected}, but {count:,} of its cells here do not, such as "
                f"{cells.example(is_unread)}. {cure}"
            )

    def _count_odd(self, cells: Cells, is_odd: Array, oddity: str) -> None:
        self._n_odd[cells.name] += int(cells.counts[is_odd].sum())
        self._oddities.setdefault(cells.name, f"{oddity}, such as {cells.example(is_odd)}")

    def finish(self) -> None:
        for name in filter(self._n_odd.__contains__, self.formats):
            cells = "1 cell is" if (count := self._n_odd[name]) == 1 else f"{count:,} cells are"
            self._notes.append(f"In {name!r}, {cells} {self._oddities[name]}.")


def _sizes(values: Array) -> Array:
    sizes = np.abs(values[:: len(values) // 5000 + 1])
    return np.asarray(sizes[np.isfinite(sizes) & (sizes > 0)])


def _usual_sizes(values: Array) -> list[float] | None:
    sizes = np.sort(_sizes(values))
    return [float(sizes[len(sizes) // 200]), float(sizes[-1])] if len(sizes) else None


def _share_within(values: Array, known: Format) -> float:
    sizes, (smallest, largest) = _sizes(values), known.sizes or (0, np.inf)
    return float(np.sum((smallest / 1.5 <= sizes) & (sizes <= 1.5 * largest)) / max(len(sizes), 1))
