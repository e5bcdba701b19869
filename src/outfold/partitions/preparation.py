"""From a frame on a worker to what a learner gets, encoded as the search's sample was."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.learners.contract import Dataset
from outfold.partitions.source import GROUP, TARGET, WEIGHT
from outfold.target import target_like


@dataclass(frozen=True)
class Preparation:
    """`held_out` has that sample for its rows, and the search's objective and constraints."""

    schema: Schema
    roles: Roles
    held_out: Dataset
    time_at: int | None  # in time order, the position of the number that tells the time
    barred_groups: Array | None  # in time order, those that are held out

    def of(self, frame: pd.DataFrame) -> tuple[Dataset, Array] | None:
        """With the rows that may be learnt from, oldest first. None if there is no such row."""
        read = self.roles.given_or_read
        weights = read(frame.get(WEIGHT), "sample_weight", "weight_column", frame)
        groups = read(frame.get(GROUP), "groups", "group_column", frame)
        if not len(frame) or (weights is not None and (weights == 0).all()):
            return None
        like, table = self.held_out.target, self.schema.encode(frame, by_name=True)
        target = target_like(frame[TARGET], len(frame), weights, like.classes, groups)
        is_never_negative = like.is_never_negative and target.values.min() >= 0
        target = replace(target, is_never_negative=is_never_negative)
        rows = np.flatnonzero(target.present)
        if self.time_at is not None:
            times = table.numbers[:, self.time_at]
            rows = rows[times[rows] < self.held_out.features.numbers[:, self.time_at].min()]
            if groups is not None:
                rows = rows[~groups.isin(self.barred_groups).to_numpy()[rows]]
            rows = rows[np.argsort(times[rows], kind="stable")]
        return (replace(self.held_out, features=table, target=target), rows) if len(rows) else None
