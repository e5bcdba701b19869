"""A blend of predictions that were made elsewhere."""

from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.diversity import Diversity
from outfold.assessment.estimate import Estimate
from outfold.assessment.verdict import Verdict
from outfold.combiners.pool import Pool
from outfold.ensemble.assessment import Assessment
from outfold.ensemble.candidates import CandidateRecord, Candidates, InputRows, Origin, name_of
from outfold.ensemble.choice import CombinerChoice
from outfold.ensemble.combining import Combining, combine
from outfold.ensemble.predictor import decisions_of
from outfold.ensemble.reporting import report_of
from outfold.files.writing import prediction_frame
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.states import State

if TYPE_CHECKING:
    from outfold.report.page import Report

_MOST_CELLS = 15_000_000  # for the weights, and as many again for the estimate


class Blended:
    """What `blend_predictions` returns. It has no models, so it predicts only its test rows."""

    warnings_: list[str]
    test_predictions_: pd.DataFrame

    def __init__(
        self, table: OutOfFold, final_estimator: Any, metric: Metric, y: Any, left_out: list[str]
    ) -> None:
        choice = CombinerChoice(Origin.OUTSIDE, final_estimator, metric, seed=0)
        judge, rows = choice.judge_for([table]), table.usable_rows()
        target = table.target.take(rows)
        records = [
            CandidateRecord(name, judge.score(target, values.take(rows, axis=0)))
            for name, values in table.predictions.items()
        ]
        for each in records:
            if each.name in left_out:
                each.state, each.reason = State.FAILED, "its predictions are in-fold"
        table = table.only(name for name in table.predictions if name not in left_out)
        every_row = InputRows(np.arange(len(table.target)), len(table.target))
        candidates = Candidates(
            Origin.OUTSIDE,
            "Blended",
            name_of(y),
            [table],
            table,
            records,
            every_row,
            max_cells=_MOST_CELLS,
        )
        self._stack = combine(Combining.of(candidates, choice))
        self.assessment_ = Assessment(self._stack)
        combination = self._stack.combination
        if isinstance(combination, Pool):
            self.final_estimator_, self.weights_ = combination, self._stack.weights
        else:
            self.final_estimator_ = combination.model.estimator
        if table.target.classes is not None:
            self.classes_ = table.target.classes

    def blend(self, outputs: dict[str, Array], ids: pd.Index) -> pd.DataFrame:
        """Of the candidates' predictions for other rows."""
        combination, decision = self._stack.combination, self._stack.decision
        outputs = {name: outputs[name] for name in combination.members}
        values = combination.combine(outputs)
        decisions = decisions_of(combination, decision.class_factors, values, outputs)
        named = None if decision.classes is None else decision.named(decisions)
        return prediction_frame(values, decision.classes, named).set_axis(ids)

    @property
    def estimate_(self) -> Estimate:
        """The expected score on new rows, with a 90% interval."""
        return self.assessment_.estimate

    @property
    def verdict_(self) -> Verdict:
        """The blend's gain over its best single model and over a constant."""
        return self.assessment_.verdict

    def diversity(self) -> Diversity:
        """How the members' errors differ, and what each member adds."""
        return self.assessment_.diversity

    def leaderboard(self) -> pd.DataFrame:
        """Each candidate's score on the rows that all have, best first, and its weight."""
        return pd.DataFrame(self.assessment_.board).set_index("name")

    def report(self, path: str | PathLike[str] | None = None) -> Report:
        """One offline HTML page, written to any `path`."""
        return report_of(self.assessment_, self.leaderboard(), self.warnings_, path)
