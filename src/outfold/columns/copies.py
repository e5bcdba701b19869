"""Telling records apart: copies within a table, and rows that were trained on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, sample_rows
from outfold.columns.frames import as_frame, column_names
from outfold.columns.kinds import infer_kind, is_number_dtype
from outfold.columns.schema import learn_schema
from outfold.columns.table import Table
from outfold.keeping import Keep

_CELLS_AT_ONCE = 1_000_000
_MOST_FINGERPRINTS = 30_000
_N_HALVINGS = 2
_FEWEST_RECORDS = 30
_SLOTS_PER_ROW = 2.8  # at which three in ten of any other rows find their slot taken
_CLEAR_EXCESS = 4.5  # in standard deviations
_FEWEST_TO_JUDGE = 10
_MOST_SPARSE_COLUMNS = 64
_FEWEST_COPIES = 5
_LEAST_SHARE_OF_COPIES = 0.005


def row_keys(table: Table) -> Array:
    """A 64-bit hash of each row's features. Model files store these, so it must never change."""
    factors = np.arange(1, table.n_columns + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    factors = (factors ^ factors >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) | np.uint64(1)
    keys, step = np.empty(len(table), np.uint64), max(1, _CELLS_AT_ONCE // table.n_columns)
    for start in range(0, len(table), step):
        rows = slice(start, start + step)
        # Give 0 and -0 one bit pattern, and every NaN another.
        numbers = np.nan_to_num(table.numbers[rows] + np.float32(0), copy=False, nan=np.inf)
        cells = np.hstack([numbers.view(np.uint32), table.codes[rows].view(np.uint32)])
        keys[rows] = (cells ^ cells >> np.uint32(15)).astype(np.uint64) @ factors
    return keys


def _are_unlikely_to_recur(distinct: Table) -> Array:
    """Which of these distinct rows are records, of which chance would not give a copy.

    Where rows recur by chance, others agree in part by chance too. So a record is a row that half
    of the columns already tell from all the rest, in a table where most rows are like that.
    """
    n_columns, n_numbers = distinct.n_columns, distinct.numbers.shape[1]
    if len(distinct) < _FEWEST_RECORDS or n_columns == 1:
        return np.zeros(len(distinct), dtype=bool)
    random, times_alone = np.random.default_rng(0), np.zeros(len(distinct))
    for _ in range(_N_HALVINGS):
        order = random.permutation(n_columns)
        for half in (order[: (n_columns + 1) // 2], order[n_columns // 2 :]):
            numbers, codes = half[half < n_numbers], half[half >= n_numbers] - n_numbers
            part = Table(
                distinct.numbers[:, numbers], distinct.codes[:, codes], None, distinct.profile
            )
            times_alone += ~pd.Index(row_keys(part)).duplicated(keep=False)
    are_records = times_alone >= _N_HALVINGS
    return np.asarray(are_records & (are_records.mean() > 0.5))


def find_copies(table: Table) -> Array | None:
    """A group for each row that joins the copies of a record, or None if chance explains them."""
    records, keys = pd.factorize(row_keys(table))
    fewest = max(_LEAST_SHARE_OF_COPIES * len(table), _FEWEST_COPIES)
    if len(table) - len(keys) < fewest:
        return None
    firsts, rows = np.unique(records, return_index=True)[1], np.arange(len(table))
    groups = np.where(_are_unlikely_to_recur(table.take(firsts))[records], firsts[records], rows)
    return pd.factorize(groups)[0] if np.count_nonzero(groups != rows) >= fewest else None


def describe_copies(groups: Array) -> str:
    return (
        f"{len(groups) - len(np.unique(groups)):,} of {len(groups):,} rows are copies of other "
        "rows. Each record's copies are kept in one fold, so the estimate is for records that are "
        "new."
    )


@dataclass(frozen=True)
class Fingerprints:
    """Hashes of a `share` of the training rows, but not those that chance could repeat.

    With `n_slots` they are so short that many other rows match too. An excess of matches then
    shows that a table was trained on, and one match shows next to nothing.
    """

    keys: Array
    share: float
    n_slots: int | None = None

    @classmethod
    def of(cls, table: Table, keep: Keep = Keep.ROWS) -> Self:
        if keep is Keep.LEAST:
            return cls(np.empty(0, np.uint64), 1)
        rows = sample_rows(
            len(table), min(_MOST_FINGERPRINTS, 5 * _CELLS_AT_ONCE // table.n_columns + 1)
        )
        sample = table.take(rows)
        keys, firsts = np.unique(row_keys(sample), return_index=True)
        keys, share = keys[_are_unlikely_to_recur(sample.take(firsts))], len(rows) / len(table)
        if keep is Keep.ROWS or not len(keys):
            return cls(keys, share)
        n_slots = int(len(keys) * _SLOTS_PER_ROW)
        return cls(np.unique(_slots(keys, n_slots)), share, n_slots)

    @property
    def is_exact(self) -> bool:
        return self.share == 1 and self.n_slots is None

    def count_in(self, table: Table) -> int:
        keys = row_keys(table)
        found = np.isin(keys, self.keys).mean() if self.n_slots is None else self._excess(keys)
        return min(round(found * len(table) / self.share), len(table))

    def _excess(self, keys: Array) -> float:
        """The share of these rows that match beyond chance, or 0 if that is not clear."""
        assert self.n_slots is not None
        keys, by_chance = np.unique(keys), len(self.keys) / self.n_slots
        excess = np.isin(_slots(keys, self.n_slots), self.keys).mean() - by_chance
        error = np.sqrt(by_chance * (1 - by_chance) / len(keys))
        is_clear = len(keys) >= _FEWEST_TO_JUDGE and excess > _CLEAR_EXCESS * error
        return float(excess / (1 - by_chance)) if is_clear else 0

    def describe(self, count: int, n_rows: int) -> str:
        return (
            f"{'' if self.is_exact else 'About '}{count:,} of these {n_rows:,} rows were used in "
            "training, so their scores are too good. Score rows that the model has never seen."
        )


def _slots(keys: Array, n_slots: int) -> Array:
    """Model files store these, so it must never change."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys = (keys ^ keys >> np.uint64(30)) * np.uint64(factor)
    return ((keys >> np.uint64(32)) % np.uint64(n_slots)).astype(np.uint32)


def tables_to_compare(*inputs: Any) -> list[Table]:
    """Any estimator's inputs, encoded only to tell rows apart. Empty unless all are tables."""
    try:
        frames = [frame for each in inputs if (frame := _dense_frame(each)) is not None]
        if len(frames) < len(inputs):
            return []
        words = (at for at, dtype in enumerate(frames[0].dtypes) if not is_number_dtype(dtype))
        texts = [at for at in words if infer_kind(frames[0].iloc[:, at]) == "text"]
        frames = [_with_hashes(each, texts) for each in frames]
        hashes = {name: "number" for name in column_names(frames[0]) if name.startswith("\0")}
        schema, table = learn_schema(frames[0], given=hashes)
        return [table, *(schema.encode(each, by_name=False) for each in frames[1:])]
    except ValueError, TypeError, IndexError:
        return []


def _dense_frame(X: Any) -> pd.DataFrame | None:
    is_list = isinstance(X, list) and bool(X)
    if is_list and isinstance(X[0], Mapping):
        return None
    if len(getattr(X, "shape", ())) == 1 or (is_list and isinstance(X[0], str)):
        return pd.Series(X).to_frame()
    frame = as_frame(X)
    return pd.DataFrame(_in_few_columns(frame)) if sparse.issparse(frame) else frame


def _in_few_columns(matrix: Any) -> Array:
    """Each run of neighbouring columns becomes one number that tells their contents apart."""
    width, matrix = matrix.shape[1], sparse.csr_matrix(matrix).sorted_indices()
    count, columns = min(width, _MOST_SPARSE_COLUMNS), np.arange(width)
    factors = np.random.default_rng(0).uniform(1, 2, width)
    return np.asarray(
        (matrix @ sparse.csr_matrix((factors, (columns, columns * count // width)))).toarray()
    )


def _with_hashes(frame: pd.DataFrame, texts: list[int]) -> pd.DataFrame:
    """A text becomes two numbers, each of which tells it from others, and fits a float32."""
    if not texts:
        return frame
    hashes: dict[str, Array] = {}
    for at in texts:
        whole = pd.util.hash_pandas_object(frame.iloc[:, at], index=False).to_numpy()
        hashes |= {f"\0{at} high": whole >> 40, f"\0{at} low": whole % 2**24}
    return frame.iloc[:, np.setdiff1d(np.arange(frame.shape[1]), texts)].assign(**hashes)
