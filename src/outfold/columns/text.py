"""Free text and sparse input, as one sparse block with a small dense summary."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from outfold.arrays import Array, sample_rows
from outfold.keeping import FEWEST_TO_NAME, Keep

_MOST_TERMS = 20_000
_MOST_CHARACTERS_FOR_VOCABULARY = 1_500_000
_FEWEST_CHARACTERS = 100
_MOST_SPARSE_COLUMNS = 50_000
_MOST_SUMMARY_CELLS = 1_000_000
_N_COMPONENTS = 24
_N_BUCKETS = 2**20  # few enough that many words share each


def _vectorizer(**settings: Any) -> CountVectorizer:
    return CountVectorizer(ngram_range=(1, 2), binary=True, dtype=np.float32, **settings)


def _bucket(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) % _N_BUCKETS


def _documents(column: pd.Series, length: int | None = None) -> list[str]:
    return [str(cell)[:length] for cell in column.astype(object).where(column.notna(), "")]


@dataclass
class Terms:
    """TF-IDF of the words and word pairs in the first `length` characters of each cell.

    A term that few rows have is not listed in `words`. It is known by a short hash, in `buckets`.
    """

    words: list[str]
    idf: Array
    length: int
    buckets: Array

    @classmethod
    def of(cls, column: pd.Series, most_characters: float, keep: Keep = Keep.ROWS) -> Self | None:
        """None if no term repeats. Cells are cut short to keep within `most_characters`."""
        length = int(min(max(most_characters / len(column), _FEWEST_CHARACTERS), 1e6))
        sample = _documents(column.iloc[sample_rows(len(column), 20_000)], length)
        total = sum(map(len, sample))
        sample = sample[:: int(total // min(_MOST_CHARACTERS_FOR_VOCABULARY, most_characters)) + 1]
        vectorizer = _vectorizer(
            min_df=FEWEST_TO_NAME if keep is Keep.LEAST else 2, max_features=_MOST_TERMS
        )
        try:
            counts = vectorizer.fit_transform(sample)
        except ValueError:
            return None
        terms, sizes = vectorizer.get_feature_names_out(), counts.getnnz(axis=0)
        is_rare = (sizes < FEWEST_TO_NAME) & (keep is Keep.SUMMARIES)
        hashes = np.array([*map(_bucket, terms[is_rare])], np.int32)
        buckets, firsts = np.unique(hashes, return_index=True)
        idf = 1 + np.log(len(sample) / np.append(sizes[~is_rare], sizes[is_rare][firsts]))
        return cls(terms[~is_rare].tolist(), idf.astype(np.float32), length, buckets)

    def __post_init__(self) -> None:
        self._split, self._listed = _vectorizer().build_analyzer(), frozenset(self.words)
        self._vocabulary = {key: at for at, key in enumerate([*self.words, *self.buckets.tolist()])}

    def _keys(self, document: str) -> list[Any]:
        terms, listed = self._split(document), self._listed
        return [each if each in listed else _bucket(each) for each in terms]

    @cached_property
    def _counter(self) -> CountVectorizer:
        analyzer = self._keys if len(self.buckets) else self._split
        return CountVectorizer(
            analyzer=analyzer, vocabulary=self._vocabulary, binary=True, dtype=np.float32
        )

    def encode(self, column: pd.Series) -> Any:
        counts = self._counter.transform(_documents(column, self.length))
        counts.data *= self.idf[counts.indices]
        return normalize(counts, copy=False)


@dataclass
class SparseSummary:
    """The sparse columns worth keeping, their scales, and their leading directions."""

    columns: Array
    scales: Array
    directions: Array

    @classmethod
    def of(cls, block: Any) -> Self:
        filled, counts = np.unique(block.indices, return_counts=True)
        columns = np.sort(filled[np.argsort(-counts, kind="stable")[:_MOST_SPARSE_COLUMNS]])
        columns = columns if len(columns) else np.zeros(1, dtype=np.intp)
        block = block[:, columns]
        scales = 1 / np.maximum(abs(block).max(axis=0).toarray().ravel(), 1)
        n_rows = max(100, block.shape[0] * _MOST_SUMMARY_CELLS // max(block.nnz, 1))
        sample = block[sample_rows(block.shape[0], min(n_rows, 10_000))].multiply(scales).tocsr()
        rank = min(_N_COMPONENTS, *sample.shape)
        directions = randomized_svd(sample, rank, n_iter=2, random_state=0)[2].T
        return cls(columns, scales.astype(np.float32), np.ascontiguousarray(directions, np.float32))

    def encode(self, block: Any) -> tuple[Any, Array]:
        kept = sparse.csr_matrix(block[:, self.columns], dtype=np.float32)
        kept.data *= self.scales[kept.indices]
        return kept, kept @ self.directions
