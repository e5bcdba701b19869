"""Hold-out blending."""

from collections.abc import Collection
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from outfold.arrays import Array
from outfold.assessment.in_fold import find_in_fold, settle_in_fold
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.predictor import Predictor
from outfold.estimators import members
from outfold.estimators.base import Ensemble
from outfold.estimators.handbuilt import fitted_members
from outfold.estimators.handbuilt.fold_loop import FoldLoop, Learners, loops_of
from outfold.estimators.handbuilt.gate import Gate, apply_gate
from outfold.estimators.handbuilt.routing import router_of
from outfold.estimators.members import Layer, as_layers
from outfold.estimators.tasks import Classifier, Regressor
from outfold.folds import Fold, holdout_fold
from outfold.learners.contract import Dataset
from outfold.learners.estimator import EstimatorModel
from outfold.learners.inspection import is_frozen
from outfold.oof import OutOfFold
from outfold.states import State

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
    trusted : names of frozen members
        These are blended even if they seem to have been fitted on these rows.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}
        What classifiers hand on. "auto" takes the first that a member has.
    passthrough : bool
        Give X as well to the meta-learner.
    metric : str or scorer, optional
        What the default combiner, the decision threshold and the scores aim at.
    max_latency_ms : float, optional
        Keep the best stack that predicts one row within this time on this machine.
    keep_rows : bool, optional
        True lets a pickle hold the out-of-fold predictions, and the rows that explanations use.
    n_jobs : int, optional
        Cores for all fits together. None fits one at a time and leaves members' threads alone.
    store : folder, optional
        Keep each finished fit there, and fit only what it lacks.
    client : Dask client or scheduler address, optional
        Run the fits on that cluster.
    random_state : int, optional
        Seeds the split, and members that have no seed of their own. Without it, the split is still
        the same in every fit.
    verbose : int
        1 prints each member's fitting time to standard error, and -1 hides the progress bar.

    Attributes
    ----------
    holdout_rows_ : array
        The positions of the rows that fitted the combiner.
    weights_ : dict
        Each candidate's weight, for the built-in combiners.
    estimate_ : Estimate
        The expected score on new rows, with a 90% interval.
    verdict_ : Verdict
        Whether the stack clearly beat its best single model, and a constant.
    oof_predictions_ : dict
        Each candidate's held-out predictions, in input order.
    warnings_ : list of str
        What `fit` warned of.

    See Also
    --------
    StackClassifier, StackRegressor : Folds in place of one hold-out.
    """


class _Blend(Ensemble):
    holdout_rows_: Array

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        holdout: float = 0.2,
        gate: Gate | None = None,
        trusted: Collection[str] = (),
        stack_method: str = "auto",
        passthrough: bool = False,
        metric: Any = None,
        max_latency_ms: float | None = None,
        keep_rows: bool | None = None,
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
        self.trusted = trusted
        self.stack_method = stack_method
        self.passthrough = passthrough
        self.metric = metric
        self.max_latency_ms = max_latency_ms
        self.keep_rows = keep_rows
        self.n_jobs = n_jobs
        self.store = store
        self.client = client
        self.random_state = random_state
        self.verbose = verbose

    def _reserves(self) -> Layer:
        if self.gate is None or not self.gate.reserves:
            return []
        return [pair for layer in as_layers(self.gate.reserves, "reserves") for pair in layer]

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **fit_params: Any
    ) -> Self:
        """Fit the members, then the combiner on rows that they did not see.

        Parameters
        ----------
        X : array, sparse matrix, pandas or polars frame
        y : one label or value per row, or a column for each of several targets
        sample_weight : one weight per row, optional
            For the members, the combiner and every score.
        groups : one label per row, optional
            No group is on both sides of a split.
        **fit_params
            ``member__parameter=value``, or what members request through metadata routing. A value
            with one entry per row is cut to each fold's rows.
        """
        self._begin_fit()
        loops = loops_of(self, X, y, sample_weight, groups, fit_params, self._reserves(), True)
        self._fit_each(((each.name, each) for each in loops), _Blend._fit_members)
        return self

    def _fit_members(self, loop: FoldLoop) -> None:
        data, layers = loop.data, loop.learners
        self._warn(*loop.notes)
        if len(layers) > 1:
            raise ValueError("A blend has one layer of members. For more, use a stack.")
        if not (isinstance(self.holdout, Real) and 0 < self.holdout < 1):
            raise ValueError(f"holdout must be a share between 0 and 1, not {self.holdout!r}.")
        rows = np.arange(len(data.target))
        if self.gate is None and all(is_frozen(each.estimator) for each in layers[0].values()):
            fold = Fold(rows[:0], rows)  # nobody needs rows to train on
        else:
            (fold,), _ = loop.split(
                lambda every: (
                    [
                        holdout_fold(
                            np.arange(len(every.target)),
                            every.target,
                            self.holdout,
                            loop.split_seed,
                        )
                    ],
                    None,
                )
            )
        self.holdout_rows_ = loop.as_input_rows(fold.held_out)
        if self.gate is None:
            loop.add_layer(data, layers[0], [fold], may_share=True)
        else:
            self._fit_through_gate(self.gate, loop, fold)
        self._check_frozen_rows(loop.tables[-1], layers[0] | loop.reserves)
        self._finish_fit(loop.finish(fold.held_out))

    def _check_frozen_rows(self, table: OutOfFold, learners: Learners) -> None:
        frozen = [name for name, each in learners.items() if is_frozen(each.estimator)]
        if frozen and "decision_function" not in table.methods.values():
            trusted = [self.trusted] if isinstance(self.trusted, str) else self.trusted
            found = find_in_fold(table, {}).items()
            self._warn(
                *settle_in_fold({n: s for n, s in found if n in frozen and n not in trusted})
            )

    def _fit_through_gate(self, gate: Gate, loop: FoldLoop, fold: Fold) -> None:
        data, firsts, reserves = loop.data, loop.learners[0], loop.reserves
        inner = holdout_fold(fold.train, data.target, _GATE_FRACTION, loop.split_seed)
        X, target = _safe_indexing(data.features, inner.held_out), data.target.take(inner.held_out)
        self._gate_rows = Dataset(X, target)
        learners = firsts | reserves

        def fit_and_score(names: list[str]) -> dict[str, float]:
            called = {name: learners[name] for name in names}
            loop.add_layer(data, called, [Fold(inner.train, fold.held_out)])
            models = {name: bag.models[0] for name, bag in loop.layers[-1].items()}
            return {
                name: self._gate_score(model.estimator, model.own_labels(target))
                for name, model in models.items()
                if isinstance(model, EstimatorModel)
            }

        self.gate_ = report = apply_gate(
            list(firsts), list(reserves), gate.min_score, fit_and_score
        )
        # Each round at the gate was added as a layer; those who passed form the real one.
        bags = {name: bag for layer in loop.layers for name, bag in layer.items()}
        outputs = {name: each for table in loop.tables for name, each in table.predictions.items()}
        methods = {name: learner.method for name, learner in learners.items()}
        loop.layers = [{name: bags[name] for name in report.passed}]
        loop.tables = [OutOfFold(outputs, methods, data.target).only(report.passed)]
        for record in loop.records:
            record.layer = 1
            if record.name in report.failed:
                record.state = State.FAILED
                record.reason = f"scored {report.scores[record.name]:.4f} at the gate"

    def _gate_score(self, estimator: Any, labels: Array) -> float:
        assert self.gate is not None
        X, target = self._gate_rows.features, self._gate_rows.target
        default = "r2" if target.is_regression else "accuracy"
        scorer = check_scoring(estimator, self.gate.scoring or default)
        weights = {} if target.weights is None else {"sample_weight": target.weights}
        return float(scorer(estimator, X, labels, **weights))

    def _hold(self, predictor: Predictor, assessment: AnyAssessment) -> None:
        super()._hold(predictor, assessment)
        self.__dict__.update(fitted_members.members_of(self).fitted_attributes())
        if hasattr(self, "gate_"):
            score = np.nan  # of a pickle, which does not hold the rows to score on
            if hasattr(self, "_gate_rows"):
                score = self._gate_score(self, self._gate_rows.target.labels)
            self.gate_ = replace(self.gate_, validation_score=score)

    named_estimators_ = fitted_members.named_estimators_
    estimators_ = fitted_members.estimators_
    stack_method_ = fitted_members.stack_method_
    named_estimators = fitted_members.named_estimators

    def get_metadata_routing(self) -> Any:
        """Where `fit` and `predict` send metadata, while scikit-learn's routing is on."""
        return router_of(self, self._reserves())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        return members.with_members_params(params, self.estimators) if deep else params

    def set_params(self, **params: Any) -> Self:
        others = members.set_members(self, params)
        return super().set_params(estimators=self.estimators, **others)

    def __sklearn_tags__(self) -> Any:
        return members.with_members_tags(super().__sklearn_tags__(), self)


class BlendClassifier(Classifier, _Blend):
    __doc__ = "Classifiers fitted once, and combined on one hold-out." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier())]
    >>> X, y = load_iris(return_X_y=True)
    >>> model = BlendClassifier(members, random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """
    _kind = "BlendClassifier"


class BlendRegressor(Regressor, _Blend):
    __doc__ = "Regressors fitted once, and combined on one hold-out." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> members = [("ridge", Ridge()), ("near", KNeighborsRegressor())]
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = BlendRegressor(members, random_state=0).fit(X, y)
    >>> model.estimate_.beats_baseline
    True
    """
    _kind = "BlendRegressor"
