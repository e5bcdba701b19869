"""The linear family: one set of settings for several ways of fitting a linear model."""

from dataclasses import dataclass, replace
from typing import ClassVar

from outfold.files.plain import StoredType
from outfold.learners import penalty_path, ridge
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.contract import Dataset, Model
from outfold.learners.costs import FEWEST_ROWS, USUALLY_CLEAR, Experience, Shape, Sized
from outfold.learners.discriminant import MOST_LEVELS, fit_discriminant
from outfold.learners.family import Family
from outfold.learners.link import Link
from outfold.learners.penalty_path import LinearModel
from outfold.learners.ridge import RidgeModel
from outfold.target import Target

METHODS = ("ridge", "stepwise", "discriminant", "path")


@dataclass(frozen=True, kw_only=True)
class Linear(BuiltIn):
    """`method` is one of:

    - "ridge": least squares or logistic regression on the numbers as they are and on every level.
    - "stepwise": the same, on only the columns that clearly matter.
    - "discriminant": a linear discriminant of the same inputs, for classes.
    - "path": outliers are drawn in, and the penalty is chosen on held-out rows. Only this one
      has `n_ramps` and `l1_share`.

    With `logs`, the first three take the logarithm of numbers that are never negative.
    """

    method: str = "path"
    logs: bool = False
    n_ramps: int = 0
    most_numbers: int = 2000
    l1_share: float = 0.0
    most_refits: ClassVar[int] = 1
    can_be_monotone: ClassVar[bool] = True
    carries_trends: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"A linear model's method is one of {METHODS}, not {self.method!r}.")

    def minimises(self, data: Dataset) -> bool:
        return True

    def link_for(self, target: Target, data: Dataset) -> Link:
        return Link.of(target, self.target_power, data.objective, True, self.method != "path")

    def sized_for(self, shape: Shape, seconds: float, experience: Experience) -> Sized:
        rows = shape.rows
        while rows > FEWEST_ROWS and self.seconds_for(shape, rows) > seconds:
            rows = max(int(rows * 0.85), FEWEST_ROWS)
        sized = replace(self, most_rows=shape.row_limit(rows))
        return Sized(sized, self.seconds_for(shape, rows), shape.share_used(rows, 50_000) ** 0.2)

    def seconds_for(self, shape: Shape, rows: int) -> float:
        if self.method == "path":
            inputs = shape.dense_inputs(self.most_numbers, n_ramps=self.n_ramps)
            per_row = (inputs + 8 * shape.sparse_per_row) * (1 + 0.2 * shape.width) * 4e-8
            return 0.008 + rows * (per_row + shape.width * 2e-6) * (3 if self.l1_share else 1)
        dense = min(shape.numbers, self.most_numbers) + shape.waves
        seconds = 0.002 + rows * dense * (3e-8 if self.logs else 1.5e-8)
        if self.method == "discriminant":
            dense += min(sum(shape.levels), MOST_LEVELS)
            return seconds + rows * dense * (1e-8 + dense * 3e-11) + dense**3 * 5e-10
        filled = len(shape.levels) + shape.words_per_row
        filled += (shape.sparse_per_row - shape.words_per_row) / 2  # long rows are quicker
        if self.method == "stepwise":
            seconds += rows * dense * 3e-8
            dense, filled = min(dense, USUALLY_CLEAR), min(filled, USUALLY_CLEAR)
        solved = min(dense, rows)
        seconds += (
            rows * dense * solved * (3e-11 if shape.width == 1 else 1.5e-10) + solved**3 * 6e-10
        )
        per_output = (
            3e-7 + filled * 2e-7 + solved * (1e-8 if shape.width <= 2 and not filled else 4e-8)
        )
        return seconds + rows * (per_output * shape.outputs**0.7 + (shape.width - 1) * 8e-7)

    def train(self, job: Job) -> Model:
        if self.method == "path":
            return penalty_path.fit(job, self.n_ramps, self.most_numbers, self.l1_share)
        is_stepwise = self.method == "stepwise"
        inputs, dense = ridge.choose_inputs(job, self.most_numbers, self.logs, is_stepwise)
        if self.method == "discriminant":
            return fit_discriminant(job, inputs, dense)
        return ridge.fit(job, inputs, dense)


_STORED = (
    StoredType("RidgeModel", RidgeModel, "inputs of_dense of_levels of_sparse intercept link"),
    StoredType("LinearModel", LinearModel, "inputs coefficients intercept link"),
)
_RAMPS = {"n_ramps": [0, 4, 8, 16], "target_power": [1.0, 0.5, 0.0]}
FAMILIES = (
    Family(
        "linear",
        Linear(),
        _RAMPS,
        description="A weighted sum of the columns",
        promise=0.02,
        keeps_of_rows="",
        stored_types=_STORED,
        shortest_budget=0,
        is_quick=True,
    ),
    Family(
        "glm",
        Linear(l1_share=0.5),
        _RAMPS | {"l1_share": (0.05, 1.0)},
        description="A weighted sum of the columns, which may leave some out (elastic net)",
        promise=0.05,
        keeps_of_rows="",
        stored_types=_STORED,
    ),
)
