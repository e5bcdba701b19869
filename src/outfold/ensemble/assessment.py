"""What a stack can say about itself: computed on first use, or loaded from a model file."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.curves import summarise
from outfold.assessment.diversity import Diversity
from outfold.assessment.estimate import Estimate, estimate_score
from outfold.assessment.explanation import Dependence, Explanation, Probe
from outfold.assessment.operating_point import OperatingPoint
from outfold.assessment.reference import Reference
from outfold.assessment.verdict import Verdict, judge
from outfold.columns.originals import CheckRows
from outfold.combiners.pool import Pool
from outfold.ensemble import deciding, describing, explaining, monitoring, uncertainty, variants
from outfold.ensemble.candidates import Board, Origin
from outfold.ensemble.combining import Stack
from outfold.ensemble.leaderboard import leaderboard_of
from outfold.ensemble.saved import Checks, SavedAssessment, answers_of
from outfold.figures import near_match
from outfold.report.contents import Contents
from outfold.search.recipe import write_recipe

_SHARE_OF_FIT_TO_EXPLAIN = 0.05
_SECONDS_TO_EXPLAIN = (1, 5)
_SCALES = {"votes": "Majority vote", "log": "Weighted log-probabilities"}


class Assessment:
    """Of a stack that still has its candidates. `SavedAssessment` has the same names."""

    def __init__(self, stack: Stack) -> None:
        self.stack, self.metric = stack, stack.combining.metric
        self._candidates, self.target_name = stack.candidates, stack.candidates.target_name
        self._judge = stack.combining.choice.judge_for(stack.candidates.layers)

    @cached_property
    def estimate(self) -> Estimate:
        fit = self.stack.unseen(self.stack.cross_fit)
        estimate = estimate_score(fit, self.metric, self._candidates.will_improve)
        return replace(estimate, scope=self._candidates.scope)

    @cached_property
    def conformal(self) -> Conformal:
        is_value = self._candidates.target.is_regression
        return uncertainty.conformal_of(self.stack, self.reference if is_value else None)

    @cached_property
    def constant(self) -> Array:
        """The best prediction that ignores the columns."""
        return self.metric.constant(self._candidates.target)

    @cached_property
    def verdict(self) -> Verdict:
        table, layers = self.stack.combining.table, self._candidates.layers
        rows, target = table.usable_rows(), table.target
        outputs = {
            name: each
            for layer in layers
            for name, each in layer.predictions.items()
            if layer is not layers[-1] or name in table.predictions
            if not np.isnan(each[:, 0])[rows].any()
        }
        # The rival is the best on these very rows, so its luck counts against the stack.
        ours = self.stack.unseen(self.stack.cross_fit)
        rows = ours.rows if len(ours.rows) else rows
        scored = target.take(rows)
        best = min(outputs, key=lambda n: self._judge.loss(scored, outputs[n].take(rows, axis=0)))
        theirs = self.stack.unseen(self.stack.cross_fit_alone(best, table))
        return judge(ours, theirs, best, self.metric)

    @cached_property
    def operating_point(self) -> OperatingPoint | None:
        stack, fit = self.stack, self.stack.unseen(self.stack.cross_fit)
        return deciding.measured(stack.decision, stack.has_probabilities, self.metric.name, fit)

    @cached_property
    def reference(self) -> Reference | None:
        return monitoring.reference_of(self.stack)

    @cached_property
    def board(self) -> Board:
        return leaderboard_of(self.stack)

    @cached_property
    def diversity(self) -> Diversity:
        return explaining.diversity_of(self.stack, self._judge)

    @property
    def n_rows(self) -> int:
        return self.stack.n_rows

    @property
    def latency_ms(self) -> float:
        return self.stack.latency_ms

    @cached_property
    def frontier(self) -> Board:
        return variants.frontier(self.stack)

    @cached_property
    def timings(self) -> tuple[float, Board]:
        """The latency and the frontier, or NaN and nothing where single rows cannot be timed."""
        if self._candidates.origin is Origin.SEARCH:
            return self.latency_ms, self.frontier
        with suppress(Exception):  # a user's estimator may refuse them; `frontier` then says why
            return self.latency_ms, self.frontier
        return np.nan, {}

    @cached_property
    def _probe(self) -> Probe:
        return explaining.probe_of(self.stack, self._judge)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_probe"}

    @cached_property
    def explanation(self) -> Explanation:
        return self._probe.explain()

    def dependence(self, column: str) -> Dependence:
        if column not in (columns := self._probe.columns):
            raise ValueError(f"The model uses no column {column!r}{near_match(column, columns)}.")
        return self._probe.dependence(column)

    def _quick_explanation(self) -> Explanation:
        spent = sum(each.fit_seconds for each in self._candidates.records)
        seconds = np.clip(_SHARE_OF_FIT_TO_EXPLAIN * spent, *_SECONDS_TO_EXPLAIN)
        return self._probe.explain(float(seconds))

    @cached_property
    def contents(self) -> Contents:
        """For the report."""
        stack, candidates = self.stack, self._candidates
        combination, members, classes = (
            stack.combination,
            candidates.members,
            stack.decision.classes,
        )
        fit, is_scored = stack.unseen(stack.cross_fit), bool(len(stack.cross_fit.rows))
        is_timed = is_scored and candidates.origin is not Origin.OUTSIDE
        return Contents(
            kind=candidates.kind,
            target=candidates.target_name,
            n_rows=stack.n_rows,
            n_scored=len(fit.rows),
            classes=[] if classes is None else list(map(str, classes)),
            layers=[*(members.lower_layers() if members else []), combination.members],
            weights=stack.weights,
            combiner=_SCALES.get(combination.scale, "Weighted sum")
            if isinstance(combination, Pool)
            else type(combination.model.estimator).__name__,
            timeline=explaining.timeline_of(stack, self._judge) if is_timed else None,
            curves=summarise(fit, stack.has_probabilities, stack.decision.positive),
            columns=members.column_notes() if members else [],
            diversity=self.diversity if is_scored else None,
            explanation=None if candidates.held_out is None else self._quick_explanation(),
            decision=self.operating_point,
            is_scored_on_labels=self.metric.on_labels,
            split=describing.describe_split(stack),
            constraints=describing.describe_constraints(stack),
            members=describing.describe_members(stack),
        )

    @cached_property
    def held_data(self) -> list[str]:
        return self.stack.predictor.members.held_data(self.stack.combination.members)

    @cached_property
    def checks(self) -> Checks:
        if self._candidates.held_out is not None:
            X, predictor = self._candidates.held_out[0], self.stack.predictor
            with suppress(Exception):  # a user's estimator may refuse made-up rows; `load` warns
                rows = CheckRows.like(X, predictor.members.unread_columns(X))
                answers = answers_of(predictor, rows)
                if all(np.isfinite(each).all() for each in answers.values()):
                    return rows, answers
        return None, {}

    @cached_property
    def recipe(self) -> dict[str, Any] | None:
        stack, candidates = self.stack, self._candidates
        if not (candidates.recipe_header and isinstance(stack.combination, Pool)):
            return None
        correction = stack.correction and stack.correction.name
        described = dict(candidates.recipe_members)
        for name, bag in stack.predictor.members.bags.items():
            refits, models = described[name]["refits"], len(bag.models)
            described[name] = described[name] | {"refits": min(refits, models), "models": models}
        header = candidates.recipe_header | {"correction": correction}
        if stack.decision.rule is not None:
            header["decision"] = stack.decision.rule.as_plain()
        return write_recipe(header, described, stack.combination)


AnyAssessment = Assessment | SavedAssessment
