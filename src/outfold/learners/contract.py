"""The one contract that built-in learners and users' estimators meet."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

from outfold.arrays import Array
from outfold.columns.screening import Ranking, rank_columns
from outfold.columns.table import Calendar
from outfold.folds import Fold
from outfold.metrics.contract import Objective
from outfold.target import Target


@dataclass(frozen=True)
class Dataset:
    """`features` is the user's own X for a hand-built stack, and a `Table` in a search.

    `monotone` has 1, -1 or 0 for each of the table's numbers: predictions must never fall as it
    rises, never rise, or may do either.
    """

    features: Any
    target: Target
    objective: Objective = field(default_factory=Objective)
    monotone: Array | None = None
    calendar: Calendar = field(default_factory=Calendar)
    may_keep_rows: bool = False  # in the models of families that can do without

    def ranking(self, rows: Array) -> Ranking:
        """Of a table's columns, on these rows. All candidates on one fold share it."""
        if (key := hash(rows.tobytes())) not in self._rankings:
            self._rankings[key] = rank_columns(self.features, self.target, rows)
        return self._rankings[key]

    @cached_property
    def _rankings(self) -> dict[int, Ranking]:
        return {}


@dataclass(frozen=True)
class Allowance:
    """What one fit may use. `threads=None` leaves an estimator's own setting alone."""

    seconds: float = math.inf
    threads: int | None = 1
    cancelled: threading.Event = field(default_factory=threading.Event)
    started: float = field(default_factory=time.perf_counter)

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def spent(self) -> float:
        """The share of the time that is gone. It stays 0 without a limit."""
        if self.cancelled.is_set():
            return math.inf
        return self.elapsed() / self.seconds

    def is_over(self) -> bool:
        return self.spent() >= 1


class Model(Protocol):
    def predict(self, features: Any) -> Array:
        """One row per input row; one column per class, or one column of values."""


class Deferred:
    """A model that stays in a store or on a cluster until it is needed."""

    def __init__(self, fetch: Callable[[], Model]) -> None:
        self._fetch: Callable[[], Model] | None = fetch

    @property
    def is_loaded(self) -> bool:
        return self._fetch is None

    def get(self) -> Model:
        if (fetch := self._fetch) is not None:
            self._model, self._fetch = fetch(), None
        return self._model

    def predict(self, features: Any) -> Array:
        return self.get().predict(features)


def loaded(model: Model) -> Model:
    return model.get() if isinstance(model, Deferred) else model


@dataclass
class FoldFit:
    """`learnt` holds numbers that a refit or a later candidate can use, such as boosting rounds."""

    model: Model
    held_out: Array
    learnt: dict[str, float] = field(default_factory=dict)


class Learner(Protocol):
    # A foreign learner runs other people's code: it may hang, crash, or not be thread-safe.
    foreign: ClassVar[bool]

    def fit(self, data: Dataset, fold: Fold, allowance: Allowance) -> FoldFit:
        """Fit on `fold.train` and predict `fold.held_out`, which is empty for a refit."""
