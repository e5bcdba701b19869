"""Ensemble selection with replacement (Caruana et al., 2004)."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from outfold.combiners.combiner import Combiner
from outfold.combiners.pool import Pool
from outfold.metrics.lookup import default_metric, find_metric
from outfold.oof import OutOfFold


class GreedySelection(Combiner):
    """Add, again and again, the candidate that most improves the average; keep the best average.

    Parameters
    ----------
    metric : str or scorer, optional
        Log loss or RMSE by default. It need not be differentiable.
    n_steps : int
        The most additions. Weights are multiples of one over the number kept.
    max_members : int, optional
        The most distinct candidates.
    """

    def __init__(
        self, metric: Any = None, n_steps: int = 40, max_members: int | None = None
    ) -> None:
        self.metric = metric
        self.n_steps = n_steps
        self.max_members = max_members

    def check(self, methods: Mapping[str, str], is_regression: bool) -> None:
        super().check(methods, is_regression)
        cap = 1 if self.max_members is None else self.max_members
        if not all(isinstance(count, Integral) and count >= 1 for count in (self.n_steps, cap)):
            raise ValueError("n_steps and max_members must be whole numbers of 1 or more.")

    def learn(self, table: OutOfFold) -> Pool:
        target, predictions = table.target, table.predictions
        metric, smooth = find_metric(self.metric, target), default_metric(target)
        # Metrics such as accuracy tie often; the smooth loss then decides.
        judges = [metric] if metric is smooth else [metric, smooth]
        total = np.zeros((len(target), target.width))
        picks: list[str] = []
        history = []
        for step in range(1, self.n_steps + 1):
            is_full = len(set(picks)) == self.max_members
            losses = {}
            for name in dict.fromkeys(picks) if is_full else predictions:
                average = (total + predictions[name]) / step
                losses[name] = [judge.loss(target, average) for judge in judges]
            picks.append(min(losses, key=losses.__getitem__))
            history.append(losses[picks[-1]])
            total += predictions[picks[-1]]
        kept = picks[: history.index(min(history)) + 1]
        return Pool({name: kept.count(name) / len(kept) for name in predictions})
