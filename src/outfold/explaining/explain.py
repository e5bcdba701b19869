"""Explaining a predictor's outputs for new rows."""

import warnings
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from outfold.arrays import Array, count_rows, sample_rows
from outfold.combiners.pool import Pool
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.column_views import view_of
from outfold.ensemble.predictor import Predictor
from outfold.explaining.contributions import Contributions
from outfold.explaining.shapley import Walks

_FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS, _USUAL_STEPS = 8, 64, 4096
_MOST_BACKGROUND_ROWS = 1000
_STEPS_AT_ONCE, _CELLS_AT_ONCE = 200_000, 4_000_000
_LEAST_PROBABILITY = 1e-9  # so that a class that is ruled out has finite log-odds


class Explainer:
    def __init__(
        self,
        predictor: Predictor,
        assessment: AnyAssessment,
        background: Any = None,
        n_permutations: int | None = None,
        n_jobs: int | None = 1,
    ) -> None:
        if not (
            n_permutations is None or (isinstance(n_permutations, Integral) and n_permutations > 0)
        ):
            raise ValueError(f"n_permutations must be 1 or more, not {n_permutations!r}.")
        self._predictor, self._n_jobs, reference = predictor, n_jobs, assessment.reference
        checks = assessment.checks[0] if reference is None else None
        described = reference or checks
        self._view = view = view_of(predictor.members, described.originals if described else None)
        self._scale, self._method, self._to_scale = _scale_of(predictor)
        usual = int(
            np.clip(_USUAL_STEPS // len(view.names), _FEWEST_PERMUTATIONS, _MOST_PERMUTATIONS)
        )
        if background is not None:
            given = view.inputs(predictor.members.encode(background))
            self._background = view.take(
                given, sample_rows(count_rows(given), _MOST_BACKGROUND_ROWS)
            )
        elif reference is not None:
            self._background = view.made_up(reference.background(usual // 2))
        elif checks is not None:  # of a file that has no reference
            self._background = view.inputs(predictor.members.encode(checks.rows()))
        else:
            raise ValueError("This model holds no typical rows. Pass some as `background`.")
        self._is_made_up = background is None
        self._walks = Walks(len(view.names), count_rows(self._background), n_permutations or usual)

    def explain(self, X: Any) -> Contributions:
        view, predictor = self._view, self._predictor
        encoded = predictor.members.encode(X)
        outputs = predictor.outputs_of_encoded(encoded, self._method, self._n_jobs)
        scores, (inputs, background) = (
            self._to_scale(outputs),
            view.alike(view.inputs(encoded), self._background),
        )
        names = [name for name, _, _ in predictor.members.column_notes()]
        values = np.zeros((len(scores), len(names), scores.shape[1]))
        places = {name: at for at, name in enumerate(names)}
        used, step = (
            [places[name] for name in view.names],
            max(_STEPS_AT_ONCE // self._walks.n_steps, 1),
        )
        with warnings.catch_warnings(action="ignore"):  # any of the rows' own were given above
            of_backgrounds = self._of_backgrounds(encoded, background)
            for start in range(0, len(scores), step):
                at = np.arange(start, min(start + step, len(scores)))
                rows = view.take(inputs, at)
                values[at[:, None], used] = self._walks.contributions(
                    view.differences(rows, background),
                    scores[at],
                    of_backgrounds,
                    lambda each, rows=rows: self._scores(
                        view.mixed(rows, background, each), encoded
                    ),  # type: ignore[misc]
                    max(_CELLS_AT_ONCE // view.width(rows), 1),
                )
        return Contributions.of(
            values,
            of_backgrounds.mean(axis=0),
            names,
            view.cells(X, names),
            self._scale,
            predictor.decision,
            predictor.outputs_and_decisions(encoded, self._n_jobs)[1],
        )

    def _scores(self, inputs: Any, like: Any) -> Array:
        encoded = self._view.encoded(inputs, like)
        return self._to_scale(
            self._predictor.outputs_of_encoded(encoded, self._method, self._n_jobs)
        )

    def _of_backgrounds(self, like: Any, background: Any) -> Array:
        try:
            return self._scores(background, like)
        except Exception as error:
            if not self._is_made_up:
                raise
            raise ValueError(
                f"A member refuses the made-up rows that explanations start from ({error}). Pass "
                "some rows of your own as `background`."
            ) from error


def _scale_of(predictor: Predictor) -> tuple[str, str, Callable[[Array], Array]]:
    """The scale's name, the method that is explained, and what puts its outputs on that scale."""
    classes, combination = predictor.decision.classes, predictor.combination
    if classes is None:
        return "value", "predict", lambda outputs: outputs
    shown = slice(int(len(classes) == 2), None)
    if predictor.has_probabilities:
        return "log-odds", "predict_proba", lambda outputs: _log_odds(outputs)[:, shown]
    if not isinstance(combination, Pool) and hasattr(
        combination.model.estimator, "decision_function"
    ):
        return "decision value", "decision_function", lambda outputs: outputs[:, shown]
    return "share of votes", predictor.method, lambda outputs: outputs[:, shown]


def _log_odds(probabilities: Array) -> Array:
    logs = np.log(np.maximum([probabilities, 1 - probabilities], _LEAST_PROBABILITY))
    return np.asarray(logs[0] - logs[1])
