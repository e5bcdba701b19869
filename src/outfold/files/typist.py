"""Deciding what each column of text cells means, and settling doubts from the rest of the file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa

from outfold.arrays import Array
from outfold.files.cells import Cells
from outfold.files.dates import Dates, as_series, parse_dates
from outfold.files.formats import Format, Options, Reading
from outfold.files.numbers import Numbers, parse_numbers
from outfold.files.opening import Opened
from outfold.files.words import LevelMatcher, read_words

_FEWEST_CELLS_TO_REFUSE = 5
_FEWEST_ROWS_FOR_THREADS = 20_000


class Typist:
    """Types one table, or the batches of one. `known` is what a model remembers."""

    def __init__(
        self,
        options: Options,
        opened: Opened,
        known: Reading,
        levels: Mapping[str, Sequence[str]],
        notes: list[str],
    ) -> None:
        self._options, self._separator, self._notes = options, opened.separator, notes
        self._remembered, self.formats = known.formats, dict(known.formats)
        self._has_same_separator = known.separator == opened.separator
        self._matchers = {
            name: LevelMatcher(each, options.keep_case) for name, each in levels.items()
        }
        self._factors: dict[str, float] = {}  # for per cent, as the first batch decides
        self._marks: set[str] = set()  # decimal marks that some column of this file proves
        self._orders: set[bool] = set()
        self._assumed: dict[str, str | bool] = {}
        self._unread: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def type(
        self,
        columns: Mapping[str, pa.ChunkedArray],
        target: str | None,
        cast: Mapping[str, Numbers],
    ) -> dict[str, pd.Series]:
        def parse(cells: Cells, notes: list[str]) -> Numbers | Dates | pd.Series:
            return cast.get(cells.name) or self._parse(cells, cells.name == target, notes)

        cells = [Cells(name, column, self._options.missing) for name, column in columns.items()]
        is_large = any(len(each.column) > _FEWEST_ROWS_FOR_THREADS for each in cells[:1])
        with ThreadPoolExecutor(pa.cpu_count() if is_large else 1) as threads:
            notes: list[list[str]] = [[] for _ in cells]  # in the order of the columns
            parsed = list(threads.map(parse, cells, notes))
        self._notes += [note for each in notes for note in each]
        self._marks |= {
            each.decimal for each in parsed if isinstance(each, Numbers) and each.decimal
        }
        orders = {each.day_first for each in parsed if isinstance(each, Dates)}
        self._orders |= {order for order in orders if order is not None}
        typed = {}
        for each, found in zip(cells, parsed, strict=True):
            if isinstance(found, Numbers):
                typed[each.name] = pd.Series(self._numbers(each, found), copy=False)
            elif isinstance(found, Dates):
                typed[each.name] = as_series(self._dates(each, found))
            else:
                self.formats.setdefault(each.name, Format("category"))
                typed[each.name] = found
        return typed

    def _wanted(self, name: str) -> str | None:
        known = self._remembered.get(name)
        return self._options.kinds.get(name) or (known and known.kind) or None

    def _parse(
        self, cells: Cells, is_target: bool, notes: list[str]
    ) -> Numbers | Dates | pd.Series:
        wanted, options = self._wanted(cells.name), self._options
        if wanted in (None, "number") and (numbers := parse_numbers(cells, bool(wanted), notes)):
            return numbers
        if wanted in (None, "datetime") and (
            dates := parse_dates(cells, bool(wanted), options.day_first)
        ):
            return dates
        if cells.name in self._matchers:
            return self._matchers[cells.name].read(cells, is_target)
        return read_words(
            cells, options.keep_case or cells.name in self._remembered, notes, is_target
        )

    def _numbers(self, cells: Cells, found: Numbers) -> Array:
        name, known = cells.name, self._remembered.get(cells.name)
        decimal = self._settle_decimal(name, found) if found.doubt else found.decimal
        self._check_consistent(name, decimal, bool(found.doubt), "--decimal")
        values = found.read(decimal)
        if found.codes is not None:
            self._count_unread(cells, np.isnan(values), "numbers")
        if known is None:
            self.formats[name] = Format("number", decimal, found.unit, _usual_sizes(values))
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
                    f"In {name!r}, the unit {unit or known.unit!r} is in only one of this file and "
                    f"the training file, and {change}."
                )
        return self._factors.get(name, 1)

    def _likely_decimal(self, mark: str, hint: str | None) -> str | None:
        if self._separator is None:
            return "."
        if self._marks:
            # Decimal commas between commas are patched together, so they prove nothing of a point.
            is_patched = mark == "." and "," in self._marks and self._separator == ","
            return None if is_patched or len(self._marks) > 1 else next(iter(self._marks))
        is_usual = self._separator != ";" if mark == "." else self._separator == ","
        return hint or ("." if is_usual else None)

    def _remembered_decimal(self, found: Numbers, known: Format) -> str | None:
        has_same_marks = self._marks <= {each.decimal for each in self._remembered.values()}
        if self._has_same_separator and has_same_marks and known.decimal:
            return known.decimal
        if self._marks or self._separator is None:
            return None
        # The two readings are a thousand times apart, so the training values can often tell.
        by_point, by_comma = (_share_within(found.read(mark), known) for mark in ".,")
        return None if by_point == by_comma else "." if by_point > by_comma else ","

    def _settle_decimal(self, name: str, found: Numbers) -> str:
        """For a column in which every mark has three digits after it."""
        mark, other = (",", ".") if "," in found.doubt else (".", ",")
        known = self._remembered.get(name)
        decimal = self._options.decimal or (known and self._remembered_decimal(found, known))
        if decimal := decimal or self._likely_decimal(mark, found.hint):
            return decimal
        raise ValueError(
            f"In {name!r}, the {mark!r} of {found.doubt} may be a decimal mark or may part "
            f"thousands, and the file does not show which. Pass --decimal '{mark}' if it is the "
            f"decimal mark, or --decimal '{other}' if not."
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
                raise ValueError(
                    f"In {name!r}, dates such as {found.doubt} may have the day or the month "
                    "first, and none shows which. Pass --day-first or --month-first."
                )
        self._check_consistent(name, day_first, bool(found.doubt), "--day-first or --month-first")
        values = found.read(day_first)
        if found.codes is not None:
            self._count_unread(cells, np.isnat(values), "dates")
        self.formats.setdefault(
            name, Format("datetime", day_first=day_first, is_dotted=found.is_dotted)
        )
        return values

    def _check_consistent(
        self, name: str, choice: str | bool | None, was_assumed: bool, option: str
    ) -> None:
        """A later batch may prove that an earlier one was read in the wrong way."""
        if choice is not None and self._assumed.get(name, choice) != choice:
            raise ValueError(f"{name!r} is not written as it was in training. Pass {option}.")
        if choice is not None and was_assumed:
            self._assumed[name] = choice

    def _count_unread(self, cells: Cells, is_blank: Array, kind: str) -> None:
        is_read = np.bincount(cells.codes, ~is_blank, len(cells.spellings)) > 0
        is_unread = cells.unread(is_read)
        count = int(cells.counts[is_unread].sum())
        if count >= max(_FEWEST_CELLS_TO_REFUSE, (~is_blank).sum()):
            raise ValueError(
                f"{cells.name!r} should hold {kind}, but {count:,} of its cells do not, such as "
                f"{cells.example(is_unread)}. If that means missing, name it with --missing."
            )
        if count:
            self._unread[cells.name] += count
            self._examples.setdefault(cells.name, f"{kind}, such as {cells.example(is_unread)}")

    def finish(self) -> None:
        for name, count in self._unread.items():
            cells = "1 cell is" if count == 1 else f"{count:,} cells are"
            self._notes.append(
                f"In {name!r}, {cells} read as missing among its {self._examples[name]}."
            )


def _sizes(values: Array) -> Array:
    sizes = np.abs(values[:: len(values) // 5000 + 1])
    return np.asarray(sizes[np.isfinite(sizes) & (sizes > 0)])


def _usual_sizes(values: Array) -> list[float] | None:
    sizes = np.sort(_sizes(values))
    return [float(sizes[len(sizes) // 200]), float(sizes[-1])] if len(sizes) else None


def _share_within(values: Array, known: Format) -> float:
    sizes, (smallest, largest) = _sizes(values), known.sizes or (0, np.inf)
    return float(np.sum((smallest / 1.5 <= sizes) & (sizes <= 1.5 * largest)) / max(len(sizes), 1))
