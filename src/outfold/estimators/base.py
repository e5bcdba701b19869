"""scikit-learn's interface to a fitted stack. The work is done by the objects that it holds."""

import copy
import copyreg
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from outfold.assessment.diversity import Diversity
from outfold.assessment.estimate import Estimate
from outfold.assessment.evaluation import Evaluation
from outfold.assessment.verdict import Verdict
from outfold.combiners.pool import Pool
from outfold.combiners.rules import Rule
from outfold.ensemble import deciding, evaluating, exporting, monitoring, variants
from outfold.ensemble.assessment import AnyAssessment, Assessment
from outfold.ensemble.combining import Stack
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.reporting import report_of, summary_of
from outfold.ensemble.saved import NO_TABLE, Model
from outfold.ensemble.subgroups import split_off
from outfold.estimators import by_target, copying
from outfold.estimators.by_target import ByTarget, as_frame, as_model, for_each_target
from outfold.estimators.parameters import limit
from outfold.explaining.contributions import Contributions
from outfold.explaining.explain import Explainer
from outfold.extras import require_extra
from outfold.keeping import Keep
from outfold.notices import warn
from outfold.persistence.saving import write_models
from outfold.several_targets import stacks_of

if TYPE_CHECKING:
    from outfold.report.page import Report


class Ensemble(BaseEstimator):
    """A subclass's `fit` makes a `Stack`, and passes it to `_hold`."""

    _about = ""  # its target, if that is one of several
    _kind: str  # the public class, whatever a user's subclass is called
    final_estimator: Any
    metric: Any
    max_latency_ms: float | None
    n_jobs: int | None
    client: Any
    keep_rows: bool | None
    predictor_: Predictor
    assessment_: AnyAssessment
    targets_: dict[str, Self]  # in place of those two, if there are several targets
    warnings_: list[str]

    @classmethod
    def from_saved(cls, models: Mapping[str, Model]) -> Self:
        """For `outfold.load`."""
        model, *others = models.values()
        estimator = cls(**model.settings)
        if others:
            parts = {name: cls.from_saved({name: each}) for name, each in models.items()}
            by_target.hold(estimator, parts)
        else:
            estimator.warnings_ = model.warnings
            estimator._hold(model.predictor, model.assessment)
        return estimator

    def _begin_fit(self) -> None:
        """A fit that fails must not leave new columns or classes beside old members."""
        for name in ("predictor_", "assessment_", "targets_", "_gate_rows", *by_target.OF_EACH):
            self.__dict__.pop(name, None)
        limit("max_latency_ms", self.max_latency_ms, "milliseconds")
        Keep.of(self.keep_rows)
        self.warnings_ = []

    def _finish_fit(self, stack: Stack, rule: Rule | None = None) -> None:
        """A limit or a rule that nothing meets must not cost the fits, so the nearest is kept."""
        most = limit("max_latency_ms", self.max_latency_ms, "milliseconds")
        stack, too_slow = variants.within(stack, most)
        self._warn(*filter(None, [too_slow]))
        if rule is not None:
            stack, shortfall = deciding.decided(stack, rule)
            self._warn(*[f"{shortfall} That threshold is used."] * bool(shortfall))
        self._hold(stack.loaded().predictor, Assessment(stack))

    def _hold(self, predictor: Predictor, assessment: AnyAssessment) -> None:
        if predictor.decision.classes is not None:
            self.classes_ = predictor.decision.classes
        self.predictor_, self.assessment_ = predictor, assessment

    def _fit_each[Job](
        self, jobs: Iterable[tuple[str | None, Job]], fit: Callable[[Self, Job], None]
    ) -> None:
        """`fit` gets this estimator for a lone target, or a copy of it for each named one."""
        parts = {}
        for name, job in jobs:
            if name is None:
                return fit(self, job)
            parts[name] = self._for_a_target(name)
            fit(parts[name], job)
        by_target.hold(self, parts)

    def _for_a_target(self, name: str) -> Self:
        """An estimator with these settings, for one of several targets."""
        other = object.__new__(type(self))
        other.__dict__.update(vars(self), warnings_=list(self.warnings_), _about=name)
        return other

    def with_targets(self, parts: Mapping[str, Self]) -> Self:
        """A new model of several targets, with these fitted stacks in place of its `targets_`."""
        return by_target.with_stacks(self, parts)

    def _warn(self, *messages: str) -> None:
        if self._about:
            messages = tuple(f"For {self._about!r}: {each}" for each in messages)
        self.warnings_ += messages
        warn(*messages)

    @property
    def _predictor(self) -> Predictor:
        if "predictor_" not in self.__dict__:  # the full check is too slow for one row
            check_is_fitted(self)
        return self.predictor_

    @property
    def _assessment(self) -> AnyAssessment:
        check_is_fitted(self)
        return self.assessment_

    def _stack(self, error: type[Exception] = ValueError) -> Stack:
        if (stack := self._assessment.stack) is None:
            raise error(NO_TABLE)
        return stack

    def _with(self, predictor: Predictor, assessment: AnyAssessment) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        other._hold(predictor, assessment)
        return other

    def _holding(
        self, stack: Stack, max_latency_ms: float | None, rule: Rule | None = None
    ) -> Self:
        """A new estimator for another stack of the same candidates, with any decision rule."""
        other = copy.copy(self)
        if rule is not None or stack is not self.assessment_.stack:
            if (rule := rule or self.predictor_.decision.rule) is not None:
                stack, shortfall = deciding.decided(stack, rule)
                if shortfall:
                    raise ValueError(shortfall)
            other = self._with(stack.predictor, Assessment(stack))
            other.final_estimator = stack.combining.choice.final_estimator
        other.max_latency_ms = max_latency_ms
        return other

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. The stacks in any `targets_` get the new values too."""
        super().set_params(**params)
        by_target.pass_on(self, params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "predictor_" in self.__dict__ or "targets_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return copying.state_for_skops(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        copying.restore(self, state)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """For pickle, which can also hold what a model file cannot, such as a scorer."""
        state = copying.pickled_state(self, self._as_models)
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        other = memo[id(self)] = object.__new__(type(self))
        other.__setstate__(copy.deepcopy(copying.whole_state(self), memo))
        return other

    def _as_models(self) -> dict[str, Model]:
        """By target, whether it has one or several."""
        check_is_fitted(self)
        return {
            name: Model(
                self._kind,
                each.get_params(deep=False),
                each.predictor_,
                each.assessment_,
                each.warnings_,
            )
            for name, each in stacks_of(self).items()
        }

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def __sklearn_clone__(self) -> Self:
        if self.client is None:
            return super().__sklearn_clone__()
        twin: Self = copy.copy(self).set_params(client=None).__sklearn_clone__()
        return twin.set_params(client=self.client)

    @property
    @for_each_target()
    def final_estimator_(self) -> Any:
        """The fitted meta-learner, or the pool of weights that a built-in combiner found."""
        combination = self._predictor.combination
        return combination if isinstance(combination, Pool) else combination.model.estimator

    @property
    @for_each_target()
    def weights_(self) -> dict[str, float]:
        """Weight by candidate name. Only the built-in combiners have one weight per candidate."""
        if not isinstance(combination := self._predictor.combination, Pool):
            raise AttributeError("A meta-learner has no weights_. See final_estimator_ instead.")
        return dict(combination.weights_)

    @property
    @for_each_target()
    def estimate_(self) -> Estimate:
        """The expected score on new rows: `.metric`, `.value`, and `.low` to `.high` at 90%."""
        return self._assessment.estimate

    @property
    @for_each_target()
    def verdict_(self) -> Verdict:
        """The stack's gain over its best single model and over a constant, as plain sentences."""
        return self._assessment.verdict

    @property
    @for_each_target()
    def latency_ms_(self) -> float:
        """The median time for one row, on the machine that fitted the model."""
        return self._assessment.latency_ms

    @property
    @for_each_target()
    def oof_predictions_(self) -> dict[str, Any]:
        """By candidate name, in input order. A row that was never held out is NaN."""
        return self._stack(AttributeError).candidates.by_input_row()

    @property
    @for_each_target()
    def cross_val_predictions_(self) -> Any:
        """The whole stack's prediction for each training row, from models that did not see it.

        For classes they are probabilities. A row that was never held out is NaN.
        """
        stack = self._stack(AttributeError)
        return stack.candidates.as_given(stack.cross_val_predictions(), "predict")

    @for_each_target()
    def explain(
        self, X: Any, *, background: Any = None, n_permutations: int | None = None
    ) -> Contributions:
        """Each row's prediction as a base value plus a contribution for each of your columns.

        They are Shapley values, and add up exactly: to the value, or to the log-odds of a class.

        Parameters
        ----------
        X : rows with the training columns
        background : rows, optional
            What each row is compared with. By default, made-up rows in which each column has its
            training values.
        n_permutations : int, optional
            Orders of the columns to average over: by default 64, and fewer for over 64 columns.
            Each background row gets at least two. Four times as many halve the sampling error.

        Returns
        -------
        Contributions
            With `values`, `base_values`, `reasons(top=4)`, `plot(row)` and `to_shap()`.
        """
        explainer = Explainer(
            self._predictor, self.assessment_, background, n_permutations, self.n_jobs
        )
        return explainer.explain(X)

    @for_each_target(as_frame)
    def drift(self, X: Any) -> pd.DataFrame:
        """How far each column of new rows, and the prediction, is from training, with no labels.

        Returns
        -------
        DataFrame
            By column, and last for `prediction`: the population stability index `psi`, less what
            chance gives a sample of this size; whether it has `drifted`; and the `change` in words.
        """
        return monitoring.drift_of(self._predictor, self.assessment_.reference, X, self.n_jobs)

    @for_each_target(as_frame)
    def leaderboard(self) -> pd.DataFrame:
        """One row per candidate, best first: its out-of-fold score, weight, cost and state.

        An automatic stack also lists the stacks of its candidates, and `predict_ms`, the time for
        1,000 rows on one core.
        """
        return pd.DataFrame(self._assessment.board).set_index("name")

    @for_each_target(as_frame)
    def frontier(self) -> pd.DataFrame:
        """One row's latency and the estimate, of the whole stack and of the best faster ones.

        `recombine(max_latency_ms=...)` gives the best one within a limit.
        """
        return pd.DataFrame(self._assessment.frontier)

    @for_each_target()
    def diversity(self) -> Diversity:
        """How the members' out-of-fold errors differ, and what each member adds."""
        return self._assessment.diversity

    @for_each_target(as_frame)
    def importance(self) -> pd.DataFrame:
        """By column: the rise in held-out loss when it is shuffled, with a 90% interval."""
        return self._assessment.explanation.frame()

    @for_each_target(as_frame)
    def partial_dependence(self, column: Any) -> pd.DataFrame:
        """The mean prediction on held-out rows as a column is set to each typical value."""
        return self._assessment.dependence(str(column)).frame()

    def report(
        self,
        path: str | PathLike[str] | None = None,
        *,
        test: Any = None,
        by: Any = None,
        full_importance: bool = False,
    ) -> Report:
        """One offline HTML page, written to any `path`. A notebook shows the result inline.

        Parameters
        ----------
        path : where to write it, optional
        test : (X, y) or (X, y, sample_weight), optional
            Labelled rows, whose scores and drift it then shows.
        by : column name, or one label per test row, optional
            Their scores are also given for each subgroup.
        full_importance : bool
            Measure the columns' importance in full, which can take long.

        Returns
        -------
        Report
            Its `charts` has each chart by title, to show alone.
        """
        is_pair = isinstance(test, tuple | list) and len(test) in (2, 3)
        if (test is not None or by is not None) and not is_pair:
            raise ValueError("`test` must be (X, y) or (X, y, sample_weight).")
        if "targets_" in self.__dict__:
            return by_target.report(self.targets_, path, test, by, full_importance)
        assessment, evaluation, drift = self._assessment, None, None
        if test is not None:
            evaluation = cast(Evaluation, self.evaluate(*test, by=by))
            if assessment.reference is not None:
                drift = self.drift(
                    test[0] if by is None else split_off(test[0], by, self.predictor_)[0]
                )
        return report_of(
            assessment, self.leaderboard(), self.warnings_, path, full_importance, evaluation, drift
        )

    def _html_repr(self) -> str:
        """For a notebook: scikit-learn's diagram, until there is a result to show."""
        if not self.__sklearn_is_fitted__():
            return str(estimator_html_repr(self))
        return "".join(map(summary_of, self._as_models().values()))

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, *, by: Any = None
    ) -> Evaluation | ByTarget:
        """Scores on labelled rows.

        An automatic stack warns if they were used in training, or have drifted. Its weight and
        group columns count here too, if X has them.

        Parameters
        ----------
        X : rows with the training columns
        y : one label or value per row
        sample_weight : one weight per row, optional
        by : column name, or one label per row, optional
            Score each subgroup too. The model need not know that column. Many numbers or dates are
            cut into four ranges.

        Returns
        -------
        Evaluation
            With `score` and its interval, the usual `scores`, `rows_seen`, `drift`, a
            classifier's `decision`, and any `subgroups` as a frame.
        """
        if "targets_" in self.__dict__:
            return by_target.evaluate(self.targets_, X, y, sample_weight, by)
        assessment = self._assessment
        metric = assessment.metric or self._saved_metric()
        evaluation = evaluating.evaluate(
            self.predictor_, X, y, sample_weight, metric, assessment.constant, self.n_jobs, by
        )
        if metric is None and (used := evaluation.score.metric) != self.estimate_.metric:
            warn(
                f"A model file cannot hold your scorer, {self.estimate_.metric}, so this scores by "
                f"{used}. To use the scorer, set it with `set_params(metric=...)`."
            )
        return evaluation

    def _saved_metric(self) -> str | None:
        """A model file holds a metric's name, and nothing of a scorer."""
        return self.metric or ("accuracy" if self.estimate_.metric == "accuracy" else None)

    @for_each_target(as_model)
    def recombine(self, final_estimator: Any = None, max_latency_ms: float | None = None) -> Self:
        """A new fitted stack of the same candidates. None is fitted again.

        Parameters
        ----------
        final_estimator : combiner or estimator, optional
            By default, non-negative weights.
        max_latency_ms : float, optional
            Keep the best stack that predicts one row within this time on this machine.

        Returns
        -------
        A fitted estimator of this class. This one is unchanged.
        """
        stack, most = self._stack(), limit("max_latency_ms", max_latency_ms, "milliseconds")
        stack, too_slow = variants.within(variants.recombined(stack, final_estimator), most)
        if too_slow:
            raise ValueError(too_slow)
        return self._holding(stack.loaded(), max_latency_ms)

    @for_each_target(as_model)
    def extract(self, name: str) -> Self:
        """A finished row of the leaderboard as a fitted model of its own. Nothing is refitted."""
        stack = variants.extracted(self._stack(), name)
        return self._holding(stack, self.max_latency_ms if stack is self._stack() else None)

    def save(self, path: str | PathLike[str], *, full_importance: bool = False) -> None:
        """Write the members with weight to one file, with no pickle. `outfold.load` reads it.

        It holds a quick measure of the columns' importance, unless you ask for the full one.
        """
        write_models(Path(path), self._as_models(), full_importance)

    def to_onnx(self, path: str | PathLike[str]) -> None:
        """Write one ONNX graph from the raw columns to the answer. It needs the onnx extra.

        Each used column is an input of its own name. The graph is first checked against `predict`,
        and nothing is written if they differ, or if some part cannot be exported.
        """
        require_extra("onnx")
        from outfold.shipping.onnx_export import write_onnx

        write_onnx(Path(path), self._as_models())

    def export(
        self,
        folder: str | PathLike[str],
        X_test: Any = None,
        *,
        ids: Any = None,
        test_ids: Any = None,
        names: Sequence[str] | None = None,
        format: str = "parquet",
    ) -> list[Path]:
        """Write `folds`, and `NAME.oof` and `NAME.test` for each member, as `blend` reads them.

        Parameters
        ----------
        folder : where the files go; it is made if need be. Several targets get a folder each.
        X_test : rows to predict, optional
        ids, test_ids : one id per row, optional
            By default a frame's index, or else positions from 0.
        names : candidates, optional
            By default those with weight. "stack_chosen" is this whole stack.
        format : "parquet" or "csv"
        """
        if "targets_" in self.__dict__:
            options: Any = {"ids": ids, "test_ids": test_ids, "names": names, "format": format}
            return by_target.export(self.targets_, Path(folder), X_test, **options)
        stack = self._stack()
        return exporting.export(
            stack, Path(folder), X_test, ids, test_ids, names, format, self.n_jobs
        )
