"""All that new rows pass through: inputs, members, combination, correction and decision."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeGuard

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.columns.formats import Reading
from outfold.columns.roles import Roles
from outfold.combiners.decision import with_class_factors
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import Pool
from outfold.combiners.rules import Rule
from outfold.oof import Bag
from outfold.search.correction import Correction

if TYPE_CHECKING:
    from outfold.files.like_training import Expected


class Members(Protocol):
    """Fitted models, and how a user's rows become their inputs."""

    @property
    def reading(self) -> Reading | None:
        """How the training cells were written."""

    @property
    def bags(self) -> dict[str, Bag]:
        """The last layer's models by candidate. Some may still be in a store or on a cluster."""

    @property
    def roles(self) -> Roles:
        """The columns that weigh or group the rows."""

    def only(self, names: list[str], sizes: Mapping[str, int]) -> Self:
        """For a stack of these members, each with the first `sizes` of its models."""

    def with_bags(self, bags: Mapping[str, Bag]) -> Self: ...

    def encode(self, X: Any) -> Any: ...

    def outputs(self, encoded: Any, names: list[str]) -> tuple[Mapping[str, Array], Any]:
        """These members' predictions, and the columns to pass through or None."""

    def in_batches(
        self, predict: Callable[[Any], Array], encoded: Any, n_jobs: int | None
    ) -> Array: ...

    def drift(self, encoded: Any) -> dict[str, str]: ...

    def rows_seen(self, encoded: Any) -> int | None:
        """How many were training rows, with a warning if any. None if that is not known."""

    def expected(self, classes: list[Any] | None) -> Expected:
        """What the reader needs to read a later file as the training file was read."""

    def from_file(self, frame: pd.DataFrame) -> Any:
        """A frame that was read so, in the form that training had."""

    def lower_layers(self) -> list[list[str]]: ...

    def column_notes(self) -> list[list[str]]:
        """Each column's name, kind, and how it was read."""

    def used_columns(self, X: Any) -> dict[str, int]:
        """Their positions in X, by name."""

    def unread_columns(self, X: Any) -> list[int]: ...

    def single_rows(self, X: Any) -> list[Any]:
        """Some rows of X, each as a service would get it."""

    def rows_to_time(self, X: Any) -> list[Any]:
        """Single rows as the last layer's models take them."""

    def held_data(self, names: list[str]) -> list[str]:
        """What of the training data a file would hold, as phrases."""

    def without_rows(self) -> Self:
        """As a pickle may hold them."""

    def common_levels(self) -> set[str]:
        """The cells that a file holds in any case."""

    def packages(self) -> set[str]:
        """Those that read any member's own format."""


@dataclass(frozen=True)
class Decision:
    """From a combination's output to the user's labels. `class_factors` moves the thresholds."""

    classes: Array | None
    class_factors: Array | None = None
    rule: Rule | None = None  # that they were chosen for, if the user gave one

    @property
    def positive(self) -> int:
        """Of two classes, the position of the one that is flagged."""
        return 1 if self.rule is None or self.classes is None else self.rule.position(self.classes)

    @property
    def threshold(self) -> float:
        """For the probability of the second of two classes."""
        factors = self.class_factors
        return 0.5 if factors is None else float(factors[0] / factors.sum())

    def __call__(self, outputs: Array) -> Array:
        return self.named(with_class_factors(outputs, self.class_factors))

    def named(self, decisions: Array) -> Array:
        """Each row's value, or its class with the largest score."""
        if self.classes is None:
            return decisions[:, 0]
        return np.asarray(np.asarray(self.classes)[decisions.argmax(axis=1)])

    def sets(self, probabilities: Array, conformal: Conformal, coverage: float) -> list[list[Any]]:
        sizes = conformal.sets(probabilities, coverage).sum(axis=1).tolist()
        order = np.argsort(-probabilities, kind="stable")[:, : max(sizes)]
        ranked = np.asarray(self.classes)[order].tolist()
        return [labels[:size] for labels, size in zip(ranked, sizes, strict=True)]


@dataclass(frozen=True)
class Predictor:
    members: Members
    combination: Pool | MetaModel
    decision: Decision
    correction: Correction | None = None

    @property
    def method(self) -> str:
        """`predict_proba` if the stack has it, otherwise `predict`."""
        return method_of(self.combination, self.decision)

    @property
    def has_probabilities(self) -> bool:
        return has_probabilities(self.combination, self.decision)

    def predict(self, X: Any, n_jobs: int | None = 1) -> Array:
        """A value or a label for each row."""
        is_its_own = leaves_it_to_meta_learner(self.combination, self.decision.class_factors)
        method = "predict" if is_its_own else self.method
        return self.decision(self.outputs(X, method, n_jobs))

    def outputs_and_decisions(self, encoded: Any, n_jobs: int | None = 1) -> tuple[Array, Array]:
        """The outputs of `method`, and scores whose largest is the class that `predict` names."""
        combination, factors = self.combination, self.decision.class_factors
        if not leaves_it_to_meta_learner(combination, factors):
            outputs = self.outputs_of_encoded(encoded, self.method, n_jobs)
            return outputs, with_class_factors(outputs, factors)

        def both(rows: Any) -> Array:  # so that the members predict only once
            given = self.members.outputs(rows, combination.members)
            methods = self.method, "predict"
            return np.hstack([combination.combine(*given, method) for method in methods])

        outputs, decisions = np.hsplit(self.members.in_batches(both, encoded, n_jobs), 2)
        return outputs, decisions

    def outputs(self, X: Any, method: str, n_jobs: int | None = 1) -> Array:
        """A column of values, or one for each class."""
        return self.outputs_of_encoded(self.members.encode(X), method, n_jobs)

    def outputs_of_encoded(self, encoded: Any, method: str, n_jobs: int | None = 1) -> Array:
        return self.members.in_batches(lambda rows: self._combined(rows, method), encoded, n_jobs)

    def _combined(self, encoded: Any, method: str) -> Array:
        combination = self.combination
        outputs, columns = self.members.outputs(encoded, combination.members)
        if not isinstance(combination, Pool):
            return combination.combine(outputs, columns, method)
        blended = combination.combine(outputs)
        if self.correction is None:
            return blended
        return combination.bounded(self.correction.apply(blended, outputs, encoded))

    def expected(self) -> Expected:
        classes = self.decision.classes
        return self.members.expected(None if classes is None else classes.tolist())


def leaves_it_to_meta_learner(
    combination: Pool | MetaModel, class_factors: Array | None
) -> TypeGuard[MetaModel]:
    """Whether a meta-learner's own `predict` names the class, which need not be its likeliest."""
    is_meta_classifier = isinstance(combination, MetaModel) and combination.classes is not None
    return is_meta_classifier and class_factors is None


def decisions_of(
    combination: Pool | MetaModel,
    class_factors: Array | None,
    predictions: Array,
    outputs: Mapping[str, Array],
    X: Any = None,
) -> Array:
    """Scores whose largest is the class to name, beside `predictions` from members' `outputs`."""
    if leaves_it_to_meta_learner(combination, class_factors):
        return combination.combine(outputs, X, "predict")
    return with_class_factors(predictions, class_factors)


def has_probabilities(combination: Pool | MetaModel, decision: Decision) -> bool:
    counts_votes = isinstance(combination, Pool) and combination.scale == "votes"
    return method_of(combination, decision) == "predict_proba" and not counts_votes


def method_of(combination: Pool | MetaModel, decision: Decision) -> str:
    has_it = isinstance(combination, Pool) or hasattr(combination.model.estimator, "predict_proba")
    return "predict_proba" if has_it and decision.classes is not None else "predict"
