"""A model's scores on labelled rows that the user brings."""

from dataclasses import dataclass

from outfold.assessment.estimate import Estimate


@dataclass(frozen=True)
class Evaluation:
    """`score` is the model's own metric with its interval; `rows_seen` were used in training."""

    rows: int
    score: Estimate
    scores: dict[str, float]
    rows_seen: int | None
    drift: dict[str, str]

    def __str__(self) -> str:
        others = [f"{name} {value:.5g}" for name, value in self.scores.items()][1:]
        return f"On {self.rows:,} rows: {', '.join([str(self.score), *others])}."
