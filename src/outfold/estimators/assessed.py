"""What every ensemble can say about itself: its verdict, diversity, explanations and report."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from outfold.arrays import Array, sample_rows
from outfold.assessment.curves import summarise
from outfold.assessment.diversity import Diversity, measure_diversity
from outfold.assessment.estimate import CrossFit, cross_fit
from outfold.assessment.explanation import MOST_ROWS, Explanation, Probe
from outfold.assessment.verdict import Verdict, judge
from outfold.combiners.decision import learn_tilt, tilted
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Combiner, Pool
from outfold.estimators.base import Ensemble, kept
from outfold.figures import near_match
from outfold.folds import Fold
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.report.contents import Contents, Timeline
from outfold.target import Target

if TYPE_CHECKING:
    from outfold.report.page import Report

_MOST_CELLS_TO_REFIT = 12_000  # for each of the many blends that are fitted again
_USUAL_MEMBERS = 20
_MOST_CELLS_FOR_DIVERSITY = 200_000
_MOST_CELLS_TO_PROBE = 1_000_000
_N_MOMENTS = 5
_SHARE_OF_FIT_TO_EXPLAIN = 0.04
_SECONDS_TO_EXPLAIN = (0.4, 1.5)


class Assessed(Ensemble):
    # Held-out rows as the user gave them, and their positions in the table.
    _held_out: tuple[Any, Array] | None = None

    def _singles(self) -> OutOfFold:
        """Every candidate that could stand alone."""
        raise NotImplementedError

    def _with_fold_models(self) -> Self:
        """A copy whose members have not seen `_held_out`."""
        raise NotImplementedError

    def _used_columns(self) -> dict[str, int]:
        raise NotImplementedError

    def _column_notes(self) -> list[list[str]]:
        """Each column's name, kind, and how it was read."""
        return []

    @property
    def _judge(self) -> Metric:
        """The metric by which members and columns are compared."""
        return self._metric

    @property
    def _has_probabilities(self) -> bool:
        return self._method == "predict_proba" and not self._counts_votes

    @property
    @kept
    def verdict_(self) -> Verdict:
        """The stack's gain over its best single model and over a constant, as plain sentences."""
        rows, singles = self._table.usable_rows(), self._singles()
        outputs = {
            name: each
            for name, each in singles.predictions.items()
            if not np.isnan(each[:, 0])[rows].any()
        }

        # The rival is the best on these very rows, so its luck counts against the stack.
        stack = self._unseen(self._cross_fit())
        rows = stack.rows if len(stack.rows) else rows
        target = singles.target.take(rows)
        best = min(
            outputs, key=lambda name: self._judge.loss(target, outputs[name].take(rows, axis=0))
        )

        def predict(train: Array, test: Array) -> tuple[Array, Array]:
            tilt = learn_tilt(self._metric, singles.target.take(train), outputs[best][train])
            return outputs[best][test], tilted(outputs[best][test], tilt)

        single = self._unseen(cross_fit(self._table, self._metric, predict))
        return judge(stack, single, best, self._metric)

    @kept
    def diversity(self) -> Diversity:
        """How the members' out-of-fold errors differ, and what each member adds."""
        self._check_has_table(ValueError)
        fit, members, width = self._cross_fit(), self._combination.members, self._table.target.width
        if not len(fit.rows):
            raise ValueError("There are too few held-out rows to measure diversity.")
        sample = sample_rows(len(fit.rows), max(_MOST_CELLS_FOR_DIVERSITY // width, 1000))
        table = self._table.only(members).take(fit.rows[sample])
        weights = getattr(self, "weights_", dict.fromkeys(members, 1))
        rosters = [members, *([name for name in members if name != left] for left in members)]
        usable = self._table.usable_rows()
        scores = np.array(
            [self._stack_of(self._table, each, usable).score(self._judge) for each in rosters]
        )
        return measure_diversity(
            table.predictions,
            np.array([weights[name] for name in members], dtype=float),
            fit.predictions[sample],
            table.target,
            self._has_probabilities and set(table.methods.values()) == {"predict_proba"},
            (scores[1:] - scores[0]) * (-1 if self._judge.greater_is_better else 1),
        )

    def _stack_of(self, table: OutOfFold, names: list[str], rows: Array) -> CrossFit:
        """The cross-fit of a stack of only these candidates, on a sample of the rows."""
        target, crowding = table.target, max(len(self._combination.members) / _USUAL_MEMBERS, 1)
        most = int(_MOST_CELLS_TO_REFIT / max(target.width, 2) / crowding)
        rows = rows[sample_rows(len(rows), max(most, 600))]
        twin, combiner = (
            self._copy_with(_table=table.only(names), _metric=self._judge),
            self._combiner(self._table),
        )
        if not isinstance(combiner, Combiner):  # a meta-learner may expect every column
            constant = np.broadcast_to(target.baseline(), (len(target), target.width))
            outputs = {n: each if n in names else constant for n, each in table.predictions.items()}
            twin._table = replace(table, predictions=outputs)
        predict = twin._cross_predict
        if isinstance(combiner, Average | Vote) or not names:
            predict = _fixed_pool(self._combination, table, names)
        return cross_fit(table, self._judge, predict, rows)

    def importance(self) -> pd.DataFrame:
        """By column: the rise in held-out loss when it is shuffled, with a 90% interval."""
        check_is_fitted(self)
        if self._held_out is not None or "_explanation" not in self._kept:
            self._kept["_explanation"] = self._probe().explain()
            for outdated in ("_contents", "_findings"):
                self._kept.pop(outdated, None)
        return self._explanation().frame()

    def partial_dependence(self, column: Any) -> pd.DataFrame:
        """The mean prediction on held-out rows as a column is set to each typical value."""
        check_is_fitted(self)
        name = str(column)
        if self._held_out is None and "_explanation" in self._kept:
            stored = {each.column: each for each in self._explanation().dependences}
            if name not in stored:
                raise ValueError(
                    f"A model file holds the partial dependence of {list(stored)} only."
                )
            return stored[name].frame()
        probe = self._probe()
        if name not in probe.columns:
            raise ValueError(f"The model uses no column {name!r}{near_match(name, probe.columns)}.")
        return probe.dependence(name).frame()

    def _probe(self) -> Probe:
        if self._held_out is None:
            raise ValueError("Explanations need a table with columns.")
        (X, rows), twin = self._held_out, self._with_fold_models()
        if not isinstance(self._combination, Pool):  # a meta-learner can learn these rows by heart
            rows, twin._combination = self._meta_learner_to_probe()
            X = _safe_indexing(X, np.arange(len(rows)))
        method = "predict_proba" if self._has_probabilities else "predict"
        target, columns = self._table.target.take(rows), self._used_columns()
        return Probe(
            X, target, lambda rows: twin._predict_matrix(rows, method), columns, self._judge
        )

    @kept
    def _meta_learner_to_probe(self) -> tuple[Array, Pool | MetaModel]:
        """The first of the held-out rows, and a meta-learner that has not seen them."""
        assert self._held_out is not None
        usable = self._rows_to_combine()
        rows = self._held_out[1][: len(usable) // 2]
        return rows, self._combine_on(usable[~np.isin(usable, rows)])

    @kept
    def _explanation(self) -> Explanation:
        seconds = _SHARE_OF_FIT_TO_EXPLAIN * sum(each.fit_seconds for each in self._standings)
        return self._probe().explain(float(np.clip(seconds, *_SECONDS_TO_EXPLAIN)))

    def _raced(self) -> OutOfFold:
        """The candidates that the combiner could have been given."""
        return self._table

    def _timeline(self) -> Timeline | None:
        table = self._raced()
        ends = {each.name: each.ended for each in self._standings if each.name in table.predictions}
        order = sorted(ends, key=ends.__getitem__)
        counts = np.unique(np.geomspace(1, len(order), _N_MOMENTS).round().astype(int)).tolist()
        fits = [self._stack_of(table, order[:count], table.usable_rows()) for count in counts]
        sample, judge = table.take(fits[0].rows), self._judge
        singles = [
            [ends[name], judge.score(sample.target, sample.predictions[name])] for name in order
        ]
        stacks = [
            [ends[order[n - 1]], fit.score(judge)] for n, fit in zip(counts, fits, strict=True)
        ]
        return Timeline(judge.name, np.transpose(singles), np.transpose(stacks))

    @kept
    def _contents(self) -> Contents:
        fit, target = self._cross_fit(), self._table.target
        return Contents(
            kind=type(self).__name__,
            target=self._target_name,
            n_rows=len(target),
            n_scored=len(self._unseen(fit).rows),
            classes=[] if target.classes is None else list(map(str, target.classes)),
            layers=self._layer_names(),
            weights=getattr(self, "weights_", {}),
            combiner=self._combiner_name(),
            timeline=self._timeline() if len(fit.rows) else None,
            curves=summarise(self._unseen(fit), self._has_probabilities),
            columns=self._column_notes(),
            diversity=self.diversity() if len(fit.rows) else None,
            explanation=None if self._held_out is None else self._explanation(),
        )

    def _layer_names(self) -> list[list[str]]:
        return [self._combination.members]

    def _combiner_name(self) -> str:
        combination = self._combination
        if not isinstance(combination, Pool):
            return type(combination.model.estimator).__name__
        return {"votes": "Majority vote", "log": "Weighted log-probabilities"}.get(
            combination.scale, "Weighted sum"
        )

    def report(self, path: str | PathLike[str] | None = None) -> "Report":
        """One offline HTML page, written to any `path`. A notebook shows the result inline."""
        from outfold.report.page import render

        warnings = getattr(self, "warnings_", [])
        tables = self.leaderboard(), self.frontier() if hasattr(self, "frontier") else None
        page = render(self._contents(), self.estimate_, self.verdict_, *tables, warnings)
        if path is not None:
            page.save(Path(path))
        return page


def _fixed_pool(combination: Any, table: OutOfFold, names: list[str]) -> Any:
    """Predicts with these members' own weights, scaled to one; with none, the baseline."""
    weights = {name: getattr(combination, "weights_", {}).get(name, 0) for name in names}
    total = sum(weights.values())

    def predict(train: Array, test: Array) -> tuple[Array, Array]:
        combined = np.tile(table.target.take(train).baseline(), (len(test), 1))
        if total:
            pool = Pool(
                {name: weight / total for name, weight in weights.items()}, combination.scale
            )
            combined = pool.combine(table.only(names).take(test).predictions)
        return combined, combined

    return predict


def rows_to_probe(fold: Fold, target: Target, n_columns: int) -> Array:
    """A shuffled sample of a fold's held-out rows."""
    rows = np.random.default_rng(0).permutation(fold.held_out[target.present[fold.held_out]])
    return rows[: np.clip(_MOST_CELLS_TO_PROBE // n_columns, 200, MOST_ROWS)]
