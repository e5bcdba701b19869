"""Intervals and quantiles of a stack's values, which depend on each row's columns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.reference import Reference
from outfold.ensemble.column_views import view_of
from outfold.ensemble.predictor import Predictor

if TYPE_CHECKING:
    from outfold.ensemble.assessment import AnyAssessment
    from outfold.ensemble.combining import Stack


def conformal_of(stack: Stack, reference: Reference | None) -> Conformal:
    fit, candidates, numbers = stack.unseen(stack.cross_fit), stack.candidates, None
    if candidates.scored_sample is not None and reference is not None and len(reference.typical.T):
        encoded, rows = candidates.scored_sample
        fit = fit.take(np.flatnonzero(np.isin(fit.rows, rows)))
        numbers = _numbers(stack.predictor, reference, encoded)[rows.searchsorted(fit.rows)]
    return Conformal.of(fit, candidates.target.is_never_negative, numbers)


@dataclass(frozen=True)
class Quantiles:
    """All that it takes, beside the predictor, to give each row's values at these levels."""

    conformal: Conformal
    reference: Reference | None
    levels: Any

    @classmethod
    def of(cls, assessment: AnyAssessment, levels: Any) -> Self:
        return cls(assessment.conformal, assessment.reference, levels)

    def of_rows(self, predictor: Predictor, X: Any, n_jobs: int | None = 1) -> Array:
        encoded = predictor.members.encode(X)
        return self.around(
            predictor.outputs_of_encoded(encoded, "predict", n_jobs)[:, 0], predictor, encoded
        )

    def around(self, predicted: Array, predictor: Predictor, encoded: Any) -> Array:
        numbers = None
        if self.conformal.spread is not None and self.reference is not None:
            numbers = _numbers(predictor, self.reference, encoded)
        return self.conformal.values_at(self.levels, predicted, numbers)


def _numbers(predictor: Predictor, reference: Reference, encoded: Any) -> Array:
    """Without the dates: how one period erred says nothing of the next."""
    view = view_of(predictor.members, reference.originals)
    return view.as_numbers(view.inputs(encoded))[:, np.array(view.kinds) != "datetime"]
