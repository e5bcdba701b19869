"""What is known of each row besides its features: label, weight and group."""

from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array, one_hot
from outfold.deferred import column_or_1d

_LARGEST_VALUE = 1e120


@dataclass(frozen=True)
class Target:
    """`values` are positions in `classes`, or the numbers themselves when `classes` is None."""

    values: Array
    classes: Array | None = None
    weights: Array | None = None
    groups: Array | None = None
    is_never_negative: bool = False  # in the whole column, of which these rows may be a part

    def __len__(self) -> int:
        return len(self.values)

    @property
    def is_regression(self) -> bool:
        return self.classes is None

    @property
    def width(self) -> int:
        """Columns in a prediction: one per class, or one."""
        return 1 if self.classes is None else len(self.classes)

    @property
    def labels(self) -> Array:
        """The values as the user gave them."""
        return self.values if self.classes is None else self.classes[self.values]

    @property
    def unit_weights(self) -> Array:
        """Weights with mean one, so that a penalty means the same at any scale of weights."""
        return np.ones(len(self)) if self.weights is None else self.weights / self.weights.mean()

    @property
    def present(self) -> Array:
        """A mask of the rows that count: a row of weight 0 is absent."""
        return np.ones(len(self), dtype=bool) if self.weights is None else self.weights > 0

    def take(self, rows: Array) -> Self:
        return type(self)(
            self.values[rows],
            self.classes,
            None if self.weights is None else self.weights[rows],
            None if self.groups is None else self.groups[rows],
            self.is_never_negative,
        )

    def matrix(self) -> Array:
        """The perfect prediction."""
        return self.values[:, None] if self.is_regression else one_hot(self.values, self.width)

    def commonest(self, count: int) -> Array:
        """The positions of classes, the commonest first."""
        return np.argsort(-self.baseline(), kind="stable")[:count]

    def baseline(self) -> Array:
        """The best constant prediction. No class gets probability 0."""
        if self.is_regression:
            return np.array([np.average(self.values, weights=self.weights)])
        counts = np.bincount(self.values, self.unit_weights, self.width)
        counts = np.where(counts > 0, counts, 0.1)
        return counts / counts.sum()

    def quantiles(self, levels: Any) -> Array:
        return np.quantile(self.values, levels, weights=self.weights, method="inverted_cdf")

    def spread(self) -> float:
        """The standard deviation of a numeric target, or 1 if it is constant."""
        deviations = self.values - self.baseline()[0]
        return float(np.sqrt(np.average(deviations**2, weights=self.weights))) or 1.0


def read_target(
    y: Any, n_rows: int, *, classify: bool, sample_weight: Any = None, groups: Any = None
) -> Target:
    """Check and code a target, before anything is fitted."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if n_rows < 2:
        raise ValueError(f"Holding rows out needs at least 2 of them, but n_samples={n_rows}.")
    labels = _per_row(y, "y", n_rows)
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must be real.")
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"y contains infinity, first at row {np.isinf(labels).argmax()}.")
    weights = None if sample_weight is None else _read_weights(sample_weight, n_rows)
    if groups is not None:
        groups = pd.factorize(_per_row(groups, "groups", n_rows), sort=True)[0]
    if not classify:
        target = Target(_as_numbers(labels), None, weights, groups)
        _check_scale(target.values)
        return replace(target, is_never_negative=bool(target.values[target.present].min() >= 0))
    classes, codes = _code_classes(labels)
    target = Target(codes, classes, weights, groups)
    if np.ptp(codes[target.present]) == 0:
        only = classes.tolist()[codes[target.present][0]]
        scope = "" if len(classes) == 1 else " among the rows of positive weight"
        raise ValueError(f"y has only one class{scope}, {only!r}. A classifier needs two or more.")
    return target


def target_like(
    y: Any, n_rows: int, sample_weight: Any, classes: Array | None, groups: Any = None
) -> Target:
    """The target of rows to score, coded as the training target was."""
    labels = _per_row(y, "y", n_rows)
    weights = None if sample_weight is None else _read_weights(sample_weight, n_rows)
    groups = None if groups is None else pd.factorize(groups)[0]
    if classes is None:
        return Target(_as_numbers(labels), None, weights, groups)
    codes = pd.Index(classes).get_indexer(labels)
    if (codes < 0).any():
        unknown = labels[codes < 0].tolist()[0]
        raise ValueError(f"The rows to score have the class {unknown!r}, which training did not.")
    return Target(codes, classes, weights, groups)


def find_class(label: Any, classes: Array) -> int:
    """Its position. A label may also be given as its text, as a command or a recipe has it."""
    for known in (classes.tolist(), list(map(str, classes))):
        if label in known:
            return int(known.index(label))
    raise ValueError(f"There is no class {label!r}. The classes are {classes.tolist()[:20]}.")


def _per_row(values: Any, name: str, n_rows: int) -> Array:
    column = np.asarray(values)
    if column.dtype.kind in "US" and isinstance(values, list | tuple):
        # NumPy would turn a NaN among words into the word "nan".
        column = np.asarray(values, dtype=object)
    if column.ndim != 1:
        column = column_or_1d(column, warn=True, input_name=name)
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} values, but X has {n_rows} rows.")
    missing = pd.isna(column)
    if missing.any():
        raise ValueError(
            f"{name} contains NaN or missing values: {missing.sum()} of them, first at row "
            f"{missing.argmax()}. Drop those rows or fill them in."
        )
    return pd.Series(column).infer_objects().to_numpy() if column.dtype == object else column


def _read_weights(sample_weight: Any, n_rows: int) -> Array:
    if np.asarray(sample_weight).ndim != 1:
        raise ValueError("sample_weight must be a flat list with one number per row.")
    weights = _per_row(sample_weight, "sample_weight", n_rows).astype(float)
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is no row to learn from.")
    return weights


def _as_numbers(labels: Array) -> Array:
    are_numbers = labels.dtype == object and all(
        isinstance(each, Real | Decimal) for each in labels
    )
    if labels.dtype.kind not in "biuf" and not are_numbers:
        raise ValueError(
            f"A regressor needs a numeric y, but it holds values such as {labels.tolist()[0]!r}. "
            "Convert them to numbers, or use a classifier."
        )
    return labels.astype(float)


def _check_scale(values: Array) -> None:
    """Beyond these sizes, squared errors overflow or vanish."""
    if (size := np.abs(values).max()) and not 1 / _LARGEST_VALUE <= size <= _LARGEST_VALUE:
        raise ValueError(
            f"The largest value in y is {size:.3g}, and it must lie between "
            f"{1 / _LARGEST_VALUE:g} and {_LARGEST_VALUE:g}. Give y in other units."
        )


def _code_classes(labels: Array) -> tuple[Array, Array]:
    if labels.dtype.kind == "f" and (labels != np.round(labels)).any():
        raise ValueError(
            "Unknown label type: y is continuous, but a classifier needs classes. Use a regressor, "
            "or pass the labels as strings."
        )
    codes, classes = pd.factorize(labels)
    try:
        order = np.argsort(classes)
    except TypeError:
        raise ValueError("y mixes strings and numbers. Give every label the same type.") from None
    return np.asarray(classes[order], dtype=labels.dtype), np.argsort(order)[codes]
