"""Combiners whose weights are given, not learnt."""

from collections.abc import Mapping, Sequence

import numpy as np

from outfold.combiners.combiner import Combiner
from outfold.combiners.pool import Pool
from outfold.oof import OutOfFold

type Weights = Mapping[str, float] | Sequence[float] | None


class Average(Combiner):
    """The mean of the members' values or probabilities.

    Parameters
    ----------
    weights : dict by member name, or list in member order, optional
    """

    def __init__(self, weights: Weights = None) -> None:
        self.weights = weights

    def check(self, methods: Mapping[str, str], is_regression: bool) -> None:
        super().check(methods, is_regression)
        _shares(self.weights, list(methods))

    def learn(self, table: OutOfFold) -> Pool:
        return Pool(_shares(self.weights, list(table.predictions)))


class Vote(Combiner):
    """A majority vote, with ties going to the first class, or a soft vote.

    Parameters
    ----------
    voting : {"hard", "soft"}
        With "hard", `predict_proba` gives each class's share of the votes. With "soft" it gives
        the mean probability.
    weights : dict by member name, or list in member order, optional
    """

    def __init__(self, voting: str = "hard", weights: Weights = None) -> None:
        self.voting = voting
        self.weights = weights

    def check(self, methods: Mapping[str, str], is_regression: bool) -> None:
        if is_regression:
            raise ValueError("Vote needs classes. For regression, use Average.")
        if self.voting not in ("hard", "soft"):
            raise ValueError(f"voting must be 'hard' or 'soft', not {self.voting!r}.")
        if self.voting == "soft":
            super().check(methods, is_regression)
        _shares(self.weights, list(methods))

    def learn(self, table: OutOfFold) -> Pool:
        scale = "votes" if self.voting == "hard" else "values"
        return Pool(_shares(self.weights, list(table.predictions)), scale)


def _shares(weights: Weights, names: list[str]) -> dict[str, float]:
    if isinstance(weights, Mapping):
        if set(weights) != set(names):
            raise ValueError(f"weights name {list(weights)}, but the members are {names}.")
        weights = [weights[name] for name in names]
    values = np.ones(len(names)) if weights is None else np.asarray(weights, dtype=float)
    if values.shape != (len(names),):
        raise ValueError(f"There are {values.size} weights for the {len(names)} members {names}.")
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite, not negative, and not all zero.")
    return dict(zip(names, (values / values.sum()).tolist(), strict=True))
