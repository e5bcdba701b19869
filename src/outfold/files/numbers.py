"""Numbers as people write them: with either decimal mark, thousands marks, signs and units."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.files.cells import Cells, matching, offsets_of

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|BRL|Rs\.?"
_PARTS = (
    rf"^(?P<before>[-+(]?) ?(?P<currency>{_CURRENCY})? ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]?\d+)?|inf(?:inity)?|Inf(?:inity)?)[.,]?"
    r" ?(?P<unit>[^\d\s.,:()/+-][^\s(),:]{0,11}|)(?P<after>[-)]?)$"
)
_PLAIN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_CODE = r"0\d+|\d{16,}"  # digits that a number would not keep
_SIGNS = str.maketrans("−’", "-'")
_TRUTH = {"true": 1.0, "false": 0.0}
_EXPONENT = r"(?:[eE][-+]?\d+)?"
_LEAST_WITH_UNIT = 0.9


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

    @property
    def decimal(self) -> str | None:
        return next(iter(self.values)) if len(self.values) == 1 else None

    def read(self, decimal: str | None) -> Array:
        values = self.values[self.decimal if len(self.values) == 1 else decimal]
        return values if self.codes is None else values[self.codes]


def parse_numbers(cells: Cells, is_wanted: bool, notes: list[str]) -> Numbers | None:
    """None if the column is not numbers, unless it `is_wanted` as such."""
    if (cells.sample or is_wanted) and (plain := parse_plain(cells)):
        return plain
    if not is_wanted:
        sample = [unicodedata.normalize("NFKC", each).translate(_SIGNS) for each in cells.sample]
        if sum(bool(re.match(_PARTS, each)) for each in sample) <= 0.7 * len(sample):
            return None
    return _parse_spellings(cells, is_wanted, notes)


def parse_plain(cells: Cells) -> Numbers | None:
    """The usual column, in one pass. None if it needs a closer look."""
    if not all(map(_PLAIN.fullmatch, cells.sample)):
        return None
    dotted = [each for each in cells.sample if "." in each]
    if dotted and all(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", each) for each in dotted):
        return None
    values = cast_plain(cells, has_points=bool(dotted))
    return None if values is None else Numbers({"." if dotted else None: values})


def cast_plain(cells: Cells, has_points: bool) -> Array | None:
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


def _parse_spellings(cells: Cells, is_wanted: bool, notes: list[str]) -> Numbers | None:
    texts = pc.replace_substring(pc.replace_substring(cells.values, "−", "-"), "’", "'")
    if (
        not is_wanted
        and matching(texts, _CODE).any()
        and not matching(texts, r"-?\d+[.,]\d+").any()
    ):
        return None
    parts = pc.extract_regex(texts, _PARTS)
    before, currency, sign, digits, unit, after = (pc.struct_field(parts, n) for n in range(6))
    fits = {mark: matching(digits, _style(mark)) for mark in ".,"}
    is_read = fits["."] | fits[","]
    is_negative = matching(
        pc.binary_join_element_wise(before, sign, after, pa.scalar("", digits.type)), r".*-.*|\(\)"
    )
    units = pc.utf8_rtrim(
        pc.binary_join_element_wise(currency, unit, pa.scalar("", digits.type)), "."
    )
    scale, units = _scales(units)
    main_unit, has_other_unit = _main_unit(cells, units, is_read)
    if (
        not is_wanted
        and cells.are_mostly(is_read)
        and not _is_a_unit(cells, units, main_unit, is_read & ~has_other_unit)
    ):
        if has_other_unit.any() and is_read.sum() > 20 and " " in cells.example(has_other_unit):
            notes.append(
                f"{cells.name!r} is read as words, as its units differ: {main_unit!r} and "
                f"{cells.example(has_other_unit)}."
            )
        return None

    only = {mark: cells.counts[fits[mark] & ~fits[other]].sum() for mark, other in (".,", ",.")}
    is_marked = fits["."] & fits[","] & matching(digits, ".*[.,].*")
    marks: list[str | None] = [".", ","] if is_marked.any() else [None]
    if any(only.values()):
        marks = [max(only, key=only.__getitem__)]
    scale[is_negative] *= -1
    if main_unit == "%":  # among such cells, a bare 47 is a slip and not 4,700%
        has_other_unit |= matching(units, "") & matching(digits, r"[2-9].*|1\d.*")
    values = {}
    for mark in marks:
        usual, other = (",", ".") if mark == "," else (".", ",")
        # A cell that only the other mark can read is not in doubt, so it is read that way.
        read = np.where(
            fits[usual],
            _as_floats(digits, usual, fits[usual]),
            _as_floats(digits, other, fits[other] & ~fits[usual]),
        )
        values[mark] = np.where(
            has_other_unit, np.nan, read * scale / np.where(matching(units, "%"), 100, 1)
        )
    if is_wanted:
        for word, truth in _TRUTH.items():
            for each in values.values():
                each[matching(texts, f"(?i:{word})")] = truth
    elif not cells.are_mostly(~np.isnan(values[marks[0]])):
        return None
    doubt = cells.example(is_marked) if len(marks) > 1 else ""
    return Numbers(
        values, main_unit, cells.codes, doubt, _hint(digits, is_marked) if doubt else None
    )


def _as_floats(digits: pa.Array, decimal: str, wanted: Array) -> Array:
    values = np.full(len(digits), np.nan)
    texts = digits.filter(wanted)
    for mark in (" ", "'", "," if decimal == "." else "."):
        texts = pc.replace_substring(texts, mark, "")
    texts = pc.replace_substring(texts, ",", ".")
    values[wanted] = pc.cast(texts, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _scales(units: pa.Array) -> tuple[Array, pa.Array]:
    """Beside a K, the letters of 1.2K, 3M and 4B are factors. Returns the units without them."""
    scales = np.ones(len(units))
    if not matching(units, rf"(?:{_CURRENCY})?[kK]").any():
        return scales, units
    for letters, factor in (("[kK]", 1e3), ("M", 1e6), ("B", 1e9)):
        scales[matching(units, rf"(?:{_CURRENCY})?{letters}")] = factor
    return scales, pc.replace_substring_regex(units, rf"^({_CURRENCY})?[kKMB]$", r"\1")


def _main_unit(cells: Cells, units: pa.Array, is_read: Array) -> tuple[str, Array]:
    """The commonest unit, and which spellings have another. A plural is no other."""
    encoded = pc.dictionary_encode(units.fill_null(""))
    names, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
    stems = [name.removesuffix("s") if len(name) > 3 else name for name in names]
    rows: Counter[str] = Counter()
    for stem, count in zip(
        stems, np.bincount(codes, cells.counts * is_read, len(names)), strict=True
    ):
        rows[stem] += count * bool(stem)
    main = next((stem for stem, count in rows.most_common(1) if count), "")
    return main, np.array([stem not in ("", main) for stem in stems], dtype=bool)[codes] & is_read


def _is_a_unit(cells: Cells, units: pa.Array, unit: str, is_read: Array) -> bool:
    """A letter after only some of the numbers, as in 12 and 12A, makes them codes."""
    n_read, n_known = (
        cells.counts[is_read].sum(),
        cells.counts[is_read | cells.unread(is_read)].sum(),
    )
    if n_read < _LEAST_WITH_UNIT * n_known:
        return False
    if unit in ("", "%") or re.fullmatch(_CURRENCY, unit):
        return True
    return bool(cells.counts[is_read & matching(units, ".+")].sum() >= _LEAST_WITH_UNIT * n_read)


def _hint(digits: pa.Array, is_marked: Array) -> str | None:
    """Beside 950, a mark that always has three digits after it parts thousands."""
    if (
        matching(digits, r"[1-9]\d{1,2}").sum() < max(2, 0.05 * is_marked.sum())
        or is_marked.sum() < 10
    ):
        return None
    return "." if "," in digits[int(is_marked.argmax())].as_py() else ","
