"""Fitting a learner into the time that it may have, and learning from its fits so far."""

import math
from dataclasses import replace

import numpy as np

from outfold.learners.boosting import Boosting
from outfold.learners.builtin import BuiltIn
from outfold.learners.costs import Experience, Shape, Sized
from outfold.search.candidate import Candidate

_MOST_EFFORT = 3.5  # times a learner's usual work, when time is to spare


def fit_into(learner: BuiltIn, shape: Shape, seconds: float, experience: Experience) -> Sized:
    """The learner, with its effort cut or raised so that one fold takes at most `seconds`."""
    seconds /= experience.slowness
    shape = shape.screened() if learner.clear_columns_only else shape
    sized = learner.sized_for(shape, seconds, experience)
    if 1.1 * sized.seconds < seconds < math.inf:
        # Spare time is split between more effort here and more candidates later.
        factor = min((seconds / sized.seconds) ** 0.6, _MOST_EFFORT)
        raised = learner.with_effort(factor).sized_for(shape, seconds, experience)
        sized = replace(raised, completeness=sized.completeness)
    return replace(sized, seconds=sized.seconds * experience.slowness)


def learn_from(fitted: list[Candidate], shape: Shape) -> Experience:
    """What one family's fits so far say about this table and this machine."""
    ratios, paths = [], []
    for each in fitted:
        learner = each.learner
        if isinstance(learner, Boosting):
            seen = shape.screened() if learner.clear_columns_only else shape
            _, per_round, per_row = learner.costs(seen)
            expected = per_round + per_row * (learner.most_rows or shape.rows)
            ratios.append(each.learnt("round_seconds") / expected)
            was_cut_short = each.learnt("best") > each.learnt("rounds") - 10
            path = each.learnt("best") * learner.rate * (1.5 if was_cut_short else 1)
            paths += [] if learner.starts_linear else [max(path / learner.path_factor(), 2)]
        elif each.expected_seconds:
            ratios.append(each.seconds_per_fold / each.expected_seconds)
    if not ratios:
        return Experience()
    slowness = float(np.clip(np.median(ratios), 0.4, 5))
    return Experience(slowness, float(np.median(paths)) if paths else None)
