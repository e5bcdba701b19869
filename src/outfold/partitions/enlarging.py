"""After a search on a sample: its members are fitted again on as many rows as there is time for."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.combiners.combiner import Combiner
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Dataset
from outfold.learners.costs import Shape
from outfold.learners.staged import can_be_staged
from outfold.oof import Bag
from outfold.partitions.sampling import Keys, between
from outfold.partitions.source import Workers
from outfold.partitions.survey import Survey
from outfold.partitions.training import LEAST_SHARE_OF_BLEND, Member, Training, bytes_per_row
from outfold.search.candidate import Candidate, out_of_fold
from outfold.search.result import SearchResult
from outfold.search.sizing import fit_into, learn_from
from outfold.states import State

_COPIES_OF_A_SAMPLE = 3  # its pieces, their join, and its table
_MOST_ROWS_IN_A_SAMPLE, _FEWEST_ROWS_IN_A_SAMPLE = 3_000_000, 2000
_MOST_MEMBERS = 3
_SPARE_WAVES = 1  # beyond those planned, as fits often end early
_MOST_SAMPLES = 64  # as each one's models must all predict
_MOST_MODELS_TO_START_FROM = 4  # as they must predict every later sample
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

    def enlarged(
        self, found: SearchResult, data: Dataset, schema: Schema, combiner: Combiner, seconds: float
    ) -> tuple[SearchResult, dict[str, int]]:
        """With a further candidate for each main member, and the rows that each was fitted on."""
        deadline, held = time.time() + seconds, found.one_fold.held_out
        n_rows = (1 - self.held_share) * self.survey.n_rows
        chosen, weights = _main_members(found, combiner)
        held_per_row = _COPIES_OF_A_SAMPLE * self.survey.n_bytes / self.survey.n_rows
        shape = Shape.of(data, len(found.one_fold.train))
        to_fit = min((bytes_per_row(learner, shape) for _, learner in chosen[:1]), default=0)
        size = self.workers.bytes_per_slot / (held_per_row + to_fit)
        size = min(float(np.clip(size, _FEWEST_ROWS_IN_A_SAMPLE, _MOST_ROWS_IN_A_SAMPLE)), n_rows)
        members, needed = _members_of(chosen, weights, found, data, int(size))
        left = seconds - 1.3 * self.seconds_to_read
        if not members or left <= 0:
            return found, {}
        slots, n_samples = self.workers.n_slots, min(math.ceil(n_rows / size), _MOST_SAMPLES)
        n_waves = math.ceil(n_samples / slots)
        if math.isfinite(left):
            n_waves = min(n_waves, max(round(left / needed), 1))
            n_samples = min(n_samples, slots * (n_waves + _SPARE_WAVES))
        training = Training(
            schema,
            self.roles,
            replace(
                data,
                features=replace(data.features, raw=None).take(held),
                target=data.target.take(held),
            ),
            members,
            combiner,
            left / n_waves,
            deadline,
            max(self.workers.bytes_per_slot - size * held_per_row, size * to_fit),
            self.time_at,
            self.barred_groups,
        )
        high = self.held_share + n_samples * size / self.survey.n_rows
        samples = between(self.rows, self.keys, self.held_share, high, n_samples, self.workers)
        return _with_members(found, self.workers.compute(_in_stages(training, samples, slots)))


def _in_stages(training: Training, samples: list[Any], n_slots: int) -> Any:
    """The members, lazily. A stage has a sample for each slot, and the last has all that remain."""
    import dask

    job = dask.delayed(training, traverse=False, pure=False)
    starts = range(0, min(len(samples), _MOST_MODELS_TO_START_FROM + 1), n_slots)
    for start, end in pairwise([*starts, len(samples)]):
        stage = [dask.delayed(Training.on)(job, samples[n], n) for n in range(start, end)]
        job = dask.delayed(Training.after)(job, stage)
    return job.members


def _main_members(
    found: SearchResult, combiner: Combiner
) -> tuple[list[tuple[Candidate, BuiltIn]], dict[str, float]]:
    """A booster first, as it gains most from rows, and then the heaviest."""
    weights = combiner.learn(found.contenders.usable()).weights_
    usable = [
        (each, replace(each.learner, most_rows=None))
        for each in sorted(found.candidates, key=lambda each: -weights.get(each.name, 0))
        if each.name in weights and isinstance(each.learner, BuiltIn) and each.has_fold_fits
    ]
    least = LEAST_SHARE_OF_BLEND * sum(weights.values())
    heavy = [each for each in usable if weights[each[0].name] >= least] or usable[:1]
    booster = [each for each in usable if isinstance(each[1], Boosting)][:1]
    chosen = booster + [each for each in heavy if each not in booster]
    return chosen[:_MOST_MEMBERS], {name: each + least for name, each in weights.items()}


def _members_of(
    chosen: list[tuple[Candidate, BuiltIn]],
    weights: dict[str, float],
    found: SearchResult,
    data: Dataset,
    n_rows: int,
) -> tuple[list[Member], float]:
    """With the seconds that they want for one sample."""
    small, large, members = Shape.of(data, len(found.one_fold.train)), Shape.of(data, n_rows), []
    for each, learner in chosen:
        experience = learn_from([each], small)
        model: Any = getattr(found.fits_on_it.get(each.name), "model", None)
        if path := experience.boosting_path:  # more rows bear more trees
            experience = replace(
                experience, boosting_path=path * max(n_rows / small.rows, 1) ** 0.5
            )
        members.append(
            Member(
                each.name,
                learner,
                experience,
                fit_into(learner, large, math.inf, experience).seconds,
                model.link if can_be_staged(learner, model) else None,
            )
        )
    # A slow member is cut down to twice its weight's share of the time.
    whole = sum(each.share for each in members)
    total = sum(weights[each.name] for each in members) or 1
    members = [
        replace(each, share=min(each.share, 2 * whole * weights[each.name] / total) or 1)
        for each in members
    ]
    return members, sum(each.share for each in members)


def _with_members(
    found: SearchResult, members: list[Member]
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
        trained, failures = member.trained, member.failures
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
        added[name], n_rows[name] = (
            np.full((len(target), target.width), np.nan),
            sum(each.n_rows for each in trained),
        )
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
