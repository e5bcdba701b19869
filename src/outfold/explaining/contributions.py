"""What `explain` returns."""

from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from outfold import sparse
from outfold.arrays import Array
from outfold.ensemble.predictor import Decision
from outfold.extras import import_extra
from outfold.figures import inert, number, plain_number, plain_time
from outfold.target import find_class

if TYPE_CHECKING:
    from outfold.report.page import Chart

_LONGEST_CELL = 40


@dataclass(frozen=True, repr=False)
class Contributions:
    """Each row's prediction as a base value plus a contribution for each column.

    Attributes
    ----------
    values : array
        Rows by columns. With two classes they are for the second; more classes add a last axis.
    base_values : array
        For each row, and for each of more than two classes: the background's mean prediction.
    columns : list of str
        In the order of training. One that the model ignores contributes 0.
    scale : str
        What they add up to: "value" or "log-odds", or where a stack has no probabilities,
        "decision value" or "share of votes".
    classes : array or None
    """

    values: Array
    base_values: Array
    columns: list[str]
    scale: str
    classes: Array | None
    _cells: Any  # a frame of those columns, or a sparse matrix
    _subjects: Array  # by row, the position of the class that is spoken of unless one is named

    @classmethod
    def of(
        cls,
        values: Array,
        base: Array,
        columns: list[str],
        cells: Any,
        scale: str,
        decision: Decision,
        decisions: Array,
    ) -> Self:
        bases, subjects = np.tile(base, (len(values), 1)), decisions.argmax(axis=1)
        if len(base) == 1:
            values, bases, subjects = (
                values[..., 0],
                bases[:, 0],
                np.full(len(values), decision.positive),
            )
        return cls(values, bases, columns, scale, decision.classes, cells, subjects)

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        heading = (
            f"Contributions of {len(self.columns):,} columns to the {self.scale} of "
            f"{len(self):,} rows."
        )
        return "\n".join(
            [heading, "The first row:", *(f"  {inert(each)}" for each in self._reasons(0, 4, None))]
        )

    def frame(self, toward: Any = None) -> pd.DataFrame:
        """For each row, its `base_value` and each `contribution_COLUMN`.

        For classes they are for the `explained_class`, which is the one that `reasons` speaks of.
        """
        bases, values, subjects = zip(
            *(self._of_row(row, toward) for row in range(len(self))), strict=True
        )
        names = ["base_value", *(f"contribution_{name}" for name in self.columns)]
        frame = pd.DataFrame(np.column_stack([bases, values]), self._index, names)
        if self.classes is not None:
            frame.insert(0, "explained_class", subjects)
        return frame

    def reasons(self, top: int = 4, toward: Any = None) -> pd.DataFrame:
        """For each row, its largest contributions in words, as `reason_1`, `reason_2` and so on.

        Parameters
        ----------
        top : int
        toward : class label, optional
            Give only the columns that speak for this class, as for a refusal. By default the
            reasons speak of the positive one of two classes, or of the row's predicted class.
        """
        if not (isinstance(top, Integral) and top > 0):
            raise ValueError(f"top must be 1 or more, not {top!r}.")
        top = min(top, len(self.columns))
        rows = [(self._reasons(row, top, toward) + [""] * top)[:top] for row in range(len(self))]
        return pd.DataFrame(rows, self._index, [f"reason_{at + 1}" for at in range(top)])

    def plot(self, row: int = 0, top: int = 10, toward: Any = None) -> Chart:
        """A waterfall from the base value to the prediction of the row at this position.

        A notebook shows it, and its `save(path)` writes it as HTML.
        """
        from outfold.report.charts import waterfall
        from outfold.report.page import Chart

        if not (isinstance(row, Integral) and -len(self) <= row < len(self)):
            raise ValueError(f"row must be a position from 0 to {len(self) - 1}, not {row!r}.")
        base, values, subject = self._of_row(row, toward)
        order = _largest(values, top)
        steps = [(f"{self.columns[at]} = {self._cell(row, at)}", values[at]) for at in order]
        if n_others := np.count_nonzero(values) - len(order):
            steps.append((f"{n_others:,} more", values.sum() - values[order].sum()))
        return Chart.of(waterfall(base, steps, self.scale, subject))

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for SHAP's plots. It needs the package shap."""
        cells = self._cells.toarray() if sparse.issparse(self._cells) else self._cells
        frame = pd.DataFrame(cells)
        # SHAP colours by numbers, and labels with what it is given to display.
        numbers = [
            column.to_numpy(float, na_value=np.nan)
            if column.dtype.kind in "biuf"
            else pd.factorize(column.astype(str), sort=True)[0]
            for _, column in frame.items()
        ]
        return import_extra("shap").Explanation(
            self.values,
            self.base_values,
            np.column_stack(numbers),
            frame.to_numpy(object),
            feature_names=self.columns,
            output_names=None
            if self.classes is None or self.values.ndim == 2
            else [*map(str, self.classes)],
        )

    @property
    def _index(self) -> Any:
        return getattr(self._cells, "index", None)

    def _of_row(self, row: int, toward: Any) -> tuple[float, Array, str | None]:
        """The base value and the contributions for one class, and that class's name."""
        base, values = self.base_values[row], self.values[row]
        if self.classes is None:
            if toward is not None:
                raise ValueError("`toward` names a class, and this model predicts a value.")
            return base, values, None
        at = self._subjects[row] if toward is None else find_class(toward, self.classes)
        if values.ndim == 2:
            base, values = base[at], values[:, at]
        elif at == 0:
            base, values = (self.scale == "share of votes") - base, 0 - values
        return base, values, str(self.classes[at])

    def _reasons(self, row: int, top: int, toward: Any) -> list[str]:
        _, values, subject = self._of_row(row, toward)
        reasons = []
        for at in _largest(values if toward is None else np.maximum(values, 0), top):
            size, rises = number(abs(values[at]), 3), values[at] > 0
            effect = f"{'raises' if rises else 'lowers'} it by {size}"
            if subject is not None:
                effect = f"for {subject} (+{size})" if rises else f"against {subject} (-{size})"
            reasons.append(f"{self.columns[at]} is {self._cell(row, at)}: {effect}")
        return reasons

    def _cell(self, row: int, column: int) -> str:
        cells = self._cells if sparse.issparse(self._cells) else self._cells.iat
        cell = cells[row, column]
        if pd.api.types.is_scalar(cell) and (pd.isna(cell) or cell == ""):
            return "blank"
        if isinstance(cell, Real) and not isinstance(cell, bool):
            return plain_number(cell)
        text = plain_time(cell) if isinstance(cell, datetime) else str(cell)
        return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"


def _largest(values: Array, count: int) -> list[int]:
    order = np.argsort(-np.abs(values), kind="stable")[:count]
    return list(order[values[order] != 0].tolist())
