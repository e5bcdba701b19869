"""What a report shows besides the estimate and the leaderboard. A model file stores it."""

from dataclasses import dataclass

from outfold.arrays import Array
from outfold.assessment.diversity import Diversity
from outfold.assessment.explanation import Explanation
from outfold.assessment.operating_point import OperatingPoint


@dataclass(frozen=True)
class Timeline:
    """Seconds into the fit, above scores: of each candidate, and of the stack of those so far."""

    metric: str
    singles: Array
    stacks: Array


@dataclass(frozen=True)
class Contents:
    kind: str
    target: str
    n_rows: int
    n_scored: int
    classes: list[str]
    layers: list[list[str]]
    weights: dict[str, float]
    combiner: str
    columns: list[list[str]]  # name, kind and a note
    curves: dict[str, Array]
    timeline: Timeline | None
    diversity: Diversity | None
    explanation: Explanation | None
    decision: OperatingPoint | None
    is_scored_on_labels: bool
    split: str
    constraints: list[str]
    members: list[list[str]]  # name, what it is, and its settings
