"""A decision rule that the user asks for: a threshold, costs, or a least precision or recall."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.metrics.for_classes import rank_counts
from outfold.target import Target, find_class

_ERRORS_TO_LEAVE_BAYES = 2.5


@dataclass(frozen=True)
class Rule:
    """One of its first four fields is set. Classes are held by their names, as a recipe needs."""

    threshold: float | None = None
    costs: list[list[float]] | None = None  # by true class and predicted class
    precision: float | None = None
    recall: float | None = None
    positive: str | None = None  # of two classes, the one that is flagged

    @classmethod
    def checked(cls, classes: Array, positive: Any = None, **given: Any) -> Self:
        given = {name: value for name, value in given.items() if value is not None}
        if len(given) != 1:
            raise ValueError("Give one of `threshold`, `costs`, `precision` and `recall`.")
        ((name, value),) = given.items()
        if len(classes) != 2 and (name != "costs" or positive is not None):
            raise ValueError(f"With {len(classes)} classes, only `costs` can set the decision.")
        if name != "costs" and not (isinstance(value, Real) and 0 < float(value) <= 1):
            raise ValueError(f"`{name}` must be above 0 and at most 1, not {value!r}.")
        at = 1 if positive is None else find_class(positive, classes)
        given[name] = _cost_matrix(value, classes) if name == "costs" else float(value)
        return cls(**given, positive=str(classes[at]) if len(classes) == 2 else None)

    def as_plain(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if value is not None}

    def position(self, classes: Array) -> int:
        return 1 if self.positive is None else find_class(self.positive, classes)

    def __str__(self) -> str:
        if self.threshold is not None:
            return "as you asked"
        if self.costs is not None:
            return "for the lowest cost"
        name, least = ("recall", self.recall) if self.recall else ("precision", self.precision)
        return f"for a {name} of at least {100 * (least or 0):g}%"

    def given_factors(self, classes: Array) -> Array | None:
        """Those that need no rows."""
        return None if self.threshold is None else _factors(self.threshold, self.position(classes))

    def class_factors(self, target: Target, probabilities: Array) -> tuple[Array, str]:
        """From held-out rows. If no threshold meets the rule: the nearest, and a message."""
        assert target.classes is not None
        if (given := self.given_factors(target.classes)) is not None:
            return given, ""
        if target.width > 2:
            return np.max(self.costs or 0) - np.array(self.costs), ""
        positive = self.position(target.classes)
        curve = _Curve(target, probabilities, positive)
        if self.costs is not None:
            return _factors(curve.cheapest(np.array(self.costs)), positive), ""
        if self.recall is not None:
            threshold, shortfall = curve.with_recall(self.recall)
        else:
            threshold, shortfall = curve.with_precision(self.precision or 0)
        return _factors(threshold, positive), shortfall


def _factors(threshold: float, positive: int) -> Array:
    return np.array([threshold, 1 - threshold][:: 1 if positive else -1])


def _cost_matrix(costs: Any, classes: Array) -> list[list[float]]:
    names = list(map(str, classes))
    shape = (
        f"`costs` must be {len(names)} by {len(names)} numbers: a row for each true class and a "
        f"column for each predicted one, in the order {names[:20]}."
    )
    try:
        if isinstance(costs, Mapping):
            costs = pd.DataFrame.from_dict(costs, orient="index").fillna(0)
        if isinstance(costs, pd.DataFrame):
            costs = costs.rename(index=str, columns=str).loc[names, names]
        matrix = np.array(costs, float)
    except KeyError, TypeError, ValueError:
        raise ValueError(shape) from None
    if matrix.shape != (len(names), len(names)) or not np.isfinite(matrix).all():
        raise ValueError(shape)
    extra = matrix - matrix.diagonal()[:, None]
    if (extra < 0).any() or not extra.any():
        raise ValueError(
            "In `costs`, no mistake may cost less than being right, and some must cost more."
        )
    return list(matrix.tolist())


def _shortfall(figure: str, least: float, best: float) -> str:
    return (
        f"No threshold gives a {figure} of {100 * least:g}% on the held-out rows, allowing for "
        f"their number. The best that can be asked is {np.floor(1000 * best) / 10:g}%"
    )


class _Curve:
    """The flagged rows at each threshold between two held-out probabilities, from the highest."""

    def __init__(self, target: Target, probabilities: Array, positive: int) -> None:
        self._true, self._false = rank_counts(target, probabilities, positive)
        distinct = np.unique(probabilities[:, positive])[::-1]
        self._thresholds = np.append((distinct[1:] + distinct[:-1]) / 2, 0)
        self._distinct, self._positive, self._all_true = distinct, positive, self._true[-1]
        if len(distinct) and distinct[-1] == 0:  # no threshold is below that, so none flags it
            self._true, self._false = (
                np.append(each[:-1], np.append(0, each)[-2]) for each in (self._true, self._false)
            )
        self._rows_per_weight = 1 / np.mean(target.unit_weights**2)

    def _surely(self, hits: Array, total: Any) -> Array:
        """A share less one standard error, by Wilson's bound: the best of many is partly luck."""
        hits, total = hits * self._rows_per_weight, np.maximum(total * self._rows_per_weight, 1e-12)
        return np.asarray(
            (hits + 0.5 - np.sqrt(np.maximum(hits * (total - hits), 0) / total + 0.25))
            / (total + 1)
        )

    def with_recall(self, least: float) -> tuple[float, str]:
        sure = self._surely(self._true, self._all_true)
        if (is_enough := sure >= least).any():
            return float(self._thresholds[is_enough.argmax()]), ""
        best = int(sure.argmax())
        precision = self._true[best] / max(self._true[best] + self._false[best], 1e-12)
        return float(self._thresholds[best]), (
            f"{_shortfall('recall', least, sure[best])}, with a precision of {precision:.1%}."
        )

    def with_precision(self, least: float) -> tuple[float, str]:
        sure = self._surely(self._true, self._true + self._false)
        if len(enough := np.flatnonzero(sure >= least)):
            # Of those that find as many, the one that flags the fewest.
            return float(self._thresholds[enough[self._true[enough].argmax()]]), ""
        best = int(sure.argmax())
        recall = self._true[best] / max(self._all_true, 1e-12)
        return float(self._thresholds[best]), (
            f"{_shortfall('precision', least, sure[best])}, with a recall of {recall:.1%}."
        )

    def cheapest(self, costs: Array) -> float:
        """The threshold that true probabilities call for, unless another is clearly cheaper."""
        extra, at = costs - costs.diagonal()[:, None], self._positive
        of_miss, of_alarm = extra[at, 1 - at], extra[1 - at, at]
        by_bayes = float(of_alarm / (of_alarm + of_miss))
        true, false = np.append(0, self._true), np.append(0, self._false)
        totals, usual = (
            of_alarm * false - of_miss * true,
            np.count_nonzero(self._distinct > by_bayes),
        )
        best = int(totals.argmin())
        variance = of_alarm**2 * abs(false[best] - false[usual]) + of_miss**2 * abs(
            true[best] - true[usual]
        )
        if totals[usual] - totals[best] <= _ERRORS_TO_LEAVE_BAYES * np.sqrt(
            variance / self._rows_per_weight
        ):
            return by_bayes
        return float(np.append(1, self._thresholds)[best])
