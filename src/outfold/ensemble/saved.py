"""A stack without its candidates: what a model file or a pickle holds, and loading gives back."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from outfold.arrays import Array
from outfold.assessment.conformal import Conformal
from outfold.assessment.diversity import Diversity
from outfold.assessment.estimate import Estimate
from outfold.assessment.explanation import Dependence, Explanation
from outfold.assessment.operating_point import OperatingPoint
from outfold.assessment.reference import Reference
from outfold.assessment.verdict import Verdict
from outfold.columns.originals import CheckRows
from outfold.ensemble.candidates import Board
from outfold.ensemble.predictor import Predictor
from outfold.metrics.contract import Metric
from outfold.report.contents import Contents

if TYPE_CHECKING:
    from outfold.ensemble.assessment import AnyAssessment

NO_TABLE = (
    "A model file holds no out-of-fold predictions, nor does a pickle unless `keep_rows=True`. Use "
    "the model that was fitted."
)
Checks = tuple[CheckRows | None, dict[str, Array]]  # made-up rows, and the answers to them


@dataclass(frozen=True)
class SavedAssessment:
    estimate: Estimate
    verdict: Verdict
    board: Board
    conformal: Conformal
    contents: Contents
    held_data: list[str]
    checks: Checks
    latency_ms: float
    frontier: Board
    recipe: dict[str, Any] | None = None
    constant: Array | None = None
    reference: Reference | None = None
    stack: None = None
    metric: Metric | None = None  # which only a pickle can hold

    @property
    def timings(self) -> tuple[float, Board]:
        return self.latency_ms, self.frontier

    @property
    def n_rows(self) -> int:
        return self.contents.n_rows

    @property
    def target_name(self) -> str:
        return self.contents.target

    @property
    def operating_point(self) -> OperatingPoint | None:
        return self.contents.decision

    @property
    def diversity(self) -> Diversity:
        if self.contents.diversity is None:
            raise ValueError(NO_TABLE)
        return self.contents.diversity

    @property
    def explanation(self) -> Explanation:
        if self.contents.explanation is None:
            raise ValueError("Explanations need a table with columns.")
        return self.contents.explanation

    def dependence(self, column: str) -> Dependence:
        stored = {each.column: each for each in self.explanation.dependences}
        if column not in stored:
            raise ValueError(f"A model file holds the partial dependence of {list(stored)} only.")
        return stored[column]


@dataclass(frozen=True)
class Model:
    """What is saved of an estimator, and what loading gives back."""

    kind: str  # its public class, whatever a user's subclass is called
    settings: dict[str, Any]
    predictor: Predictor
    assessment: AnyAssessment
    warnings: list[str]


def by_prefix(models: Mapping[str, Model]) -> dict[str, Model]:
    """From each target's name to the start of its outputs' names, which a lone target lacks."""
    return {f"{name}_" * (len(models) > 1): each for name, each in models.items()}


def answers_of(predictor: Predictor, rows: CheckRows) -> dict[str, Array]:
    """By member, and last the whole stack's under an empty name."""
    with warnings.catch_warnings(action="ignore"):
        encoded = predictor.members.encode(rows.rows())
        outputs, _ = predictor.members.outputs(encoded, predictor.combination.members)
        return {**outputs, "": predictor.outputs_of_encoded(encoded, predictor.method)}
