"""After a search on a sample: its members are fitted again on as many rows as there is time for."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.combiners.combiner import Combiner
from outfold.learners.contract import Dataset
from outfold.oof import Bag
from outfold.partitions.choosing import members_of
from outfold.partitions.counting import Counting, n_counted
from outfold.partitions.member import Member
from outfold.partitions.preparation import Preparation
from outfold.partitions.sampling import Dealing, Keys
from outfold.partitions.source import Workers, merged_in_steps
from outfold.partitions.survey import Survey
from outfold.partitions.training import Training
from outfold.search.candidate import Candidate, out_of_fold
from outfold.search.result import SearchResult
from outfold.states import State

_COPIES_OF_A_SAMPLE = 3  # its pieces, their join, and its table
_SPARE_WAVES = 1  # beyond those planned, as fits often end early
_MOST_SAMPLES = 64  # as each one's trees or model must predict
_MOST_SAMPLES_TO_START_FROM = 8  # as their trees must predict every later sample
_SHARE_OF_TIME_TO_COUNT, _SHARE_OF_MEMORY_TO_COUNT, _MOST_BYTES_TO_COUNT = 0.2, 0.1, 200e6
_SHARE_TO_SEARCH, _FEWEST_PASSES = 0.22, 2.2
_OVERHEAD_OF_COUNTING = 2  # as the partitions' sums must also be sent and merged
_SUFFIX = "_in_parts"


@dataclass(frozen=True)
class Rest:
    """The table that the sample came from. Rows whose key is below `held_share` are held out."""

    rows: Any
    survey: Survey
    keys: Keys
    workers: Workers
    roles: Roles
    held_share: float
    time_at: int | None
    barred_groups: Array | None
    seconds_to_read: float
    rows_to_time: pd.DataFrame

    def enlarged(
        self, found: SearchResult, data: Dataset, schema: Schema, combiner: Combiner, seconds: float
    ) -> tuple[SearchResult, dict[str, int]]:
        """With a further candidate for each main member, and the rows that each learnt from."""
        deadline, held = time.time() + seconds, found.one_fold.held_out
        n_rows, slots = self.survey.n_rows, self.workers.n_slots
        held_per_row = _COPIES_OF_A_SAMPLE * self.survey.n_bytes / n_rows
        room, rest = self.workers.bytes_per_slot, 1 - self.held_share
        members, size, to_fit = members_of(found, data, combiner, room, held_per_row, rest * n_rows)
        if not members or (left := seconds - 1.3 * self.seconds_to_read) <= 0:
            return found, {}
        features = replace(data.features, raw=None).take(held)
        held_out = replace(data, features=features, target=data.target.take(held))
        preparation = Preparation(schema, self.roles, held_out, self.time_at, self.barred_groups)
        counting = self._counting(preparation, members)
        counted, seconds_to_count = self._share_to_count(counting, left)

        n_samples = min(math.ceil(rest * n_rows / size), _MOST_SAMPLES)
        n_waves, left = math.ceil(n_samples / slots), left - seconds_to_count
        if math.isfinite(left):
            n_waves = min(n_waves, max(round(left / sum(each.share for each in members)), 1))
            n_samples = min(n_samples, slots * (n_waves + _SPARE_WAVES))
        training = Training(preparation, members, combiner, left / n_waves, deadline, to_fit)
        low, sampled = self.held_share, n_samples * size / n_rows
        counted = max(counted, sampled) if counting.crosses else 0
        dealing = Dealing(self.keys, low, low + sampled, low + counted, counting.of)
        samples, counts = dealing.lazily(self.rows, n_samples, self.workers)
        lazy = _in_waves(training, counting, samples, counts, slots)
        return _with_members(found, *self.workers.compute(lazy))

    def seconds_for_search(self, seconds: float) -> float:
        """All of them, if too few would be left to read the table again and learn from it."""
        share = _SHARE_TO_SEARCH if seconds > _FEWEST_PASSES * self.seconds_to_read else 1
        return share * seconds

    def _counting(self, preparation: Preparation, members: list[Member]) -> Counting:
        crosses = [each for one in members if one.stages for each in one.stages.inputs.crosses]
        room = min(_SHARE_OF_MEMORY_TO_COUNT * self.workers.bytes_per_slot, _MOST_BYTES_TO_COUNT)
        return Counting(preparation, list(dict.fromkeys(crosses)), room)

    def _share_to_count(self, counting: Counting, seconds: float) -> tuple[float, float]:
        """Of the table, as a trial shows there is time for, and the seconds that it will take."""
        started = time.perf_counter()
        counting.merged([counting.of(self.rows_to_time)])
        per_row = (time.perf_counter() - started) / len(self.rows_to_time)
        for_all = _OVERHEAD_OF_COUNTING * per_row * self.survey.n_rows / self.workers.n_slots
        share = min(_SHARE_OF_TIME_TO_COUNT * seconds / for_all, 1)
        return share, share * for_all


def _in_waves(
    training: Training, counting: Counting, samples: list[Any], counts: list[Any], n_slots: int
) -> Any:
    """Lazily, the fitted members and the rows counted.

    A wave has a sample for each slot, or all that remain.
    """
    import dask

    merge = dask.delayed(counting, traverse=False).merged
    merged = merged_in_steps(merge, counts)
    job = dask.delayed(training, traverse=False).with_counts(merged)
    starts = range(0, min(len(samples), _MOST_SAMPLES_TO_START_FROM + 1), n_slots)
    for start, end in pairwise([*starts, len(samples)]):
        job = job.after([job.on(samples[number], merged, number) for number in range(start, end)])
    return job.members, dask.delayed(n_counted)(merged)


def _with_members(
    found: SearchResult, members: list[Member], n_counted: int
) -> tuple[SearchResult, dict[str, int]]:
    families = {each.name: each.family for each in found.candidates}
    candidates, bags, fits, n_rows = (
        list(found.candidates),
        dict(found.bags),
        dict(found.fits_on_it),
        {},
    )
    target, added, ended = found.everyone.target, {}, max(each.ended for each in candidates)
    for member in members:
        trained, failures = member.fits, member.failures
        name, seconds = member.name + _SUFFIX, sum(each.seconds for each in trained)
        while name in families:  # as in the recipe of such a fit
            name += "_again"
        own = Candidate(
            name,
            families[member.name],
            member.learner,
            deque([0]),
            seconds=seconds,
            n_fits=len(trained),
        )
        own.state, own.ended = State.FINISHED, ended + seconds
        own.reason = f"it failed on {len(failures)} samples: {failures[0]}" if failures else ""
        candidates.append(own)
        if not trained:
            own.give_up(
                State.FAILED if failures else State.STOPPED, own.reason or "the time ran out"
            )
            continue
        fits[name] = member.whole()
        bags[name] = Bag([fits[name].model])
        has_counts = member.stages is not None and bool(member.stages.inputs.encodings)
        n_rows[name] = max(sum(each.n_rows for each in trained), n_counted * has_counts)
        added[name] = np.full((len(target), target.width), np.nan)
        added[name][found.one_fold.held_out] = fits[name].held_out
    everyone, contenders = (
        out_of_fold(candidates, each.predictions | added, target, each.times)
        for each in (found.everyone, found.contenders)
    )
    return replace(
        found,
        candidates=candidates,
        everyone=everyone,
        contenders=contenders,
        bags=bags,
        fits_on_it=fits,
    ), n_rows
