"""A family of candidates: all that a search and a model file need to know of a learner."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from outfold.files.plain import StoredType
from outfold.keeping import Keep
from outfold.learners.builtin import BuiltIn
from outfold.learners.custom import CustomLearner
from outfold.target import Target

IN_ESTIMATORS = "whatever these estimators keep, which can be whole training rows"
TARGET_POWERS = {"target_power": [1.0, 0.5]}


@dataclass(frozen=True)
class Needs:
    """What a family must be able to do to take part."""

    target: Target
    is_monotone: bool = False
    keep: Keep = Keep.SUMMARIES


@dataclass(frozen=True)
class Family:
    name: str
    learner: BuiltIn | CustomLearner  # with its default settings, and its own cost model
    space: Mapping[str, Any]  # of settings to tune, as `Custom` takes it
    _: KW_ONLY
    description: str = "Your own estimator"  # for a reader of the report
    promise: float  # its claim on tuning time, beside LightGBM's 1
    keeps_of_rows: str  # what its model keeps of single training rows; empty for nothing
    keeps_instead: str = ""  # unless it may keep rows; empty if it cannot do without them
    stored_types: tuple[StoredType, ...] = ()  # of its models
    shortest_budget: float = math.nan  # at which it takes part unasked; by default, none
    extra: str | None = None  # the optional package that it needs
    is_for_classes: bool = False
    is_quick: bool = False  # it fits in a small share of the others' time

    @property
    def needs_rows(self) -> bool:
        return bool(self.keeps_of_rows) and not self.keeps_instead

    def objection(self, needs: Needs) -> str:
        assert isinstance(self.learner, BuiltIn)
        if self.is_for_classes and needs.target.is_regression:
            return "is for classification only"
        if needs.target.weights is not None and not self.learner.takes_weights:
            return "cannot take row weights"
        if needs.is_monotone and not self.learner.can_be_monotone:
            return "cannot keep a monotonic constraint"
        if needs.keep is Keep.LEAST and self.keeps_of_rows:
            return "keeps training rows, or their targets, in the model"
        return ""
