"""A member that is fitted in parts, with what its samples have given so far."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import FoldFit
from outfold.learners.costs import Experience
from outfold.learners.mean import MeanModel
from outfold.partitions.stages import Stages


@dataclass(frozen=True)
class SampleFit:
    model: Any
    held_out: Array  # its predictions of the held-out rows, or a stage's raw scores
    n_rows: int
    seconds: float
    seconds_per_row: float  # to predict


@dataclass(frozen=True)
class Member:
    """With `stages`, each wave of samples boosts on from the last. Otherwise all are averaged."""

    name: str
    learner: BuiltIn
    experience: Experience
    share: float  # of a sample's time
    stages: Stages | None
    waves: tuple[list[SampleFit], ...] = ()
    failures: tuple[str, ...] = ()

    @property
    def fits(self) -> list[SampleFit]:
        return [each for wave in self.waves for each in wave]

    def after(self, outcomes: list[SampleFit | str]) -> Member:
        member = replace(
            self, failures=(*self.failures, *(e for e in outcomes if isinstance(e, str)))
        )
        if not (wave := [each for each in outcomes if isinstance(each, SampleFit)]):
            return member
        if self.stages is not None:
            member = replace(member, stages=self.stages.plus_mean_of([each.model for each in wave]))
            wave = [replace(each, model=None) for each in wave]
        return replace(member, waves=(*self.waves, wave))

    def whole(self) -> FoldFit:
        """Its one model, and that model's predictions of the held-out rows."""
        if self.stages is None:
            return FoldFit(MeanModel([each.model for each in self.fits]), _mean(self.fits))
        model = self.stages.model
        return FoldFit(model, model.from_scores(np.sum([*map(_mean, self.waves)], axis=0)))


def _mean(fits: list[SampleFit]) -> Array:
    return np.asarray(np.mean([each.held_out for each in fits], axis=0, dtype=float))
