"""Numbers as people write them: with either decimal mark, thousands marks, signs and units."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns import times
from outfold.columns.cells import MOST_CODES, Cells, matching, offsets_of, replaced
from outfold.columns.formats import Format
from outfold.columns.units import conversion, singular

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|Rs\.?"
_PARTS = (
    rf"(?P<bound>[<>≤≥]=? ?)?(?P<before>[-−+(]?) ?(?P<currency>{_CURRENCY})?"
    r"\s{0,20}(?P<sign>[-−+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?|inf(?:inity)?|Inf(?:inity)?)[.,]?"
    r" ?(?P<unit>[^\d\s.,:()/+-][^\s(),:]{0,11}|)(?P<after>[-)]?)"
)
_ACCOUNTING_ZERO = rf"(?:{_CURRENCY})\s*[-–—]|[-–—]\s*(?:{_CURRENCY})"
NUMBER = f"{_PARTS}|{_ACCOUNTING_ZERO}|{times.TIME}"
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CODE = r"0\d+|\d{16,}"  # digits that a number would not keep
_TRUTH = {"true": 1.0, "false": 0.0}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_LEAST_WITH_UNIT, _MOST_WITH_A_STRAY_UNIT = 0.9, 0.02


def _style(decimal: str) -> str:
    group = "[,' ]" if decimal == "." else "[.' ]"
    grouped = (
        rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # the second is Indian
    )
    return rf"(?:{grouped}|\d*)(?:[{decimal}]\d+)?{_EXPONENT}|(?i:inf(?:inity)?)"


@dataclass
class Numbers:
    """A column's numbers under each decimal mark that it allows, by any `codes`."""

    values: dict[str | None, Array]  # the key is None if no cell has a mark
    unit: str = ""
    codes: Array | None = None
    doubt: str = ""  # a cell that both marks can read
    hint: str | None = None
    minutes_first: bool = False

    @property
    def decimal(self) -> str | None:
        return next(iter(self.values)) if len(self.values) == 1 else None

    def read(self, decimal: str | None) -> Array:
        values = self.values[self.decimal if len(self.values) == 1 else decimal]
        return values if self.codes is None else values[self.codes]


def parse_numbers(
    cells: Cells, is_wanted: bool, known: Format | None, notes: list[str]
) -> Numbers | None:
    """None if the column is not numbers, unless it `is_wanted` as such."""
    if (cells.sample or is_wanted) and (plain := _parse_plain(cells)):
        return plain
    if not (is_wanted or cells.look_like(NUMBER)):
        return None
    texts = pc.replace_substring(pc.replace_substring(cells.values, "−", "-"), "’", "'")
    has_codes = matching(texts, _CODE).any() and not matching(texts, r"-?\d+[.,]\d+").any()
    if has_codes and not is_wanted:
        return None
    minutes_first = known.minutes_first if known else times.starts_with_minutes(texts)
    if (not known or conversion(known.unit, "s")) and times.has_times(texts, bool(known)):
        texts = times.written_in_seconds(texts, minutes_first)
    if not (known and known.plain_only):
        texts = pc.if_else(
            matching(texts, _ACCOUNTING_ZERO), replaced(texts, r"\s*[-–—]\s*", "0"), texts
        )
    numbers = _parse_spellings(cells, texts, is_wanted, known, notes)
    return numbers and replace(numbers, minutes_first=minutes_first)


def _parse_plain(cells: Cells) -> Numbers | None:
    """The usual column, in one pass. None if it needs a closer look."""
    if not all(map(_PLAIN.fullmatch, cells.sample)):
        return None
    dotted = [each for each in cells.sample if "." in each]
    if dotted and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", each) for each in dotted):
        return None
    values = _cast_plain(cells, has_points=bool(dotted))
    return None if values is None else Numbers({"." if dotted else None: values})


def _cast_plain(cells: Cells, has_points: bool) -> Array | None:
    """None unless every cell is missing or a bare number. Whole ones must not look like codes."""
    for column in cells.ways_to_cast():
        try:
            values = _cast(column, pa.float64() if has_points else pa.int64())
        except pa.ArrowInvalid:
            continue
        return values if has_points or not any(map(_has_codes, column.chunks)) else None
    return None


def _cast(column: pa.ChunkedArray, kind: pa.DataType) -> Array:
    """Chunk by chunk, which needs no second copy of the whole."""
    if column.num_chunks == 1:
        return column.chunk(0).cast(kind).to_numpy(zero_copy_only=False, writable=True)
    values, start = np.empty(len(column), float if column.null_count else kind.to_pandas_dtype()), 0
    for chunk in column.chunks:
        values[start : start + len(chunk)] = chunk.cast(kind).to_numpy(zero_copy_only=False)
        start += len(chunk)
    return values


def _has_codes(digits: pa.Array) -> bool:
    """See `_CODE`. Read from Arrow's buffers, as its string functions take longer than the cast."""
    if not len(digits):
        return False
    starts = offsets_of(digits)
    lengths = starts[1:] - starts[:-1]
    if (longest := lengths.max()) < 2:
        return False
    firsts = np.frombuffer(digits.buffers()[2], np.uint8).take(starts[:-1], mode="clip")
    is_long = longest > 15 and ((lengths > 15) & (firsts != ord("-"))).any()
    return bool(is_long or ((firsts == ord("0")) & (lengths > 1)).any())


def _parse_spellings(
    cells: Cells, texts: pa.Array, is_wanted: bool, known: Format | None, notes: list[str]
) -> Numbers | None:
    found = pc.extract_regex(texts, f"^{_PARTS}$")
    parts = {each.name: pc.struct_field(found, each.name) for each in found.type}
    digits, is_bound = parts["digits"], matching(parts["bound"], ".+")
    fits = {mark: matching(digits, _style(mark)) for mark in ".,"}
    is_read = fits["."] | fits[","]
    written = pc.utf8_rtrim(_joined(parts["currency"], parts["unit"]), ".")
    scale, units = _scales(written, digits, known)
    unit, factors = _in_one_unit(cells, units, is_read, known)
    if not is_wanted and _are_words(cells, digits, is_read, is_bound, unit, factors, notes):
        return None
    if known and known.plain_only:
        factors[is_bound | (factors != 1)] = np.nan
    if unit == "%":  # among such cells, a bare 47 is a slip and not 4,700%
        factors[matching(units, "") & matching(digits, r"[2-9].*|1\d.*")] = np.nan
    scale[matching(_joined(parts["before"], parts["sign"], parts["after"]), r".*-.*|\(\)")] *= -1

    only = {mark: cells.counts[fits[mark] & ~fits[other]].sum() for mark, other in (".,", ",.")}
    is_marked = fits["."] & fits[","] & matching(digits, ".*[.,].*")
    marks: list[str | None] = [".", ","] if is_marked.any() else [None]
    if any(only.values()):
        marks = [max(only, key=only.__getitem__)]
    values = {}
    for mark in marks:
        usual, other = (",", ".") if mark == "," else (".", ",")
        # A cell that only the other mark can read is not in doubt, so it is read that way.
        read = np.where(
            fits[usual],
            _as_floats(digits, usual, fits[usual]),
            _as_floats(digits, other, fits[other] & ~fits[usual]),
        )
        values[mark] = read * scale * factors / np.where(matching(units, "%"), 100, 1)
        for word, truth in _TRUTH.items() if is_wanted else ():
            values[mark][matching(texts, f"(?i:{word})")] = truth
    if not is_wanted and not cells.are_mostly(~np.isnan(values[marks[0]])):
        return None
    doubt = cells.example(is_marked) if len(marks) > 1 else ""
    return Numbers(values, unit, cells.codes, doubt, _hint(digits, is_marked) if doubt else None)


def _joined(*parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", parts[0].type))


def _as_floats(digits: pa.Array, decimal: str, wanted: Array) -> Array:
    values = np.full(len(digits), np.nan)
    texts = digits.filter(wanted)
    for mark in (" ", "'", "," if decimal == "." else "."):
        texts = pc.replace_substring(texts, mark, "")
    texts = pc.replace_substring(texts, ",", ".")
    values[wanted] = pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _scales(units: pa.Array, digits: pa.Array, known: Format | None) -> tuple[Array, pa.Array]:
    """The factors of 1.2K, 3M and 4B, and the units without those letters."""
    scales = np.ones(len(units))
    for letters, factor in (("[kK]", 1e3), ("M", 1e6), ("B", 1e9)):
        scales[matching(units, rf"(?:{_CURRENCY})?{letters}")] = factor
    if known:
        are_factors = not known.unit.endswith(("M", "B"))
    else:  # in 12B, or in a column of nothing but 3M and 5M, the letter may be something else
        is_bare = matching(digits, ".+") & (scales == 1)
        is_quantity = (scales > 1) & matching(digits, ".*[.,].*")
        is_quantity |= is_bare & matching(digits, r"[\d.,' ]{4,}") & (scales == 1e6).any()
        are_mixed = len(np.unique(scales[scales > 1])) > 1 or (is_bare.any() and is_quantity.any())
        are_factors = bool(are_mixed or (scales == 1e3).any())
    if not are_factors:
        return np.ones(len(units)), units
    return scales, replaced(units, rf"^({_CURRENCY})?[kKMB]$", r"\1")


def _in_one_unit(
    cells: Cells, units: pa.Array, is_read: Array, known: Format | None
) -> tuple[str, Array]:
    """The column's unit, and each spelling's factor into it: NaN if there is none."""
    encoded = pc.dictionary_encode(units.fill_null(""))
    names, codes = list(map(singular, encoded.dictionary.to_pylist())), encoded.indices.to_numpy()
    rows: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes, cells.counts * is_read), strict=True):
        rows[name] += int(count) * bool(name)
    unit = next((name for name, count in rows.most_common(1) if count), "")
    is_rare = rows.total() < _LEAST_WITH_UNIT * cells.counts[is_read].sum()
    if known and unit and conversion(unit, known.unit):
        unit = known.unit
    elif is_rare and unit != "%" and not re.fullmatch(_CURRENCY, unit):
        unit = ""  # the bare numbers need not be in it
    factors = [(conversion(name, unit) or np.nan) if name else 1 for name in names]
    return unit, np.array(factors, float)[codes]


def _are_words(
    cells: Cells,
    digits: pa.Array,
    is_read: Array,
    is_bound: Array,
    unit: str,
    factors: Array,
    notes: list[str],
) -> bool:
    """Bands such as <1, 1, 2 and >2 are, and so are codes such as 12 and 12A."""
    is_exact, is_other = is_read & ~is_bound, is_read & np.isnan(factors)
    are_whole = matching(digits, r"\d+")[is_read].all()
    if is_bound.any() and is_exact.sum() < max(is_bound.sum(), MOST_CODES * are_whole):
        return True
    most = 1 - _LEAST_WITH_UNIT if unit else _MOST_WITH_A_STRAY_UNIT
    if cells.counts[is_other].sum() <= most * cells.counts[is_read].sum():
        return False
    if unit and is_read.sum() > 20 and " " in cells.example(is_other):
        notes.append(
            f"{cells.name!r} is read as words, as its units differ: {unit!r} and "
            f"{cells.example(is_other)}."
        )
    return True


def _hint(digits: pa.Array, is_marked: Array) -> str | None:
    """Beside 950, a mark that always has three digits after it parts thousands."""
    if (
        matching(digits, r"[1-9]\d{1,2}").sum() < max(2, 0.05 * is_marked.sum())
        or is_marked.sum() < 10
    ):
        return None
    return "." if "," in digits[int(is_marked.argmax())].as_py() else ","
