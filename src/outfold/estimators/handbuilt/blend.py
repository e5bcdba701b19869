"""Hold-out blending."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from outfold.arrays import Array
from outfold.assessment.in_fold import find_in_fold
from outfold.estimators.base import Classifier, Regressor
from outfold.estimators.handbuilt.gate import Gate, audition
from outfold.estimators.handbuilt.shared import HandBuilt, Learners
from outfold.estimators.members import Layer, as_layers
from outfold.folds import Fold, holdout_fold
from outfold.learners.contract import Dataset
from outfold.learners.estimator import EstimatorModel
from outfold.learners.inspection import is_frozen
from outfold.notices import warn
from outfold.oof import OutOfFold

_GATE_FRACTION = 0.2
_PARAMETERS = """

    Parameters
    ----------
    estimators : list of (name, estimator)
    final_estimator : combiner or estimator, optional
        By default `NonNegative`, or a regularised linear model if it is given decision values,
        hard labels or passthrough columns.
    holdout : float
        The share of rows for the combiner. The members never train on them.
    gate : Gate, optional
        Sets a fifth of the members' rows aside to admit or replace each member.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}
        What classifiers hand on. "auto" takes the first that a member has.
    passthrough : bool
        Give X as well to the meta-learner.
    n_jobs : int, optional
        Cores for all fits together. None fits one at a time and leaves members' threads alone.
    store : folder, optional
        Keep each finished fit there, and fit only what it lacks.
    client : Dask client or scheduler address, optional
        Run the fits on that cluster.
    random_state : int, optional
        Seeds the split, and members that have no seed of their own.
    verbose : int
        Print each member's fitting time to standard error.
    """


class _Blend(HandBuilt):
    holdout_rows_: Array
    _will_improve = False

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        holdout: float = 0.2,
        gate: Gate | None = None,
        stack_method: str = "auto",
        passthrough: bool = False,
        n_jobs: int | None = None,
        store: Any = None,
        client: Any = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.final_estimator = final_estimator
        self.holdout = holdout
        self.gate = gate
        self.stack_method = stack_method
        self.passthrough = passthrough
        self.n_jobs = n_jobs
        self.store = store
        self.client = client
        self.random_state = random_state
        self.verbose = verbose

    def _reserves(self) -> Layer:
        if self.gate is None or not self.gate.reserves:
            return []
        return [pair for layer in as_layers(self.gate.reserves, "reserves") for pair in layer]

    def _fit_members(self, data: Dataset, layers: list[Learners], reserves: Learners) -> None:
        if len(layers) > 1:
            raise ValueError("A blend has one layer of members. For more, use a stack.")
        if not (isinstance(self.holdout, Real) and 0 < self.holdout < 1):
            raise ValueError(f"holdout must be a share between 0 and 1, not {self.holdout!r}.")
        rows = np.arange(len(data.target))
        if self.gate is None and all(is_frozen(each.estimator) for each in layers[0].values()):
            fold = Fold(rows[:0], rows)  # nobody needs rows to train on
        else:
            fold = holdout_fold(rows, data.target, self.holdout, self._seed)
        self.holdout_rows_ = fold.held_out
        if self.gate is None:
            self.__dict__.pop("gate_", None)
            self._add_layer(data, layers[0], [fold])
        else:
            self._fit_through_gate(self.gate, data, layers[0], reserves, fold)
        self._check_frozen_rows(layers[0] | reserves)

    def _check_frozen_rows(self, learners: Learners) -> None:
        frozen = [name for name, each in learners.items() if is_frozen(each.estimator)]
        if frozen and "decision_function" not in self._table.methods.values():
            for name in find_in_fold(self._table, {}).keys() & frozen:
                warn(
                    f"The errors of {name!r} are suspiciously small. If it was fitted on these "
                    "rows, the weights and the estimate are wrong: use rows that it never saw."
                )

    def _fit_through_gate(
        self, gate: Gate, data: Dataset, members: Learners, reserves: Learners, fold: Fold
    ) -> None:
        inner = holdout_fold(fold.train, data.target, _GATE_FRACTION, self._seed)
        X, target = _safe_indexing(data.features, inner.held_out), data.target.take(inner.held_out)
        self._gate_rows = Dataset(X, target)
        learners = members | reserves

        def fit_and_score(names: list[str]) -> dict[str, float]:
            called = {name: learners[name] for name in names}
            self._add_layer(data, called, [Fold(inner.train, fold.held_out)])
            models = {name: bag.models[0] for name, bag in self._layers[-1].items()}
            return {
                name: self._gate_score(model.estimator, model.own_labels(target))
                for name, model in models.items()
                if isinstance(model, EstimatorModel)
            }

        self.gate_ = report = audition(list(members), list(reserves), gate.min_score, fit_and_score)
        # Each round of the audition was added as a layer; those who passed form the real one.
        bags = {name: bag for layer in self._layers for name, bag in layer.items()}
        outputs = {name: each for table in self._tables for name, each in table.predictions.items()}
        methods = {name: learner.method for name, learner in learners.items()}
        self._layers = [{name: bags[name] for name in report.passed}]
        self._table = OutOfFold(outputs, methods, data.target).only(report.passed)
        self._tables = [self._table]
        for standing in self._standings:
            standing.layer = 1
            if standing.name in report.failed:
                standing.state = "failed"
                standing.reason = f"scored {report.scores[standing.name]:.4f} at the gate"

    def _gate_score(self, estimator: Any, labels: Array) -> float:
        assert self.gate is not None
        X, target = self._gate_rows.features, self._gate_rows.target
        default = "r2" if target.is_regression else "accuracy"
        scorer = check_scoring(estimator, self.gate.scoring or default)
        weights = {} if target.weights is None else {"sample_weight": target.weights}
        return float(scorer(estimator, X, labels, **weights))

    def _fit_combiner(self) -> None:
        super()._fit_combiner()
        if hasattr(self, "gate_"):
            score = self._gate_score(self, self._gate_rows.target.labels)
            self.gate_ = replace(self.gate_, validation_score=score)

    def _rows_to_combine(self) -> Array:
        # In the order of the split, which matters to a meta-learner such as a forest.
        return self.holdout_rows_[self._table.target.present[self.holdout_rows_]]


class BlendClassifier(Classifier, _Blend):
    __doc__ = "Classifiers fitted once, and combined on one hold-out." + _PARAMETERS
    _kind = "BlendClassifier"


class BlendRegressor(Regressor, _Blend):
    __doc__ = "Regressors fitted once, and combined on one hold-out." + _PARAMETERS
    _kind = "BlendRegressor"
