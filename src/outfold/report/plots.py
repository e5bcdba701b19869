"""The geometry of a small plot. The template draws it, and so escapes its text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.figures import plain_number

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 346, 10, 196  # in a box of 360 by 240


def _tick(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if size <= abs(value) < 1e12:
            return f"{value / min(size, 1e3 if suffix == 'k' else size):.5g}{suffix}"
    return plain_number(value, 6)


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    start: float
    end: float
    is_time: bool = False  # its values are days since 1970

    def at(self, values: Any) -> Array:
        shares = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return np.round(self.start + np.clip(shares, 0, 1) * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if self.is_time:
            return self._dates()
        rough = (self.high - self.low) / 7
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(each * power for each in (1, 2, 5, 10) if each * power >= rough)
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(float(self.at(count * step)), _tick(count * step)) for count in counts]

    def _dates(self) -> list[tuple[float, str]]:
        """The starts of years, months or days, whichever gives a few."""
        span = self.high - self.low
        unit = "Y" if span > 1000 else "M" if span > 80 else "D"
        first, last = (
            np.array([self.low, self.high]).astype(int).astype("M8[D]").astype(f"M8[{unit}]")
        )
        dates = np.arange(first.astype(int), last.astype(int) + 1).astype(f"M8[{unit}]")
        dates = dates[dates.astype("M8[D]").astype(float) >= self.low]
        dates = dates[:: max(math.ceil(len(dates) / 4), 1)]
        return [(float(self.at(each.astype("M8[D]").astype(float))), str(each)) for each in dates]


def _axis(label: str, values: Any, start: float, end: float, is_time: bool = False) -> Axis:
    finite = np.asarray(values, dtype=float)[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    margin = max(0.04 * (high - low), 1e-4 * abs(high) * (not is_time)) or 0.5
    return Axis(label, low - margin, high + margin, start, end, is_time)


@dataclass
class Plot:
    """Series are told apart by dash and marker as well as by colour."""

    x: Axis
    y: Axis
    marks: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def spanning(cls, x_label: str, xs: Any, y_label: str, ys: Any, is_time: bool = False) -> Plot:
        return cls(_axis(x_label, xs, _LEFT, _RIGHT, is_time), _axis(y_label, ys, _BOTTOM, _TOP))

    def add(self, kind: str, xs: Any, ys: Any, *, style: str = "s0", label: str = "") -> Plot:
        """`kind` is "line", "dots", "path" (both), or "area"."""
        points = np.column_stack([self.x.at(xs), self.y.at(ys)])
        points = points[np.isfinite(points).all(axis=1)].tolist()
        self.marks.append({"kind": kind, "points": points, "style": style, "label": label})
        return self

    def diagonal(self, label: str) -> Plot:
        ends: Sequence[float] = max(self.x.low, self.y.low), min(self.x.high, self.y.high)
        return self.add("line", ends, ends, style="guide", label=label)
