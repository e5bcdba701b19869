"""Search spaces as Optuna distributions. Importing Optuna is slow, so import this file late."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from optuna import distributions

_TAIL = 1e-3


class Space:
    """Converts between settings and the points that Optuna samples."""

    def __init__(self, dimensions: Mapping[str, Any]) -> None:
        self._dimensions = dimensions
        self.distributions = {key: _distribution(key, each) for key, each in dimensions.items()}

    def settings(self, point: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _value(self._dimensions[key], point[key]) for key in self._dimensions}

    def point(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The nearest point to these settings, leaving out any that it has no place for."""
        point: dict[str, Any] = {}
        for key, dimension in self._dimensions.items():
            value: Any = settings.get(key)
            sampled = self.distributions[key]
            if isinstance(dimension, list):
                matches = [at for at, each in enumerate(dimension) if np.array_equal(each, value)]
                point |= {key: matches[0]} if matches else {}
            elif isinstance(dimension, tuple) and isinstance(value, Real):
                point[key] = type(sampled.low)(min(max(value, sampled.low), sampled.high))
        return point


def _distribution(key: str, dimension: Any) -> Any:
    if isinstance(dimension, distributions.BaseDistribution):
        return dimension
    if isinstance(dimension, list) and dimension:
        return distributions.CategoricalDistribution(range(len(dimension)))
    if _quantile_function(dimension):
        return distributions.FloatDistribution(_TAIL, 1 - _TAIL)
    is_range = (
        isinstance(dimension, tuple) and len(dimension) > 1 and dimension[2:] in ((), ("log",))
    )
    if is_range and all(isinstance(end, Real) for end in dimension[:2]):
        low, high, *log = dimension
        are_whole = isinstance(low, Integral) and isinstance(high, Integral)
        kind = distributions.IntDistribution if are_whole else distributions.FloatDistribution
        if low <= high and (low > 0 or not log):
            return kind(low, high, log=bool(log))
    raise ValueError(
        f"The search space gives {key!r} as {dimension!r}. Give a list of choices, (low, high), "
        "(low, high, 'log') with low above 0, or a SciPy or Optuna distribution."
    )


def _value(dimension: Any, point: Any) -> Any:
    if isinstance(dimension, list):
        return dimension[point]
    if quantile := _quantile_function(dimension):
        value = float(quantile(point))
        return int(value) if hasattr(dimension, "pmf") and value.is_integer() else value
    return point


def _quantile_function(dimension: Any) -> Any:
    """SciPy's older and newer distributions name it differently."""
    return getattr(dimension, "ppf", None) or getattr(dimension, "icdf", None)
