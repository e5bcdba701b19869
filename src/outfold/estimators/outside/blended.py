"""A blend of predictions that were made elsewhere."""

from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array, sample_rows
from outfold.assessment.estimate import N_PARTS
from outfold.combiners.decision import tilted
from outfold.combiners.for_metric import combiner_for
from outfold.combiners.pool import Combiner
from outfold.estimators.assessed import Assessed
from outfold.estimators.base import Standing
from outfold.files.writing import prediction_frame
from outfold.learners.estimator import EstimatorLearner
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import smooth_metric
from outfold.oof import OutOfFold

_MOST_CELLS = 15_000_000  # for the weights, and as many again for the estimate
_FEWEST_ROWS = 20_000


class Blended(Assessed):
    """What `blend_predictions` returns. It has no models, so it predicts only its test rows."""

    warnings_: list[str]
    test_predictions_: pd.DataFrame

    def __init__(self, final_estimator: Any = None, random_state: int = 0) -> None:
        self.final_estimator = final_estimator
        self.random_state = random_state

    def fit(self, table: OutOfFold, metric: Metric, y: pd.Series, left_out: list[str]) -> Self:
        self._begin_fit(table.target, None, None, y)
        self._metric, rows = metric, table.usable_rows()
        judge, target = self._judge_of(table), table.target.take(rows)
        self._standings = [
            Standing(name, judge.score(target, values.take(rows, axis=0)), ended=number)
            for number, (name, values) in enumerate(table.predictions.items(), 1)
        ]
        for each in self._standings:
            if each.name in left_out:
                each.state, each.reason = "failed", "its predictions are in-fold"
        self._table = table.only(name for name in table.predictions if name not in left_out)
        self._fit_combiner()
        return self

    def _judge_of(self, table: OutOfFold) -> Metric:
        return smooth_metric(self._metric, table.target)

    @property
    def _judge(self) -> Metric:
        return self._judge_of(self._table)

    @property
    def _has_probabilities(self) -> bool:
        return not (self._table.target.is_regression or self._counts_votes)

    def _singles(self) -> OutOfFold:
        return self._table

    def _timeline(self) -> None:
        """Nothing is known of when each was fitted."""

    def _combiner(self, table: OutOfFold) -> Combiner | EstimatorLearner:
        combiner = combiner_for(
            self.final_estimator, self._metric, table.target, self._seed, are_equals=True
        )
        if isinstance(combiner, Combiner):
            combiner.check(table.methods, table.target.is_regression)
        return combiner

    def _sample(self, rows: Array, most_cells: int) -> Array:
        width = len(self._table.predictions) * max(self._table.target.width - 1, 1)
        return rows[sample_rows(len(rows), max(most_cells // width, _FEWEST_ROWS))]

    def _rows_to_combine(self) -> Array:
        return self._sample(super()._rows_to_combine(), _MOST_CELLS)

    def _cross_predict(self, train: Array, test: Array) -> tuple[Array, Array]:
        return super()._cross_predict(self._sample(train, _MOST_CELLS // N_PARTS), test)

    def _blend(self, outputs: dict[str, Array], ids: pd.Index) -> pd.DataFrame:
        combination = self._combination
        values = combination.combine({name: outputs[name] for name in combination.members})
        classes = self._classes
        named = (
            None if classes is None else np.asarray(classes)[tilted(values, self._tilt).argmax(1)]
        )
        return prediction_frame(values, classes, named).set_axis(ids)

    def leaderboard(self) -> pd.DataFrame:
        """Each candidate's score on the rows that all have, best first, and its weight."""
        board = super().leaderboard().drop(columns=["fits", "fit_seconds"])
        return board.rename(columns={self._metric.name: self._judge.name})
