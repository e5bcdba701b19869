"""A column of text cells, seen as its distinct spellings so that each is judged once."""

import datetime
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.formats import MISSING

LONGEST_VALUE = 100  # characters of a number or date; on more, Python's regexes could take minutes
_SAMPLED = 300
_N_STRETCHES = 6
_LEAST_ALIKE, _LEAST_READ = 0.7, 0.9
MOST_CODES = 12
_DOUBTFUL = re.compile(r"-?\d+\.\d{3}")


class Doubt(ValueError):
    """Cells that can be read in two ways. Its arguments are the doubt, and its cure for a file."""

    def __str__(self) -> str:
        return " ".join(self.args)


class Cells:
    def __init__(
        self, name: str, column: pa.ChunkedArray, missing: Sequence[str], is_of_frame: bool = False
    ) -> None:
        self.name, self.column, self.own_markers = name, column, list(missing)
        self.is_of_frame = is_of_frame

    @classmethod
    def of(cls, name: str, column: pd.Series, missing: Sequence[str]) -> Self:
        """A frame's column, whatever it holds."""
        if isinstance(column.dtype, pd.StringDtype) and column.dtype.storage == "pyarrow":
            texts = pa.table({"": column})[0].cast(pa.string()).fill_null("")
        else:
            codes, values = factorize(column)
            texts = pa.chunked_array(
                [pa.array(map(_beyond_doubt, values), pa.string()).take(codes)]
            )
        return cls(name, texts, missing, is_of_frame=True)

    def look_like(self, pattern: str) -> bool:
        """Whether most of a sample do."""
        matches = re.compile(pattern).fullmatch
        texts = (unicodedata.normalize("NFKC", each) for each in self.sample)
        return sum(bool(matches(each)) for each in texts) > _LEAST_ALIKE * len(self.sample)

    @cached_property
    def markers(self) -> pa.Array:
        return pa.array([*MISSING, *(each.strip().lower() for each in self.own_markers)])

    @cached_property
    def sample(self) -> list[str]:
        """Of the cells that are not missing. A column that is nearly all blank is sampled whole."""
        is_short = len(self.column) <= _SAMPLED
        starts = range(0, len(self.column), len(self.column) // _N_STRETCHES + 1)
        stretches = [self.column.slice(start, _SAMPLED // _N_STRETCHES + 1) for start in starts]
        cells = (
            self.column if is_short else pa.chunked_array([c for s in stretches for c in s.chunks])
        )
        cells = self.known(_cleaned(cells.combine_chunks())).drop_null()
        if len(cells) < _SAMPLED / 10 and not is_short:
            cells = self.known(self.spellings).drop_null()[:_SAMPLED]
        return [each[:LONGEST_VALUE] for each in cells.to_pylist()]

    def ways_to_cast(self) -> Iterator[pa.ChunkedArray]:
        """The column with ever more of its missing cells made null. Each way costs more."""
        if not self.own_markers:
            # A cast that fails is slow, as it describes every cell that it cannot read.
            yield pa.chunked_array(map(_blank_as_null, self.column.chunks), self.column.type)
        yield self.known(pc.utf8_trim_whitespace(self.column))

    @cached_property
    def _distinct(self) -> pa.Array:
        is_huge = self.column.nbytes > 2**30  # its distinct cells could pass what 32 bits index
        return pc.unique(self.column.cast(pa.large_string()) if is_huge else self.column)

    @property
    def as_written(self) -> pa.Array:
        return self._distinct.cast(pa.large_string())

    @cached_property
    def spellings(self) -> pa.Array:
        return _cleaned(self.as_written)

    @cached_property
    def codes(self) -> Array:
        return pc.index_in(self.column.cast(self._distinct.type), self._distinct).to_numpy()

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.codes, minlength=len(self.spellings))

    def known(self, texts: Any) -> Any:
        """The texts, with null for each that means missing."""
        return pc.if_else(pc.is_in(pc.utf8_lower(texts), self.markers), None, texts)

    @cached_property
    def values(self) -> pa.Array:
        """The spellings as candidates for numbers or dates: full-width digits are plain ones."""
        texts = self.known(self.spellings)
        return texts if _is_ascii(texts) else _normalised(texts, "NFKC")

    def unread(self, is_read: Array) -> Array:
        return np.asarray(~is_read & self.values.is_valid().to_numpy(zero_copy_only=False))

    def are_mostly(self, is_read: Array) -> bool:
        """Whether the spellings that were read say what the column is, and the rest are slips."""
        is_unread = self.unread(is_read)
        if not is_unread.any():
            return bool(is_read.any())
        read, unread = self.counts[is_read].sum(), self.counts[is_unread].sum()
        are_whole = matching(self.values, r"\d+")[is_read].all()  # as the codes 1, 2 and A are
        are_codes = is_read.sum() <= max(MOST_CODES * are_whole, is_unread.sum() - 1)
        return bool(read >= _LEAST_READ * (read + unread) and not are_codes)

    def example(self, mask: Array) -> str:
        return f"{self.spellings[int(mask.argmax())].as_py()[:40]!r}"


def as_text(value: Any) -> str:
    """A cell of a workbook, a JSON record or a frame, as a CSV file would have it."""
    if isinstance(value, str):  # JSON can hold half of an emoji, which UTF-8 cannot
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float | np.floating):
        is_whole = float(value).is_integer() and abs(float(value)) < 1e15
        return "" if value != value else str(int(value) if is_whole else value)
    if isinstance(value, datetime.timedelta):
        return f"{as_text(value.total_seconds())} s"
    if is_nested(value):
        return as_text(json.dumps(value, ensure_ascii=False, default=_for_json))
    return "" if value is None else str(value)


def is_nested(value: Any) -> bool:
    return isinstance(value, dict | list | set | np.ndarray)


def _for_json(value: Any) -> Any:
    if isinstance(value, set):
        return sorted(map(as_text, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _beyond_doubt(value: Any) -> str:
    """A number's point must not pass for a thousands mark."""
    text = as_text(value)
    return text + "0" if not isinstance(value, str) and _DOUBTFUL.fullmatch(text) else text


def factorize(column: pd.Series) -> tuple[Array, list[Any]]:
    """Codes into the distinct values, the last of which is None. Lists become their text."""
    try:
        codes, distinct = column.array.factorize()
    except TypeError, NotImplementedError:  # pandas and Arrow cannot hash a list
        cells = [as_text(each) if is_nested(each) else each for each in column.tolist()]
        codes, distinct = pd.Series(cells, dtype=object).array.factorize()
    return np.where(codes < 0, len(distinct), codes), [*np.asarray(distinct, dtype=object), None]


def offsets_of(texts: pa.Array) -> Array:
    """Where each string starts in the array's last buffer, and where the last one ends."""
    return np.frombuffer(texts.buffers()[1], np.int32, len(texts) + 1, 4 * texts.offset)


def _blank_as_null(texts: pa.Array) -> pa.Array:
    if not len(texts):
        return texts
    offsets = offsets_of(texts)
    if (is_filled := offsets[1:] != offsets[:-1]).all():
        return texts
    validity = np.packbits(np.append(np.zeros(texts.offset, bool), is_filled), bitorder="little")
    buffers = [pa.py_buffer(validity), *texts.buffers()[1:]]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)


def _is_ascii(texts: Any) -> bool:
    return pc.all(pc.string_is_ascii(texts)).as_py() is not False


def _normalised(texts: Any, form: Any) -> pa.Array:
    # Arrow's own normalisation never composes characters.
    return pa.array(
        [each and unicodedata.normalize(form, each) for each in texts.to_pylist()], texts.type
    )


def _cleaned(texts: Any) -> Any:
    texts = pc.utf8_trim(pc.utf8_trim_whitespace(texts), "\0\ufeff\u200b ")
    if pc.any(
        pc.starts_with(texts, '="')
    ).as_py():  # how spreadsheets are told to keep 007 as it is
        texts = replaced(texts, '^="(.*)"$', r"\1")
    return texts if _is_ascii(texts) else _normalised(texts, "NFC")


def replaced(texts: Any, pattern: str, replacement: str) -> Any:
    return pc.replace_substring_regex(texts, pattern, replacement)


def matching(texts: Any, pattern: str) -> Array:
    found = pc.match_substring_regex(texts, f"^(?:{pattern})$").fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))
