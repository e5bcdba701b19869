"""Permutation importance and partial dependence, by the user's own columns, on held-out rows."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array, count_rows
from outfold.assessment.sampling import Sampling
from outfold.columns.containers import column_of, stack_rows, with_column_from
from outfold.columns.frames import as_frame
from outfold.columns.kinds import infer_kind
from outfold.deferred import safe_indexing
from outfold.keeping import FEWEST_TO_NAME
from outfold.metrics.contract import Metric
from outfold.target import Target

_FEWEST_ROWS, _MOST_ROWS_TO_TIME = 150, 1200
_MOST_COLUMNS = 200
_COLUMNS_IN_A_HURRY = 8, 40
_CELLS_AT_ONCE = 2_000_000
_N_DEPENDENCES = 4
_N_POINTS = 8
_DEPENDENCE_ROWS = 200
_MOST_CLASSES = 4


@dataclass(frozen=True)
class Dependence:
    """The mean prediction when every row is given each of these values in one column."""

    column: str
    values: list[Any]  # numbers, or else the levels' names
    outputs: list[str]
    means: Array  # by value and output

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.means, pd.Index(self.values, name=self.column), self.outputs)


@dataclass(frozen=True)
class Explanation:
    metric: str
    n_rows: int
    n_unmeasured: int
    columns: list[str]  # the most important first
    importances: Array  # by column: the rise in loss, and the ends of its 90% interval
    dependences: list[Dependence]

    def frame(self) -> pd.DataFrame:
        index = pd.Index(self.columns, name="column")
        return pd.DataFrame(self.importances, index, ["importance", "low", "high"])


@dataclass(frozen=True)
class Probe:
    """Rows in random order, and a `predict` whose members have seen none of them.

    It predicts from `inputs`, which are X itself or a quicker form of it.
    """

    X: Any
    columns: dict[str, int]  # positions by name
    inputs: Any
    places: Mapping[str, Any]  # of each column among the inputs
    target: Target
    predict: Callable[[Any], Array]
    metric: Metric

    def explain(self, seconds: float = math.inf) -> Explanation:
        """With `seconds`, on fewer rows and columns if the members are slow."""
        self.predict(self._head(_FEWEST_ROWS))  # the first call may parse the models
        for count in (2 * _FEWEST_ROWS, _MOST_ROWS_TO_TIME):  # a call's fixed cost misleads on few
            start = time.perf_counter()
            usual = self.predict(self.inputs if math.isinf(seconds) else self._head(count))
            affordable = seconds / (time.perf_counter() - start) * len(usual)
            if math.isinf(seconds) or affordable < 20 * _MOST_ROWS_TO_TIME:
                break
        few = np.clip(affordable / _FEWEST_ROWS, *_COLUMNS_IN_A_HURRY)
        names = self._promising(usual, _MOST_COLUMNS if math.isinf(seconds) else int(few))
        n_rows = int(
            min(max(affordable / (len(names) + _N_POINTS), _FEWEST_ROWS), len(self.target))
        )
        X, target = self._head(n_rows), self.target.take(np.arange(n_rows))
        donors = np.roll(np.arange(n_rows), 1)  # the rows are shuffled already
        changed = [(self.places[name], donors) for name in names]
        usual, found = self.predict(X), []
        for shuffled in self._predict_copies(X, X, changed):
            gain, margin = Sampling(self.metric, target, usual, shuffled).gain_over(1)
            found.append([gain, gain - margin, gain + margin])
        importances = np.array(found).reshape(-1, 3)
        order = np.argsort(-importances[:, 0], kind="stable")
        names = [names[at] for at in order]
        top = [
            self.dependence(name, max(n_rows // 4, 100), FEWEST_TO_NAME)
            for name in names[:_N_DEPENDENCES]
        ]
        return Explanation(
            self.metric.name,
            n_rows,
            len(self.columns) - len(names),
            names,
            importances[order],
            [each for each in top if len(each.values) > 1],
        )

    def dependence(self, name: str, n_rows: int = _DEPENDENCE_ROWS, fewest: int = 2) -> Dependence:
        """Of levels, only those that `fewest` rows have."""
        position, X = self.places[name], self._head(min(n_rows, _DEPENDENCE_ROWS))
        donors, values = _grid(column_of(self.X, self.columns[name]), fewest)
        changed = [(position, np.full(count_rows(X), donor)) for donor in donors]
        weights = self.target.unit_weights[: count_rows(X)]
        means = [
            np.average(each, 0, weights) for each in self._predict_copies(X, self.inputs, changed)
        ]
        shown, outputs = np.zeros(1, int), ["prediction"]
        if self.target.classes is not None:
            commonest = np.sort(self.target.commonest(_MOST_CLASSES))
            shown = np.ones(1, int) if self.target.width == 2 else commonest
            outputs = list(map(str, self.target.classes[shown]))
        return Dependence(
            name, values, outputs, np.reshape(means, (-1, self.target.width))[:, shown]
        )

    def _head(self, n_rows: int) -> Any:
        return safe_indexing(self.inputs, np.arange(min(n_rows, len(self.target))))

    def _predict_copies(
        self, X: Any, donor: Any, changes: Sequence[tuple[Any, Array]]
    ) -> Iterator[Array]:
        """Many altered copies go in one call, as a call costs as much as hundreds of rows."""
        cells = X.nnz if sparse.issparse(X) else count_rows(X) * np.shape(X)[-1]
        step = max(1, _CELLS_AT_ONCE // max(cells, 1))
        for start in range(0, len(changes), step):
            copies = [
                with_column_from(X, at, donor, rows) for at, rows in changes[start : start + step]
            ]
            yield from np.split(self.predict(stack_rows(*copies)), len(copies))

    def _promising(self, predictions: Array, most: int) -> list[str]:
        """Of too many columns, those that the prediction follows most closely."""
        if len(self.columns) <= most:
            return list(self.columns)
        outputs, matrix = predictions - predictions.mean(0), as_frame(self._head(len(predictions)))
        strength = np.full(matrix.shape[1], np.inf)  # of those that are not numbers
        if sparse.issparse(matrix):
            sizes = np.asarray(matrix.power(2).sum(axis=0), dtype=float).ravel()
            strength = np.square(matrix.T @ outputs).sum(axis=1) / (sizes + 1e-300)
        elif len(numeric := np.flatnonzero([dtype.kind in "biuf" for dtype in matrix.dtypes])):
            strength[numeric] = _explained(matrix.iloc[:, numeric].astype(float), outputs)
        return sorted(self.columns, key=lambda name: -strength[self.places[name]].max())[:most]


def _explained(numbers: pd.DataFrame, outputs: Array) -> Array:
    """For each column, the outputs' sum of squares between bins of it. Codes are binned too."""
    bins = np.nan_to_num(numbers.rank(pct=True).to_numpy() * _N_POINTS, nan=-1).astype(np.int8)
    total = np.zeros(bins.shape[1])
    for value in range(-1, _N_POINTS + 1):
        is_in = bins == value
        sizes = is_in.sum(axis=0)
        squares = np.square(outputs.T @ is_in).sum(axis=0) / np.maximum(sizes, 1)
        total += squares - (sizes > 0) * outputs.var(axis=0).sum()  # what chance gives
    return total


def _grid(column: pd.Series, fewest: int) -> tuple[list[int], list[Any]]:
    """Rows that hold typical values of a column, and those values. Free text has none."""
    known = column.reset_index(drop=True).dropna()
    if known.dtype.kind not in "iufM":
        if infer_kind(known) == "text":
            return [], []
        names = known.astype(str)
        counts = names.value_counts()
        common = counts.index[counts >= fewest][:_N_POINTS].tolist()
        return [int(names.eq(level).idxmax()) for level in common], common
    ordered = known.sort_values(kind="stable")
    points = ordered.drop_duplicates()
    if len(points) > _N_POINTS:
        ranks = (np.linspace(0.04, 0.96, _N_POINTS) * len(ordered)).astype(int)
        points = ordered.iloc[ranks].drop_duplicates()
    shown = points.dt.strftime("%Y-%m-%d") if known.dtype.kind == "M" else points.astype(float)
    return points.index.tolist(), shown.tolist()
