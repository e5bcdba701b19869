"""Out-of-fold stacking."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.combiners.features import meta_feature_names, meta_features
from outfold.estimators.base import Classifier, Regressor
from outfold.estimators.handbuilt.shared import HandBuilt, Learners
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
    n_jobs : int, optional
        Cores for all fits together. None fits one at a time and leaves members' threads alone.
    store : folder, optional
        Keep each finished fit there, and fit only what it lacks.
    client : Dask client or scheduler address, optional
        Run the fits on that cluster.
    random_state : int, optional
        Seeds the folds, and members that have no seed of their own.
    verbose : int
        Print each member's fitting time to standard error.
    """


class _Stack(TransformerMixin, HandBuilt):
    def __init__(
        self,
        estimators: Any,
        final_estimator: Any = None,
        *,
        cv: Any = 5,
        stack_method: str = "auto",
        passthrough: bool = False,
        refit: bool | str = "auto",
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
        self.n_jobs = n_jobs
        self.store = store
        self.client = client
        self.random_state = random_state
        self.verbose = verbose

    def _splits_at_random(self) -> bool:
        return self.cv is None or isinstance(self.cv, Integral)

    def _fit_members(self, data: Dataset, layers: list[Learners], reserves: Learners) -> None:
        if self.refit not in ("auto", True, False):
            raise ValueError(f"refit must be 'auto', True or False, not {self.refit!r}.")
        for name, learner in (item for layer in layers for item in layer.items()):
            refuse_if_fitted(name, learner.estimator)
        target = data.target
        folds, self._times = make_folds(self.cv, data.features, target, self._seed)
        self.folds_ = [(fold.train, fold.held_out) for fold in folds]
        refit = folds[0].ordered if self.refit == "auto" else self.refit
        covered = np.ones(len(target), dtype=bool)
        for depth, learners in enumerate(layers):
            if depth:
                outputs = self._table.predictions
                data = Dataset(meta_features(outputs, target.classes, self._passed_through), target)
                covered = ~np.isnan(next(iter(outputs.values()))[:, 0])
                folds = [fold.restricted_to(covered) for fold in folds]
                folds = [fold for fold in folds if len(fold.train)]
            if not folds:
                raise ValueError(
                    f"Layer {depth + 1} has no rows to train on: no split trains on rows that "
                    "another holds out. Use more splits or fewer layers."
                )
            everything = in_time_order(np.flatnonzero(covered), self._times)
            self._add_layer(data, learners, folds, everything if refit else None)

    def _check_is_whole(self) -> None:
        check_is_fitted(self)
        if not self._is_whole:
            raise ValueError(
                "transform needs every member, and a model file holds those with weight."
            )

    def transform(self, X: Any) -> Any:
        """The features that the meta-learner gets for new rows."""
        self._check_is_whole()
        outputs, columns = self._meta_inputs(X, list(self._layers[-1]))
        return meta_features(outputs, self._classes, columns)

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit, and return the out-of-fold meta features, so that a later step is safe to train.

        This differs from ``fit(X, y).transform(X)``, whose members have seen the rows.
        """
        table = self.fit(X, y, **fit_params)._table
        return meta_features(table.predictions, table.target.classes, self._passed_through)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives."""
        self._check_is_whole()
        names = meta_feature_names(self._layers[-1], self._classes)
        if self._passed_through is not None:
            if input_features is None:
                unnamed = [f"x{position}" for position in range(self.n_features_in_)]
                input_features = (self._originals and self._originals.names) or unnamed
            names += map(str, input_features)
        return np.asarray(names, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        # scikit-learn has no other tag to say that fit_transform differs from transform.
        tags.non_deterministic = True
        return tags


class StackClassifier(Classifier, _Stack):
    __doc__ = "Classifiers combined by what they predict for rows they did not see." + _PARAMETERS
    _kind = "StackClassifier"


class StackRegressor(Regressor, _Stack):
    __doc__ = "Regressors combined by what they predict for rows they did not see." + _PARAMETERS
    _kind = "StackRegressor"
