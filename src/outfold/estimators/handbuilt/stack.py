"""Out-of-fold stacking."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import TransformerMixin

from outfold.arrays import Array
from outfold.combiners.features import meta_features
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.predictor import Predictor
from outfold.estimators import members
from outfold.estimators.base import Ensemble
from outfold.estimators.handbuilt import fitted_members
from outfold.estimators.handbuilt.fold_loop import FoldLoop, loops_of
from outfold.estimators.handbuilt.routing import router_of
from outfold.estimators.handbuilt.transforming import MetaFeatures
from outfold.estimators.tasks import Classifier, Regressor
from outfold.folds import in_time_order, make_folds
from outfold.learners.contract import Dataset
from outfold.learners.inspection import refuse_if_fitted

_PARAMETERS = """

    Parameters
    ----------
    estimators : list of (name, estimator), or a list of such lists for layers
    final_estimator : combiner or estimator, optional
        By default `NonNegative`, or a regularised linear model if it is given decision values,
        hard labels or passthrough columns.
    cv : int, splitter or list of (train, held-out) positions
        A number means shuffled folds, stratified for classes, with any groups kept whole.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}
        What classifiers hand on. "auto" takes the first that a member has.
    passthrough : bool
        Give X as well to every later layer and to the meta-learner.
    refit : "auto" or bool
        Predict new rows with members refitted on all rows, not with the mean of the fold models.
        "auto" refits when the splits are in time order.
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
        Seeds the folds, and members that have no seed of their own. Without it, a number of folds
        is still the same in every fit.
    verbose : int
        1 prints each member's fitting time to standard error, and -1 hides the progress bar.

    Attributes
    ----------
    named_estimators_ : dict
        Each member's fitted copies.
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
    BlendClassifier, BlendRegressor : One hold-out in place of folds.
    AutoStackClassifier, AutoStackRegressor : Stacks that find their own members.
    """


class _Stack(TransformerMixin, Ensemble):
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}

    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = 5,
        stack_method: str = "auto",
        passthrough: bool = False,
        refit: bool | str = "auto",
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
        self.cv = cv
        self.stack_method = stack_method
        self.passthrough = passthrough
        self.refit = refit
        self.metric = metric
        self.max_latency_ms = max_latency_ms
        self.keep_rows = keep_rows
        self.n_jobs = n_jobs
        self.store = store
        self.client = client
        self.random_state = random_state
        self.verbose = verbose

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
        is_random = self.cv is None or isinstance(self.cv, Integral)
        loops = loops_of(self, X, y, sample_weight, groups, fit_params, [], is_random)
        self._fit_each(((each.name, each) for each in loops), _Stack._fit_layers)
        return self

    def _fit_layers(self, loop: FoldLoop) -> None:
        data, layers = loop.data, loop.learners
        self._warn(*loop.notes)
        if self.refit not in ("auto", True, False):
            raise ValueError(f"refit must be 'auto', True or False, not {self.refit!r}.")
        for name, learner in (item for layer in layers for item in layer.items()):
            refuse_if_fitted(name, learner.estimator)
        target = data.target
        folds, times = loop.split(
            lambda rows: make_folds(self.cv, rows.features, rows.target, loop.split_seed)
        )
        self.folds_ = [
            (loop.as_input_rows(fold.train), loop.as_input_rows(fold.held_out)) for fold in folds
        ]
        refit = folds[0].ordered if self.refit == "auto" else self.refit
        covered = np.ones(len(target), dtype=bool)
        for depth, learners in enumerate(layers):
            if depth:
                outputs, columns = loop.tables[-1].predictions, loop.choice.passed_through
                data = Dataset(meta_features(outputs, target.classes, columns), target)
                covered = ~np.isnan(next(iter(outputs.values()))[:, 0])
                folds = [fold.restricted_to(covered) for fold in folds]
                folds = [fold for fold in folds if len(fold.train)]
            if not folds:
                raise ValueError(
                    f"Layer {depth + 1} has no rows to train on: no split trains on rows that "
                    "another holds out. Use more splits or fewer layers."
                )
            everything = in_time_order(np.flatnonzero(covered), times)
            loop.add_layer(data, learners, folds, everything if refit else None, times, not depth)
        self._finish_fit(loop.finish())

    def _hold(self, predictor: Predictor, assessment: AnyAssessment) -> None:
        super()._hold(predictor, assessment)
        self.__dict__.update(fitted_members.members_of(self).fitted_attributes())

    named_estimators_ = fitted_members.named_estimators_
    estimators_ = fitted_members.estimators_
    stack_method_ = fitted_members.stack_method_
    named_estimators = fitted_members.named_estimators

    def get_metadata_routing(self) -> Any:
        """Where `fit` and `predict` send metadata, while scikit-learn's routing is on."""
        return router_of(self, [])

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params: dict[str, Any] = super().get_params(deep)
        return members.with_members_params(params, self.estimators) if deep else params

    def set_params(self, **params: Any) -> Self:
        others = members.set_members(self, params)
        return super().set_params(estimators=self.estimators, **others)

    def _meta_features(self) -> MetaFeatures:
        return MetaFeatures({name: each.predictor for name, each in self._as_models().items()})

    def transform(self, X: Any) -> Any:
        """The features that the meta-learner gets for new rows."""
        return self._meta_features().of_new_rows(X)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the out-of-fold meta features, so that a later step is safe to train.

        This differs from ``fit(X, y).transform(X)``, whose members have seen the rows.
        """
        self.fit(X, y, **fit_params)
        stacks: Any = {name: each.assessment.stack for name, each in self._as_models().items()}
        return self._meta_features().out_of_fold(
            {name: stacks[name].candidates for name in stacks}, X
        )

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        return np.asarray(self._meta_features().names(input_features), dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = members.with_members_tags(super().__sklearn_tags__(), self)
        tags.transformer_tags.preserves_dtype = []
        # scikit-learn has no other tag to say that fit_transform differs from transform.
        tags.non_deterministic = True
        return tags


class StackClassifier(Classifier, _Stack):
    __doc__ = "Classifiers combined by what they predict for rows they did not see." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> members = [("bayes", GaussianNB()), ("tree", DecisionTreeClassifier())]
    >>> X, y = load_iris(return_X_y=True)
    >>> model = StackClassifier(members, random_state=0).fit(X, y)
    >>> model.predict(X[[0, 50, 100]]).tolist()
    [0, 1, 2]
    """
    _kind = "StackClassifier"


class StackRegressor(Regressor, _Stack):
    __doc__ = "Regressors combined by what they predict for rows they did not see." + _PARAMETERS
    __doc__ += """
    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> members = [("ridge", Ridge()), ("near", KNeighborsRegressor())]
    >>> X, y = load_diabetes(return_X_y=True)
    >>> model = StackRegressor(members, random_state=0).fit(X, y)
    >>> model.estimate_.beats_baseline
    True
    """
    _kind = "StackRegressor"
