"""All that a command or a service says of some rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from outfold.arrays import Array
from outfold.assessment.conformal import ends_of
from outfold.ensemble.saved import Model
from outfold.ensemble.uncertainty import Quantiles


@dataclass
class Answers:
    """A part that was not asked for, or that the model does not give, is None."""

    predictions: Array
    probabilities: Array | None = None
    sets: list[list[Any]] | None = None
    intervals: Array | None = None
    quantiles: Array | None = None


def answer(
    model: Model,
    encoded: Any,
    coverage: float | None,
    levels: Sequence[float] = (),
    n_jobs: int | None = 1,
) -> Answers:
    predictor, found = model.predictor, model.assessment
    outputs, decisions = predictor.outputs_and_decisions(encoded, n_jobs)
    decision, gives_probabilities = predictor.decision, predictor.method == "predict_proba"
    answers = Answers(decision.named(decisions), outputs if gives_probabilities else None)
    if decision.classes is None:
        if coverage is not None:
            answers.intervals = Quantiles.of(found, ends_of(coverage)).around(
                answers.predictions, predictor, encoded
            )
        if levels:
            answers.quantiles = Quantiles.of(found, levels).around(
                answers.predictions, predictor, encoded
            )
    elif levels:
        raise ValueError("`quantiles` are of values, and this model predicts classes.")
    elif coverage is not None:
        if answers.probabilities is None:
            raise ValueError("`coverage` needs probabilities, which this model does not give.")
        answers.sets = decision.sets(outputs, found.conformal, coverage)
    return answers
