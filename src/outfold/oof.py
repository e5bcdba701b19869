"""Bags of fold models, and the table of their out-of-fold predictions."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from outfold.arrays import Array
from outfold.folds import Fold, in_time_order
from outfold.learners.contract import Deferred, FoldFit, Model, loaded
from outfold.target import Target


@dataclass
class Bag:
    """The models that predict new rows for one candidate, averaged equally or by `shares`."""

    models: list[Model]
    shares: Array | None = None

    @property
    def all_shares(self) -> Array:
        return np.ones(len(self.models)) if self.shares is None else self.shares

    @property
    def is_loaded(self) -> bool:
        return all(each.is_loaded for each in self.models if isinstance(each, Deferred))

    def loaded(self) -> Bag:
        return Bag(list(map(loaded, self.models)), self.shares)

    def first(self, count: int | None) -> Bag:
        return Bag(self.models[:count], None if self.shares is None else self.shares[:count])

    def predict(self, features: Any) -> Array:
        if len(self.models) == 1:
            return np.asarray(self.models[0].predict(features), dtype=float)
        shares = self.all_shares.tolist()
        outputs = (
            share * np.asarray(model.predict(features), dtype=float)
            for share, model in zip(shares, self.models, strict=True)
        )
        return np.asarray(sum(outputs, next(outputs)) / sum(shares))


def gather(fits: Iterable[tuple[Fold, FoldFit]], target: Target, dtype: type = float) -> Array:
    """Each row's mean prediction from the models that held it out; NaN if none did."""
    total: Array = np.full((len(target), target.width), np.nan, dtype)
    times = np.zeros(len(target), int)
    for fold, fit in fits:
        total[fold.held_out[times[fold.held_out] == 0]] = 0
        total[fold.held_out] += fit.held_out
        times[fold.held_out] += 1
    total[times > 1] /= times[times > 1, None]
    return total


@dataclass(frozen=True)
class OutOfFold:
    """Predictions by candidate name, in input order, and the method that made each."""

    predictions: dict[str, Array]
    methods: dict[str, str]
    target: Target
    times: Array | None = None  # each row's rank in time, if the folds move forward
    families: dict[str, str] = field(default_factory=dict)
    unbounded: frozenset[str] = frozenset()  # those that go on linearly beyond the training rows

    @property
    def ordered(self) -> bool:
        return self.times is not None

    def usable_rows(self) -> Array:
        """The rows that count, and that every candidate has predicted, oldest first."""
        usable = self.target.present
        for values in self.predictions.values():
            usable = usable & ~np.isnan(values[:, 0])
        return in_time_order(np.flatnonzero(usable), self.times)

    def take(self, rows: Array) -> Self:
        predictions = {name: values.take(rows, axis=0) for name, values in self.predictions.items()}
        times = None if self.times is None else self.times[rows]
        return replace(self, predictions=predictions, target=self.target.take(rows), times=times)

    def usable(self) -> Self:
        rows = self.usable_rows()
        return self if len(rows) == len(self.target) else self.take(rows)

    def only(self, names: Iterable[str]) -> Self:
        predictions = {name: self.predictions[name] for name in names}
        methods = {name: self.methods[name] for name in predictions}
        return replace(self, predictions=predictions, methods=methods)
