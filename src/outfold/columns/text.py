"""Text as TF-IDF of its words and word pairs, or of the runs of letters within its words."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain, count, pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.keeping import FEWEST_TO_NAME, Keep

_WORD = re.compile(r"\b\w\w+\b")  # model files rely on both of these
_TOKEN = re.compile(r"\w+|[!?]")
_LETTERS = re.compile(r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])")
_RUN_LENGTHS = 3, 4
_MOST_TERMS = {False: 20_000, True: 12_000}  # of words, and of letters
_MOST_CHARACTERS_FOR_VOCABULARY = {False: 1_500_000, True: 500_000}
_FEWEST_CHARACTERS = 100
_N_BUCKETS = 2**20  # few enough that many words share each
_IDF_POWER = 0.5  # with the full IDF, rare terms overfit
_PLENTY_OF_ROWS = 100  # for each level, which then needs no help from its words
_FEWEST_DIRTY_LEVELS, _FEWEST_SHARED_WORDS, _LEAST_SHARE_SHARING = 20, 5, 0.3


def documents(column: pd.Series, length: int | None = None) -> tuple[Array, list[str]]:
    """Each row's position among the distinct cells, and those cells as text."""
    cells = [str(cell)[:length] for cell in column.to_numpy(object, na_value="")]
    positions: dict[str, int] = {}
    codes = [positions.setdefault(cell, len(positions)) for cell in cells]
    return np.array(codes, np.intp), list(positions)


def has_dirty_levels(levels: list[str], n_rows: int) -> bool:
    """Whether many share words with some of the others, as job titles and lists of tags do."""
    if len(levels) < max(_FEWEST_DIRTY_LEVELS, n_rows / _PLENTY_OF_ROWS):
        return False
    words = [set(_LETTERS.findall(level.lower())) for level in levels[:300]]
    counts = Counter(chain.from_iterable(words))
    shared = {word for word, size in counts.items() if 1 < size < 0.9 * len(words)}
    share = np.mean([not each.isdisjoint(shared) for each in words])
    return len(shared) >= _FEWEST_SHARED_WORDS and bool(share >= _LEAST_SHARE_SHARING)


def _words_and_pairs(document: str) -> list[str]:
    words = _WORD.findall(document.lower())
    return [*words, *map(" ".join, pairwise(words))]


def _runs(token: str) -> list[str]:
    padded = f" {token} "
    return [padded[at : at + n] for n in _RUN_LENGTHS for at in range(len(padded) - n + 1)]


def _tokens(document: str) -> set[str]:
    return set(_TOKEN.findall(document.lower()))


def _bucket(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) % _N_BUCKETS


def _as_matrix(rows: Sequence[Collection[int]], width: int) -> Any:
    ends = np.cumsum([0, *map(len, rows)])
    indices = np.fromiter(chain.from_iterable(rows), np.int32, ends[-1])
    ones = np.ones(len(indices), np.float32)
    return sparse.csr_matrix((ones, indices, ends), shape=(len(rows), width))


@dataclass
class Terms:
    """Of the first `length` characters of each cell.

    A term that few rows have is not listed in `words`. It is known by a short hash, in `buckets`.
    """

    words: list[str]
    idf: Array
    length: int
    buckets: Array
    of_letters: bool

    @classmethod
    def of(
        cls, column: pd.Series, most_characters: float, keep: Keep, of_letters: bool = False
    ) -> Self | None:
        """None if no term repeats. Cells are cut short to keep within `most_characters`."""
        length = int(min(max(most_characters / len(column), _FEWEST_CHARACTERS), 1e6))
        codes, texts = documents(column.iloc[sample_rows(len(column), 20_000)], length)
        most = min(_MOST_CHARACTERS_FOR_VOCABULARY[of_letters], most_characters)
        codes = codes[:: int(sum(map(len, texts)) // most) + 1]
        sizes, runs = Counter[str](), lru_cache(None)(_runs)
        for code, n_rows in Counter(codes.tolist()).items():
            terms = chain(*map(runs, _tokens(texts[code]))) if of_letters else None
            # A text counts for each of its rows, up to as many as make its terms common.
            found = list(dict.fromkeys(terms or _words_and_pairs(texts[code])))
            sizes.update(found * min(n_rows, FEWEST_TO_NAME))
        fewest = FEWEST_TO_NAME if keep is Keep.LEAST else 2
        common = sorted((-size, term) for term, size in sizes.items() if size >= fewest)
        listed, hashed = {}, dict[int, int]()
        for size, term in common[: _MOST_TERMS[of_letters]]:
            if keep is Keep.SUMMARIES and -size < FEWEST_TO_NAME:
                hashed.setdefault(_bucket(term), -size)
            else:
                listed[term] = -size
        if not common:
            return None
        buckets = sorted(hashed)
        idf = 1 + np.log(len(codes) / np.array([*listed.values(), *map(hashed.get, buckets)]))
        weights = (idf**_IDF_POWER).astype(np.float32)
        return cls(list(listed), weights, length, np.array(buckets, np.int32), of_letters)

    @property
    def width(self) -> int:
        return len(self.idf)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return {key: at for at, key in enumerate([*self.words, *self.buckets.tolist()])}

    def _find(self, terms: Iterable[str]) -> set[int]:
        positions, terms = self._positions, set(terms)
        keys: set[Any] = terms & positions.keys()
        if len(self.buckets):
            keys |= set(map(_bucket, terms - keys)) & positions.keys()
        return set(map(positions.__getitem__, keys))

    def encode(self, column: pd.Series) -> Any:
        codes, texts = documents(column, self.length)
        if self.of_letters:
            # Each distinct token is cut up once.
            numbers = defaultdict[str, int](count().__next__)
            tokens = [list(map(numbers.__getitem__, _tokens(text))) for text in texts]
            runs = _as_matrix([self._find(_runs(token)) for token in numbers], self.width)
            block = _as_matrix(tokens, len(numbers)) @ runs
        else:
            block = _as_matrix([self._find(_words_and_pairs(text)) for text in texts], self.width)
        block.sort_indices()
        rows = np.repeat(np.arange(len(texts)), np.diff(block.indptr))
        block.data = self.idf[block.indices]
        block.data /= np.sqrt(np.bincount(rows, block.data**2))[rows]
        return block if len(texts) == len(codes) else block[codes]
