"""What every ensemble does once it has an out-of-fold table: combine, score and describe it."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import _safe_indexing, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.estimate import CrossFit, Estimate, cross_fit, estimate_score
from outfold.columns.formats import ATTRIBUTE, Reading
from outfold.combiners.decision import learn_tilt, needs_tilt, tilted
from outfold.combiners.meta_learner import MetaModel, fit_meta_learner
from outfold.combiners.pool import Combiner, Pool
from outfold.learners.estimator import EstimatorLearner
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.store.folder import Store
from outfold.target import Target

Owner = TypeVar("Owner", bound="Ensemble")
Result = TypeVar("Result")
Board: TypeAlias = dict[str, list[Any]]  # a small table, by column


def kept(compute: Callable[[Owner], Result]) -> Callable[[Owner], Result]:
    """Compute on first use, and keep the result until the combiner is fitted again."""

    @wraps(compute)
    def recall(ensemble: Owner) -> Result:
        ensemble._check_is_fitted()
        if compute.__name__ not in ensemble._kept:
            ensemble._kept[compute.__name__] = compute(ensemble)
        result: Result = ensemble._kept[compute.__name__]
        return result

    return recall


@dataclass
class Standing:
    """One candidate's line on the leaderboard. `score` is out of fold."""

    name: str
    score: float = np.nan
    fits: int = 0
    fit_seconds: float = 0.0
    state: str = "finished"
    reason: str = ""
    layer: int = 1
    family: str = ""
    ended: float = 0.0  # seconds into the fit


class Ensemble(BaseEstimator):
    """Subclasses fill the attributes below in `fit`, then call `_fit_combiner`."""

    random_state: Any
    client: Any
    classes_: Any
    _table: OutOfFold  # of the last layer
    _standings: list[Standing]
    _metric: Metric
    _passed_through: Any = None
    _combination: Pool | MetaModel
    _tilt: Array | None = None
    _will_improve: bool = True  # new rows go through better models than those that were scored
    _reading: Reading | None  # how the training file was read
    _kept: dict[str, Any]

    def _combiner(self, table: OutOfFold) -> Combiner | EstimatorLearner:
        raise NotImplementedError

    def _meta_inputs(self, X: Any, members: list[str]) -> tuple[Mapping[str, Array], Any]:
        """These members' outputs for new rows, and the columns to pass through or None."""
        raise NotImplementedError

    @property
    def _classes(self) -> Array | None:
        return getattr(self, "classes_", None)

    @property
    def _counts_votes(self) -> bool:
        return isinstance(self._combination, Pool) and self._combination.scale == "votes"

    @property
    def _method(self) -> str:
        """The one that gives the most."""
        return "predict_proba" if hasattr(self, "predict_proba") else "predict"

    def _forget_fit(self) -> None:
        """A fit that fails must not leave new columns or classes beside old members."""
        self.__dict__.pop("_combination", None)

    def _check_is_fitted(self) -> None:
        if "_combination" not in self.__dict__:  # the full check is too slow for one row
            check_is_fitted(self)

    def _check_has_table(self, error: type[Exception]) -> None:
        check_is_fitted(self)
        if not hasattr(self, "_table"):
            raise error(
                "A model file holds no out-of-fold predictions. Use the model that was fitted."
            )

    def _begin_fit(self, target: Target, index: Any, X: Any, y: Any) -> None:
        written = X.attrs.get(ATTRIBUTE) if isinstance(X, pd.DataFrame) else None
        self._reading = None if written is None else Reading.from_text(written)
        name = getattr(y, "name", None)
        self._target_name = "" if name is None else str(name)
        if not target.is_regression:
            self.classes_ = target.classes
        self._index = index
        seed = self.random_state
        if seed is None and getattr(self, "store", None) is not None:
            seed = 0  # with new folds, nothing in the store would match
        is_number = isinstance(seed, int | np.integer)
        self._seed = int(seed if is_number else check_random_state(seed).randint(2**31 - 1))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_combination")

    def _fit_combiner(self) -> None:
        self._kept = {}
        rows = self._rows_to_combine()
        self._combination = self._final_combination(rows)
        self._tilt = self._tilt_on(self._combination, rows)

    def _final_combination(self, rows: Array) -> Pool | MetaModel:
        return self._combine_on(rows)

    def _tilt_on(self, combination: Pool | MetaModel, rows: Array) -> Array | None:
        if not needs_tilt(self._metric):
            return None
        return learn_tilt(
            self._metric, self._table.target.take(rows), self._combined(combination, rows)
        )

    def _rows_to_combine(self) -> Array:
        return self._table.usable_rows()

    def _combine_on(self, rows: Array) -> Pool | MetaModel:
        if not len(rows):
            raise ValueError("No held-out row has a positive weight, so nothing can be combined.")
        combiner = self._combiner(self._table)
        if isinstance(combiner, Combiner):
            return combiner.learn(self._table.take(rows))
        return fit_meta_learner(combiner, self._table, rows, self._passed_through)

    def _predict_matrix(self, X: Any, method: str) -> Array:
        self._check_is_fitted()
        outputs, columns = self._meta_inputs(X, self._combination.members)
        if isinstance(self._combination, Pool):
            return self._combination.combine(outputs)
        return self._combination.combine(outputs, columns, method)

    def _copy_with(self, **params: Any) -> Self:
        """A fitted copy that shares this one's members."""
        check_is_fitted(self)
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self) | {"_kept": {}} | params)
        return twin

    def _open_store(self) -> Store | None:
        if (folder := getattr(self, "store", None)) is None:
            return None
        store = Store(folder)
        store.open(create=True)
        return store

    def __getstate__(self) -> dict[str, Any]:
        """A connection to a cluster cannot be pickled, and a fitted model does not need it."""
        state: dict[str, Any] = super().__getstate__()
        return state if isinstance(state.get("client", ""), str) else state | {"client": None}

    def __sklearn_clone__(self) -> Self:
        if getattr(self, "client", None) is None:
            return super().__sklearn_clone__()
        twin: Self = copy.copy(self).set_params(client=None).__sklearn_clone__()
        return twin.set_params(client=self.client)

    @property
    def final_estimator_(self) -> Any:
        """The fitted meta-learner, or the pool of weights that a built-in combiner found."""
        check_is_fitted(self)
        combination = self._combination
        return combination if isinstance(combination, Pool) else combination.model.estimator

    @property
    def weights_(self) -> dict[str, float]:
        """Weight by candidate name. Only the built-in combiners have one weight per candidate."""
        check_is_fitted(self)
        if not isinstance(self._combination, Pool):
            raise AttributeError("A meta-learner has no weights_. See final_estimator_ instead.")
        return dict(self._combination.weights_)

    @property
    @kept
    def estimate_(self) -> Estimate:
        """The expected score on new rows: `.metric`, `.value`, and `.low` to `.high` at 90%."""
        return estimate_score(self._unseen(self._cross_fit()), self._metric, self._will_improve)

    @kept
    def _cross_fit(self) -> CrossFit:
        return cross_fit(self._table, self._metric, self._cross_predict)

    @kept
    def _conformal(self) -> Conformal:
        return Conformal.of(self._unseen(self._cross_fit()), self._table.target.is_never_negative)

    def _unseen(self, fit: CrossFit) -> CrossFit:
        """The part whose rows had no say in which candidates there are."""
        return fit

    def _cross_predict(self, train: Array, test: Array) -> tuple[Array, Array]:
        combination = self._combine_on(train)
        predictions = self._combined(combination, test)
        return predictions, tilted(predictions, self._tilt_on(combination, train))

    def _combined(self, combination: Pool | MetaModel, rows: Array) -> Array:
        X = self._passed_through
        outputs = self._table.only(combination.members).take(rows).predictions
        return combination.combine(outputs, None if X is None else _safe_indexing(X, rows))

    def _as_given(self, values: Array, method: str) -> Any:
        """Out-of-fold predictions shaped as scikit-learn shapes them, with the frame's index."""
        is_flat = values.shape[1] == 1 or (values.shape[1] == 2 and method == "decision_function")
        values = (values[:, -1] if is_flat else values).copy()
        if self._index is None:
            return values
        if is_flat:
            return pd.Series(values, self._index)
        return pd.DataFrame(values, self._index, self.classes_)

    def leaderboard(self) -> pd.DataFrame:
        """One row per candidate, best first: its out-of-fold score, weight, cost and state."""
        return pd.DataFrame(self._made_board()).set_index("name")

    @kept
    def _made_board(self) -> Board:
        board = pd.DataFrame(self._standings).set_index("name").drop(columns=["family", "ended"])
        board.insert(1, "weight", pd.Series(getattr(self, "weights_", {}), dtype=float))
        ascending = not self._metric.greater_is_better
        board = board.sort_values(["layer", "score"], ascending=[True, ascending], kind="stable")
        if board["layer"].max() == 1:
            del board["layer"]
        return dict(
            board.rename(columns={"score": self._metric.name}).reset_index().to_dict("list")
        )


def _combiner_has(method: str, built_in: bool) -> Any:
    def check(ensemble: Ensemble) -> bool:
        chosen = getattr(ensemble, "final_estimator", None)
        return (
            built_in
            if chosen is None or isinstance(chosen, Combiner | str)
            else hasattr(chosen, method)
        )

    return available_if(check)


class Classifier(ClassifierMixin, Ensemble):
    def predict(self, X: Any) -> Array:
        """The class of each row, in the labels given to `fit`."""
        self._check_is_fitted()
        return self._decide(
            self._predict_matrix(X, "predict" if self._tilt is None else "predict_proba")
        )

    def _decide(self, probabilities: Array) -> Array:
        return np.asarray(
            np.asarray(self.classes_)[tilted(probabilities, self._tilt).argmax(axis=1)]
        )

    @property
    def threshold_(self) -> float:
        """With two classes, `predict` names the second where its probability is above this."""
        check_is_fitted(self)
        if len(self.classes_) != 2:
            raise AttributeError("Only a model of two classes has a threshold_.")
        return 0.5 if self._tilt is None else float(self._tilt[0] / self._tilt.sum())

    @_combiner_has("predict_proba", built_in=True)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Array:
        """One column per class, in the order of `classes_`."""
        return self._predict_matrix(X, "predict_proba")

    @_combiner_has("predict_proba", built_in=True)  # type: ignore[untyped-decorator]
    def predict_set(self, X: Any, coverage: float = 0.9) -> list[list[Any]]:
        """For each row, likeliest first, classes that hold the true one in `coverage` of rows."""
        return self._sets(self.predict_proba(X), coverage)

    def _sets(self, probabilities: Array, coverage: float) -> list[list[Any]]:
        sizes = self._conformal().sets(probabilities, coverage).sum(axis=1).tolist()
        ranked = np.asarray(self.classes_)[
            np.argsort(-probabilities, kind="stable")[:, : max(sizes)]
        ]
        return [labels[:size] for labels, size in zip(ranked.tolist(), sizes, strict=True)]

    @_combiner_has("decision_function", built_in=False)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Array:
        """The meta-learner's decision values."""
        values = self._predict_matrix(X, "decision_function")
        return values[:, 1] if values.shape[1] == 2 else values


class Regressor(RegressorMixin, Ensemble):
    def predict(self, X: Any) -> Array:
        """The value of each row."""
        return self._predict_matrix(X, "predict")[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """A low and a high column, between which the true value lies in `coverage` of new rows."""
        return self._conformal().intervals(self.predict(X), coverage)
