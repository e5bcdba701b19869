"""A score that a member must reach to join a blend."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sklearn.base import BaseEstimator


class Gate(BaseEstimator):
    """Admit to a blend only members that reach a score on rows set aside for the purpose.

    Parameters
    ----------
    min_score : float
    reserves : list of (name, estimator), optional
        Tried in order in the place of each member that fails. They face the same gate.
    scoring : str or scorer, optional
        A scikit-learn scorer, so higher is better. Accuracy or R² by default.
    """

    def __init__(self, min_score: float, reserves: Any = None, scoring: Any = None) -> None:
        self.min_score = min_score
        self.reserves = reserves
        self.scoring = scoring


@dataclass
class GateReport:
    """Who passed, who failed, and which reserve took the place of which member."""

    min_score: float
    scores: dict[str, float] = field(default_factory=dict)
    replaced: dict[str, str] = field(default_factory=dict)  # failed member to reserve
    validation_score: float = float("nan")
    note: str = (
        "The validation rows also chose the members, so this score may be too good. "
        "Judge the blend on an untouched test set."
    )

    @property
    def passed(self) -> list[str]:
        return [name for name, score in self.scores.items() if score >= self.min_score]

    @property
    def failed(self) -> list[str]:
        return [name for name in self.scores if name not in self.passed]

    def __str__(self) -> str:
        replacing = {
            reserve: f", in place of {member}" for member, reserve in self.replaced.items()
        }
        lines = [
            f"{name}: {score:.4f}, {'passed' if name in self.passed else 'failed'}"
            + replacing.get(name, "")
            for name, score in self.scores.items()
        ]
        return "\n".join([*lines, f"Whole blend: {self.validation_score:.4f}. {self.note}"])


def apply_gate(
    members: list[str],
    reserves: list[str],
    min_score: float,
    fit_and_score: Callable[[list[str]], dict[str, float]],
) -> GateReport:
    """Try the members, then only as many reserves as there are places to fill."""
    report = GateReport(min_score, fit_and_score(members))
    vacant, waiting = report.failed, list(reserves)
    while vacant and waiting:
        called, waiting = waiting[: len(vacant)], waiting[len(vacant) :]
        report.scores |= fit_and_score(called)
        for reserve in called:
            if reserve in report.passed:
                report.replaced[vacant.pop(0)] = reserve
    if not report.passed:
        scores = ", ".join(f"{name} {score:.4f}" for name, score in report.scores.items())
        raise ValueError(
            f"Nobody reached the gate's min_score of {min_score}: {scores}. "
            "Lower it, or add stronger reserves."
        )
    return report
