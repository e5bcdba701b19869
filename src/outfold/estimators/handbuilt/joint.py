"""What the hand-built stacks of several targets share: splits, and fits of multi-label members."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import _safe_indexing

from outfold.arrays import Array, count_rows
from outfold.columns.containers import indexable
from outfold.ensemble.candidates import InputRows, index_of
from outfold.estimators.handbuilt.running import Fits, Plan, run_learners, with_copies_grouped
from outfold.execution.batch import MemberError
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit
from outfold.learners.estimator import EstimatorLearner
from outfold.learners.multilabel import LabelModel, MultiLabelLearner, learns_every_label
from outfold.several_targets import Columns, are_labels, joint_target, read_column
from outfold.target import read_target

type Split = tuple[list[Fold], Array | None]  # and each row's rank in time, if they move forward


class Joint:
    def __init__(
        self,
        model: Any,
        X: Any,
        columns: Columns,
        weights: Any,
        groups: Any,
        splits_at_random: bool,
    ) -> None:
        X, self._model, self._columns = indexable(X), model, columns
        every = read_target(
            np.zeros(count_rows(X)),
            count_rows(X),
            classify=False,
            sample_weight=weights,
            groups=groups,
        )
        targets = {
            name: read_column(each, is_classifier(model), every) for name, each in columns.items()
        }
        self.given = every
        target, self.notes = with_copies_grouped(X, joint_target(targets, every), splits_at_random)
        self.data = Dataset(X, target)
        self._split: Split | None = None
        self._fits: Fits = {}
        self._tried: set[str] = set()
        classes = [each.classes for each in targets.values() if each.classes is not None]
        is_full = not any(each.isna().any() for each in columns.values())
        is_multilabel = classes and are_labels(classes) and is_full
        self._labels = (
            np.column_stack([each.values for each in targets.values()]) if is_multilabel else None
        )

    def parts(self) -> Iterator[Part]:
        for position, (name, column) in enumerate(self._columns.items()):
            rows = np.flatnonzero(column.notna())
            yield Part(self, name, position, rows, column.iloc[rows])

    def split(self, make: Callable[[Dataset], Split]) -> Split:
        self._split = self._split or make(self.data)
        return self._split

    def common_fits(self, learners: dict[str, EstimatorLearner], plan: Plan) -> Fits:
        """Of the members that take every label at once, if each fold has both values of each."""
        labels = self._labels
        if labels is None or not all(
            len(f.train) and np.ptp(labels[f.train], axis=0).all() for _, f in plan
        ):
            return {}
        for name in filter(lambda name: name not in self._tried, learners):
            self._tried.add(name)
            # An earlier step, such as a selection of features, may take one label at a time. Any
            # other fault comes back when the labels are fitted so.
            with suppress(MemberError):
                if learns_every_label(learners[name]):
                    learner = MultiLabelLearner(learners[name], labels)
                    self._fits |= run_learners(self._model, self.data, {name: learner}, plan)
        return self._fits


@dataclass(frozen=True)
class Part:
    """One target, on the rows where it is known."""

    joint: Joint
    name: str
    position: int
    rows: Array
    y: Any

    @property
    def count(self) -> int:
        return len(self.joint.given)

    def of_rows(self, values: Any) -> Any:
        is_whole = values is None or len(self.rows) == self.count
        return values if is_whole else _safe_indexing(values, self.rows)

    def input_rows(self) -> InputRows:
        return InputRows(self.rows, self.count, index_of(self.joint.data.features))

    def split(self, make: Callable[[Dataset], Split]) -> Split:
        (folds, times), places = self.joint.split(make), np.full(self.count, -1)
        places[self.rows] = np.arange(len(self.rows))
        own = [
            Fold(places[f.train], places[f.held_out], f.ordered)
            for f in (each.restricted_to(places >= 0) for each in folds)
        ]
        if not (own := [each for each in own if len(each.train) and len(each.held_out)]):
            raise ValueError(f"The target {self.name!r} has too few rows to hold any out.")
        return own, self.of_rows(times)

    def common_fits(self, learners: dict[str, EstimatorLearner], plan: Plan) -> Fits:
        def own(fit: FoldFit) -> FoldFit:
            assert isinstance(fit.model, LabelModel)
            model = replace(fit.model, position=self.position)
            return FoldFit(model, model.as_two_classes(fit.held_out[:, self.position]))

        found = self.joint.common_fits(learners, plan)
        return {
            name: [(own(fit), seconds) for fit, seconds in fits] for name, fits in found.items()
        }
