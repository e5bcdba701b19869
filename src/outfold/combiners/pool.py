"""The weighted pool that every built-in combiner produces."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array, one_hot, softmax

VOTE_DECIMALS = 12


@dataclass
class Pool:
    """`intercept_` plus the weighted sum of members' outputs, each raised to any `floor_` first.

    On the scale "values" the sum is the prediction. On "log" it is a sum of log-probabilities, and
    a softmax follows. On "log1p" it is a sum of ``log(1 + value)``. On "votes" each member gives
    its whole weight to the class that it ranks first.
    """

    weights_: dict[str, float]
    scale: str = "values"
    intercept_: Array | None = None
    floor_: Array | None = None
    is_never_negative: bool = False

    @property
    def members(self) -> list[str]:
        """Those with weight; if none has any, the first, so that outputs still have a shape."""
        names = list(self.weights_)
        return [name for name in names if self.weights_[name] > 0] or names[:1]

    def combine(self, outputs: Mapping[str, Array], X: Any = None) -> Array:
        total = np.zeros(next(iter(outputs.values())).shape)
        for name in self.members:
            total += self.weights_[name] * self.on_scale(outputs[name])
        if self.intercept_ is not None:
            total += self.intercept_
        if self.scale == "votes":
            # Rounding error must not break a tie.
            return total.round(VOTE_DECIMALS)
        if self.scale == "log1p":
            return np.expm1(np.maximum(total, 0))
        return softmax(total) if self.scale == "log" else self.bounded(total)

    def bounded(self, values: Array) -> Array:
        return np.maximum(values, 0) if self.is_never_negative else values

    def on_scale(self, output: Array) -> Array:
        if self.scale == "votes":
            return one_hot(output.argmax(axis=1), output.shape[1])
        if self.scale == "log1p":
            return np.log1p(np.maximum(output, 0))
        output = output if self.floor_ is None else np.maximum(output, self.floor_)
        return np.log(output) if self.scale == "log" else output
