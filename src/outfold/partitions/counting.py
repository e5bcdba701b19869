"""The target's mean for each level, from far more rows than any sample holds.

Rare levels gain most from a large table, and their sums add up across partitions.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.target_encoding import Cross, LevelSums, keys_of, signals
from outfold.partitions.preparation import Preparation
from outfold.partitions.sampling import KEY

_N_PARTS = 3  # a row is encoded from the other parts

type Counts = dict[Cross, LevelSums]


def parts_of(frame: pd.DataFrame) -> Array:
    """From late digits of the key, so that a group or a record lies in one part."""
    return np.asarray((frame[KEY].to_numpy() * 2**30).astype(int) % _N_PARTS)


def n_counted(counts: Counts) -> int:
    return int(max((each.sums[0].sum() for each in counts.values()), default=0))


@dataclass(frozen=True)
class Counting:
    preparation: Preparation
    crosses: list[Cross]  # the most useful first
    most_bytes: float

    def of(self, frame: pd.DataFrame) -> Counts:
        with warnings.catch_warnings(action="ignore"):
            prepared = self.preparation.of(frame) if self.crosses else None
        if prepared is None:
            return {}
        (data, rows), like = prepared, self.preparation.held_out.target
        target, parts = data.target.take(rows), parts_of(frame)[rows]
        # On one scale for all partitions, which may each hold one class.
        weights = (
            target.unit_weights if like.weights is None else target.weights / like.weights.mean()
        )
        weighted = signals(target, like) * weights
        counts = {}
        for cross in self.crosses:
            levels, keys = pd.factorize(keys_of(data.features, cross)[rows])
            counts[cross] = LevelSums.of(keys, levels, parts, _N_PARTS, weights, weighted)
        return counts

    def merged(self, parts: list[Counts]) -> Counts:
        """Each cross keeps its commonest levels, and leaves half the memory to any after it."""
        parts, counts, room = [each for each in parts if each], {}, self.most_bytes
        for cross in self.crosses if parts else ():
            most = room if cross == self.crosses[-1] else room / 2
            counts[cross] = LevelSums.merged([each[cross] for each in parts], most)
            room -= counts[cross].sums.nbytes
        return counts
