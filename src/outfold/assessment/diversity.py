"""Why the stack works: how its members' errors differ, and what that is worth."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from outfold.arrays import Array, one_hot, softmax
from outfold.assessment.variance import ensemble_variance
from outfold.figures import aligned, inert, plain_number
from outfold.metrics.contract import SMALLEST_PROBABILITY
from outfold.target import Target

# Two members are near-duplicates if their errors differ by less than this share of their size.
_NEAR = 0.05


@dataclass(frozen=True)
class Variance:
    """The variance of the errors of the members' plain mean: by the formula, and as observed."""

    sigma_squared: float
    rho: float
    n_members: int
    predicted: float
    observed: float


@dataclass(frozen=True)
class Decomposition:
    """``ensemble_loss = mean_member_loss - diversity + combiner_effect``.

    The first two terms are exact for weights that sum to one (Wood et al., 2023). The third is what
    the fitted combiner changes beyond that pool; below 0, it helps.
    """

    loss: str
    mean_member_loss: float
    diversity: float
    combiner_effect: float
    ensemble_loss: float


@dataclass(frozen=True, repr=False)
class Diversity:
    members: list[str]
    variance: Variance
    decomposition: Decomposition
    near_duplicates: list[list[str]]
    pairs: dict[str, Array]
    losses_without: Array

    def _matrix(self, name: str) -> pd.DataFrame:
        if name not in self.pairs:
            raise AttributeError(f"{name} is defined for classes only.")
        return pd.DataFrame(self.pairs[name], self.members, self.members)

    @property
    def correlation(self) -> pd.DataFrame:
        """Of each two members' errors."""
        return self._matrix("correlation")

    @property
    def disagreement(self) -> pd.DataFrame:
        """The share of rows for which two members name different classes."""
        return self._matrix("disagreement")

    @property
    def double_fault(self) -> pd.DataFrame:
        """The share of rows that both get wrong."""
        return self._matrix("double_fault")

    @property
    def contributions(self) -> pd.Series:
        """How much worse the stack's metric gets when it is combined again without each member."""
        return pd.Series(self.losses_without, self.members, name="contribution")

    def __repr__(self) -> str:
        parts, variance = self.decomposition, self.variance
        loss, mean, diversity, combiner = aligned(
            [parts.ensemble_loss, parts.mean_member_loss, parts.diversity, parts.combiner_effect]
        )
        adds = self.contributions.sort_values(ascending=False)
        squared, formula, observed = (
            plain_number(each, 4)
            for each in (variance.sigma_squared, variance.predicted, variance.observed)
        )
        lines = [
            "How much worse the score gets without each member:",
            *(
                f"  {size:>10}  {name}"
                for name, size in zip(adds.index, aligned(adds, 3), strict=True)
            ),
            f"{parts.loss} {loss} = members {mean} - diversity {diversity} + combiner {combiner}",
            f"σ² {squared}, ρ {variance.rho:.3f}, M {variance.n_members}: the formula gives "
            f"{formula}, and {observed} is observed",
            *(f"{one} and {other} are near-duplicates" for one, other in self.near_duplicates),
        ]
        return "\n".join(map(inert, lines))


def measure_diversity(
    outputs: Mapping[str, Array],
    weights: Array,
    combined: Array,
    target: Target,
    has_probabilities: bool,
    losses_without: Array,
) -> Diversity:
    """Classes without probabilities count as votes: 1 for the class named, and 0 for the rest."""
    names, members = list(outputs), np.array([*outputs.values()], dtype=float)
    shares, pairs = target.unit_weights / len(target), {}
    if not target.is_regression:
        named = members.argmax(axis=2)
        is_wrong = named != target.values
        pairs["disagreement"] = np.array([(named != each) @ shares for each in named])
        pairs["double_fault"] = (is_wrong * shares) @ is_wrong.T
        if not has_probabilities:
            members = np.array([one_hot(each, target.width) for each in named])
            combined = one_hot(combined.argmax(axis=1), target.width)

    # With two classes, the first column only mirrors the second.
    errors = (members - target.matrix())[:, :, int(target.width == 2) :]
    errors -= np.einsum("mrc,r->mc", errors, shares)[:, None]
    scaled = (errors * np.sqrt(shares)[:, None]).reshape(len(names), -1)
    covariance = scaled @ scaled.T
    variances = covariance.diagonal()
    pairs["correlation"] = np.clip(
        covariance / np.sqrt(np.outer(variances, variances) + 1e-300), -1, 1
    )
    np.fill_diagonal(pairs["correlation"], 1)
    near = [
        [names[i], names[j]]
        for i, j in combinations(range(len(names)), 2)
        if variances[i] + variances[j] - 2 * covariance[i, j] <= _NEAR**2 * min(variances[[i, j]])
    ]
    weights = weights / weights.sum() if weights.any() else np.full(len(names), 1 / len(names))
    split = _split_log_loss if has_probabilities and not target.is_regression else _split_squares
    return Diversity(
        names,
        _variance(variances, pairs["correlation"], scaled),
        split(members, weights, combined, target),
        near,
        pairs,
        losses_without,
    )


def _variance(variances: Array, correlation: Array, scaled_errors: Array) -> Variance:
    count, sigma_squared = len(variances), float(variances.mean())
    rho = float((correlation.sum() - count) / (count * (count - 1))) if count > 1 else 1.0
    rho = max(rho, -1 / max(count - 1, 1))  # rounding
    observed = float(np.square(scaled_errors.mean(axis=0)).sum())
    return Variance(
        sigma_squared, rho, count, ensemble_variance(sigma_squared, rho, count), observed
    )


def _split_squares(
    members: Array, weights: Array, combined: Array, target: Target
) -> Decomposition:
    # Halved, the squared error of votes is the share of rows that are wrong.
    name, factor = ("squared error", 1) if target.is_regression else ("error rate", 0.5)

    def distance(one: Array, other: Array) -> Array:
        return factor * np.average(np.square(one - other).sum(axis=-1), -1, target.weights)

    centre, truth = np.tensordot(weights, members, 1), target.matrix()
    loss = float(distance(combined, truth))
    mean, diversity = (float(weights @ distance(members, each)) for each in (truth, centre))
    return Decomposition(name, mean, diversity, loss - float(distance(centre, truth)), loss)


def _split_log_loss(
    members: Array, weights: Array, combined: Array, target: Target
) -> Decomposition:
    def logs(probabilities: Array) -> Array:
        return np.log(np.maximum(probabilities, SMALLEST_PROBABILITY))

    def mean(per_row: Array) -> Array:
        return np.asarray(np.average(per_row, -1, target.weights))

    members, at_truth = logs(members), (..., np.arange(len(target)), target.values)
    centre = softmax(np.tensordot(weights, members, 1))  # the normalised geometric mean
    diversity = weights @ mean((centre * (np.log(centre) - members)).sum(axis=2))
    loss, centres_loss = (
        -float(mean(logs(combined)[at_truth])),
        -float(mean(np.log(centre)[at_truth])),
    )
    members_loss = -float(weights @ mean(members[at_truth]))
    return Decomposition("log loss", members_loss, float(diversity), loss - centres_loss, loss)
