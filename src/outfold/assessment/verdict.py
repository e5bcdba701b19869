"""Did stacking help? The stack against its best single model and against a constant."""

from dataclasses import dataclass

import numpy as np

from outfold.assessment.estimate import CrossFit
from outfold.figures import aligned, inert
from outfold.metrics.contract import Metric


@dataclass(frozen=True, repr=False)
class Gain:
    """By how much the stack beats a `rival` on the same rows, with a paired 90% interval."""

    rival: str
    metric: str
    rivals_score: float
    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return self.low > 0

    def __repr__(self) -> str:
        rival = inert(self.rival)
        if np.isnan(self.value):
            return f"There are too few held-out rows to compare the stack with {rival}."
        if self.low == self.high == 0:
            return f"The stack scores the same as {rival}."
        value, low, high = aligned([self.value, self.low, self.high], 3)
        gain, interval = f"{value} in {self.metric}", f"90% interval {low} to {high}"
        if self.is_clear:
            share = f"{self.value / abs(self.rivals_score):.1%}; " if self.rivals_score else ""
            return f"The stack beats {rival}: it gains {gain} ({share}{interval})."
        if self.high < 0:
            return f"The stack is worse than {rival}: its gain is {gain} ({interval})."
        return f"The stack is not clearly better than {rival}: its gain is {gain} ({interval})."


@dataclass(frozen=True, repr=False)
class Verdict:
    best_single: str
    over_best_single: Gain
    over_baseline: Gain

    def __repr__(self) -> str:
        return f"{self.over_baseline}\n{self.over_best_single}"


def judge(stack: CrossFit, single: CrossFit, best_single: str, metric: Metric) -> Verdict:
    """`single` holds the best candidate's predictions for the same rows."""
    rivals = [f"its best single model, {best_single}", "always guessing the same"]
    if not len(stack.rows):
        return Verdict(best_single, *(Gain(each, metric.name, *[np.nan] * 4) for each in rivals))
    sampling = stack.sampling(metric, single.seen_by(metric), stack.constants)
    gains = []
    for position, rival in enumerate(rivals, 1):
        gain, margin = sampling.gain_over(position)
        score = sampling.scores[position]
        gains.append(Gain(rival, metric.name, score, gain, gain - margin, gain + margin))
    return Verdict(best_single, *gains)
