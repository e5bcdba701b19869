"""A small dense summary of a sparse block, for the learners that take no sparse input."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.deferred import block_diag, randomized_svd

_MOST_COLUMNS = 50_000
_MOST_CELLS = 1_000_000
_N_COMPONENTS = 24  # of each part
_ALL_COMPONENTS, _FEWEST_COMPONENTS = 64, 6


@dataclass
class SparseSummary:
    """The sparse columns worth keeping, their scales, and their leading directions."""

    columns: Array
    scales: Array
    directions: Array

    @classmethod
    def of(cls, block: Any, edges: Sequence[int]) -> Self:
        """Each part between two `edges` gets its own directions."""
        filled, counts = np.unique(block.indices, return_counts=True)
        columns = np.sort(filled[np.argsort(-counts, kind="stable")[:_MOST_COLUMNS]])
        columns = columns if len(columns) else np.zeros(1, dtype=np.intp)
        block = block[:, columns]
        scales = 1 / np.maximum(abs(block).max(axis=0).toarray().ravel(), 1)
        n_rows = max(100, block.shape[0] * _MOST_CELLS // max(block.nnz, 1))
        sample = block[sample_rows(block.shape[0], min(n_rows, 10_000))].multiply(scales).tocsr()
        starts = np.unique(columns.searchsorted(edges))
        rank = np.clip(
            _ALL_COMPONENTS // max(len(starts) - 1, 1), _FEWEST_COMPONENTS, _N_COMPONENTS
        )
        parts = [sample[:, start:end] for start, end in pairwise(starts)]
        found = [
            randomized_svd(part, min(rank, *part.shape), n_iter=2, random_state=0)[2].T
            for part in parts
        ]
        directions = block_diag(np.empty((starts[0], 0)), *found)
        return cls(columns, scales.astype(np.float32), np.ascontiguousarray(directions, np.float32))

    def encode(self, block: Any) -> tuple[Any, Array]:
        is_whole = len(self.columns) == block.shape[1]
        kept = sparse.csr_matrix(
            block if is_whole else block[:, self.columns], dtype=np.float32, copy=is_whole
        )
        kept.data *= self.scales[kept.indices]
        return kept, kept @ self.directions
