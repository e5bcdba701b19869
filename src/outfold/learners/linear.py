"""The linear family: one set of settings for several ways of fitting a linear model."""

from dataclasses import dataclass
from typing import ClassVar

from outfold.learners import penalty_path, ridge
from outfold.learners.builtin import BuiltIn, Job
from outfold.learners.contract import Dataset, Model
from outfold.learners.discriminant import fit_discriminant
from outfold.learners.link import Link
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

    def train(self, job: Job) -> Model:
        if self.method == "path":
            return penalty_path.fit(job, self.n_ramps, self.most_numbers, self.l1_share)
        is_stepwise = self.method == "stepwise"
        inputs, dense = ridge.choose_inputs(job, self.most_numbers, self.logs, is_stepwise)
        if self.method == "discriminant":
            return fit_discriminant(job, inputs, dense)
        return ridge.fit(job, inputs, dense)
