"""After a search on a sample: its members are fitted again on as many rows as there is time for."""

import math
import time
from collections import deque
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.combiners.combiner import Combiner
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Dataset, FoldFit
from outfold.learners.costs import Shape
from outfold.learners.mean import MeanModel
from outfold.oof import Bag
from outfold.partitions.sampling import Keys, between
from outfold.partitions.source import Workers
from outfold.partitions.survey import Survey
from outfold.partitions.training import Member, Trained, Training
from outfold.search.candidate import Candidate, out_of_fold
from outfold.search.result import SearchResult
from outfold.search.sizing import fit_into, learn_from
from outfold.states import State

_COPIES_OF_A_SAMPLE = 5  # its pieces, their join, its table, and one fit's inputs
_MOST_ROWS_IN_A_SAMPLE, _FEWEST_ROWS_IN_A_SAMPLE = 3_000_000, 2000
_MOST_MEMBERS, _LEAST_SHARE_OF_BLEND = 3, 0.12
_MOST_SAMPLES = 64  # as each one's models must all predict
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
        import dask

        deadline, held = time.time() + seconds, found.one_fold.held_out
        n_rows = (1 - self.held_share) * self.survey.n_rows
        size = (
            self.workers.bytes_per_slot
            / _COPIES_OF_A_SAMPLE
            * self.survey.n_rows
            / self.survey.n_bytes
        )
        size = min(float(np.clip(size, _FEWEST_ROWS_IN_A_SAMPLE, _MOST_ROWS_IN_A_SAMPLE)), n_rows)
        members, needed = _members_of(found, data, combiner, int(size))
        left = seconds - 1.3 * self.seconds_to_read
        if not members or left <= 0:
            return found, {}
        slots, n_samples = self.workers.n_slots, min(math.ceil(n_rows / size), _MOST_SAMPLES)
        if math.isfinite(left):
            n_samples = min(n_samples, slots * max(round(left / needed), 1))
        training = Training(
            schema,
            self.roles,
            replace(
                data,
                features=replace(data.features, raw=None).take(held),
                target=data.target.take(held),
            ),
            members,
            left / math.ceil(n_samples / slots),
            deadline,
            self.workers.bytes_per_slot / 2,
            self.time_at,
            self.barred_groups,
        )
        high = self.held_share + n_samples * size / self.survey.n_rows
        samples = between(self.rows, self.keys, self.held_share, high, n_samples, self.workers)
        job = dask.delayed(training, traverse=False, pure=False)
        results = self.workers.compute(
            [dask.delayed(Training.on)(job, each, n) for n, each in enumerate(samples)]
        )
        return _with_members(found, members, results)


def _members_of(
    found: SearchResult, data: Dataset, combiner: Combiner, n_rows: int
) -> tuple[list[Member], float]:
    """The heaviest, and a booster, as they gain most from rows. With the seconds they want."""
    weights = combiner.learn(found.contenders.usable()).weights_
    usable = [
        each
        for each in found.candidates
        if each.name in weights and isinstance(each.learner, BuiltIn) and each.has_fold_fits
    ]
    usable.sort(key=lambda each: -weights[each.name])
    least = _LEAST_SHARE_OF_BLEND * sum(weights.values())
    chosen = [each for each in usable if weights[each.name] >= least] or usable[:1]
    booster = [each for each in usable if isinstance(each.learner, Boosting)][:1]
    chosen = list(dict.fromkeys([*chosen[:1], *booster, *chosen]))[:_MOST_MEMBERS]
    small, large, members = Shape.of(data, len(found.one_fold.train)), Shape.of(data, n_rows), []
    for each in chosen:
        assert isinstance(each.learner, BuiltIn)
        experience, learner = learn_from([each], small), replace(each.learner, most_rows=None)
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
            )
        )
    # A slow member is cut down to twice its weight's share of the time.
    whole = sum(each.share for each in members)
    total = sum(weights[each.name] + least for each in members) or 1
    members = [
        replace(each, share=min(each.share, 2 * whole * (weights[each.name] + least) / total) or 1)
        for each in members
    ]
    return members, sum(each.share for each in members)


def _with_members(
    found: SearchResult, members: list[Member], results: list[dict[str, Trained | str]]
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
        outcomes = [each[member.name] for each in results if member.name in each]
        trained = [each for each in outcomes if isinstance(each, Trained)]
        failures = [each for each in outcomes if isinstance(each, str)]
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
        model = MeanModel([each.fit.model for each in trained])
        bags[name], fits[name] = (
            Bag([model]),
            FoldFit(model, np.mean([each.fit.held_out for each in trained], axis=0, dtype=float)),
        )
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
