"""All that fitting left behind, from which any stack can be made without fitting a member again."""

import enum
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array, sample_rows
from outfold.combiners.trimming import Imitation
from outfold.ensemble.predictor import Members
from outfold.folds import Fold
from outfold.oof import Bag, OutOfFold
from outfold.states import State
from outfold.target import Target

type Board = dict[str, list[Any]]  # a small table, by column

_MOST_CELLS_TO_PROBE = 1_000_000
_PROBED_ROWS = 200, 4000
_MOST_CELLS_IN_SAMPLE = 2_000_000
_SAMPLED_ROWS = 500, 20_000
_FEWEST_ROWS_TO_COMBINE = 20_000


class Origin(enum.Enum):
    SEARCH = enum.auto()
    FOLD_LOOP = enum.auto()  # of the user's own estimators
    OUTSIDE = enum.auto()  # predictions with no models


@dataclass
class CandidateRecord:
    """One candidate's line on the leaderboard. `score` is out of fold."""

    name: str
    score: float = np.nan
    fits: int = 0
    fit_seconds: float = 0.0
    state: State = State.FINISHED
    reason: str = ""
    layer: int = 1
    family: str = ""
    ended: float = 0.0  # seconds into the fit


@dataclass(frozen=True)
class InputRows:
    """Where the out-of-fold table's rows stand among those that the user gave to be scored."""

    positions: Array  # below 0 for the training rows beside a validation table
    count: int
    index: Any = None


@dataclass
class Candidates:
    origin: Origin
    kind: str  # the estimator's class, for the report
    target_name: str
    layers: list[OutOfFold]  # the last has every candidate that can be combined
    contenders: OutOfFold  # those of them that the default blend takes, on the most rows
    records: list[CandidateRecord]
    rows: InputRows
    members: Members | None = None  # with the models of every candidate
    folds: list[Fold] = field(default_factory=list)
    fold_models: dict[str, Bag] = field(default_factory=dict)  # which have not seen `held_out`
    held_out: tuple[Any, Array] | None = None  # some rows of X, and their positions in the table
    sample: Any = None  # of the training rows, as the members take them
    steering: Array | None = None  # a mask of the rows that chose among trials
    will_improve: bool = True  # new rows go through better models than those that were scored
    row_order: Array | None = (
        None  # of a hold-out, which matters to a meta-learner such as a forest
    )
    scope: str = ""  # of the estimate
    n_jobs: int | None = 1  # for explanations
    max_cells: int | None = None  # that a combiner is fitted on
    recipe_header: dict[str, Any] = field(default_factory=dict)
    recipe_members: dict[str, dict[str, Any]] = field(default_factory=dict)
    scored_sample: tuple[Any, Array] | None = None  # of held-out rows, with positions
    n_in_table: int = 0  # rows, if these are a sample of a table in parts
    n_fitted_on: dict[str, int] = field(default_factory=dict)  # by those that were fitted in parts
    imitations: dict[Any, Imitation] = field(default_factory=dict)  # a cache for all its stacks

    @property
    def table(self) -> OutOfFold:
        return self.layers[-1]

    @property
    def target(self) -> Target:
        return self.contenders.target

    @cached_property
    def single_rows(self) -> list[object]:
        """To time stacks on."""
        if self.held_out is None or self.members is None:
            return []
        return self.members.single_rows(self.held_out[0])

    def sample_scored(
        self, encoded: Any, take: Callable[[Any, Array], Any], n_columns: int
    ) -> None:
        """Of a value, whose intervals learn from the columns of those rows."""
        if self.target.is_regression:
            rows = rows_to_sample(np.sort(self.contenders.usable_rows()), n_columns)
            self.scored_sample = take(encoded, rows), rows

    def rows_to_combine(self, table: OutOfFold) -> Array:
        order = self.row_order
        rows = table.usable_rows() if order is None else order[table.target.present[order]]
        return self.sampled(rows, table)

    def sampled(self, rows: Array, table: OutOfFold, n_fits: int = 1) -> Array:
        """Few enough for this many fits of a combiner."""
        if self.max_cells is None:
            return rows
        width = len(table.predictions) * max(table.target.width - 1, 1)
        most = max(self.max_cells // n_fits // width, _FEWEST_ROWS_TO_COMBINE)
        return rows[sample_rows(len(rows), most)]

    def by_input_row(self) -> dict[str, Any]:
        """Each candidate's predictions as scikit-learn shapes them, with the frame's index."""
        return {
            name: self.as_given(values, table.methods[name])
            for table in self.layers
            for name, values in table.predictions.items()
        }

    def in_input_order(self, predictions: Array) -> Array:
        rows = self.rows
        values, is_scored = np.full((rows.count, predictions.shape[1]), np.nan), rows.positions >= 0
        values[rows.positions[is_scored]] = predictions[is_scored]
        return values

    def as_given(self, predictions: Array, method: str) -> Any:
        rows, width, values = self.rows, predictions.shape[1], self.in_input_order(predictions)
        if width == 1 or (width == 2 and method == "decision_function"):
            return values[:, -1] if rows.index is None else pd.Series(values[:, -1], rows.index)
        if rows.index is None:
            return values
        return pd.DataFrame(values, rows.index, self.target.classes)


def rows_to_probe(fold: Fold, target: Target, n_columns: int) -> Array:
    """A shuffled sample of a fold's held-out rows."""
    rows = np.random.default_rng(0).permutation(fold.held_out[target.present[fold.held_out]])
    return rows[: np.clip(_MOST_CELLS_TO_PROBE // n_columns, *_PROBED_ROWS)]


def rows_to_sample(rows: Array, n_columns: int) -> Array:
    """Enough of these to describe each column by."""
    return rows[sample_rows(len(rows), np.clip(_MOST_CELLS_IN_SAMPLE // n_columns, *_SAMPLED_ROWS))]


def index_of(X: Any) -> Any:
    return X.index if isinstance(X, pd.DataFrame | pd.Series) else None


def name_of(y: Any) -> str:
    return "" if (name := getattr(y, "name", None)) is None else str(name)
