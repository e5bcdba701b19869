"""Which of a search's candidates are fitted in parts, and how large their samples are."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from outfold.combiners.combiner import Combiner
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import Dataset, loaded
from outfold.learners.costs import Shape
from outfold.partitions.member import Member
from outfold.partitions.stages import Stages, can_be_staged
from outfold.partitions.training import LEAST_WEIGHT_TO_GO_ON, bytes_per_row
from outfold.search.candidate import Candidate
from outfold.search.result import SearchResult
from outfold.search.sizing import fit_into, learn_from

_MOST_ROWS_IN_A_SAMPLE, _FEWEST_ROWS_IN_A_SAMPLE = 3_000_000, 2000
_MOST_MEMBERS = 3


def members_of(
    found: SearchResult,
    data: Dataset,
    combiner: Combiner,
    room: float,
    held_per_row: float,
    n_rows: float,
) -> tuple[list[Member], int, float]:
    """With the rows of a sample, and the bytes that it leaves of `room` for a fit.

    Each member's share is the seconds that it wants for one sample.
    """
    weights = combiner.learn(found.contenders.usable()).weights_
    least = LEAST_WEIGHT_TO_GO_ON * sum(weights.values())
    small = Shape.of(data, len(found.one_fold.train))
    members = [_member(each, found, small) for each in _leading(found.candidates, weights, least)]
    if not members:
        return [], 0, 0
    to_fit = bytes_per_row(members[0].learner, members[0].stages, small)
    size = np.clip(room / (held_per_row + to_fit), _FEWEST_ROWS_IN_A_SAMPLE, _MOST_ROWS_IN_A_SAMPLE)
    size = math.ceil(min(size, n_rows))
    members = [_for_more_rows(each, small, Shape.of(data, size)) for each in members]
    # A slow member is cut down to twice its weight's share of the time.
    claims = np.array([weights[each.name] + least for each in members])
    most = 2 * sum(each.share for each in members) * claims / (claims.sum() or 1)
    members = [
        replace(each, share=min(each.share, seconds) or 1)
        for each, seconds in zip(members, most.tolist(), strict=True)
    ]
    return members, size, max(room - size * held_per_row, size * to_fit)


def _leading(
    candidates: list[Candidate], weights: dict[str, float], least: float
) -> list[Candidate]:
    """A booster first, as it gains most from rows, and then the heaviest."""
    usable = [
        each
        for each in sorted(candidates, key=lambda each: -weights.get(each.name, 0))
        if each.name in weights and isinstance(each.learner, BuiltIn) and each.has_fold_fits
    ]
    heavy = [each for each in usable if weights[each.name] >= least] or usable[:1]
    boosters = [each for each in usable if isinstance(each.learner, Boosting)]
    # Crosses of levels may not pay on the sample, and yet do on the whole table.
    with_crosses = [each for each in boosters if getattr(each.learner, "crosses", 0)]
    return list(dict.fromkeys([*(with_crosses or boosters)[:1], *heavy]))[:_MOST_MEMBERS]


def _member(candidate: Candidate, found: SearchResult, shape: Shape) -> Member:
    assert isinstance(candidate.learner, BuiltIn)
    learner, stages = replace(candidate.learner, most_rows=None), None
    if isinstance(learner, Boosting):
        model: Any = loaded(found.fits_on_it[candidate.name].model)
        stages = Stages(model.inputs, model.link) if can_be_staged(learner, model) else None
    return Member(candidate.name, learner, learn_from([candidate], shape), 0, stages)


def _for_more_rows(member: Member, small: Shape, large: Shape) -> Member:
    experience = member.experience
    if path := experience.boosting_path:  # more rows bear more trees
        experience = replace(
            experience, boosting_path=path * max(large.rows / small.rows, 1) ** 0.5
        )
    seconds = fit_into(member.learner, large, math.inf, experience).seconds
    return replace(member, experience=experience, share=seconds)
