"""What a search found: its candidates as bags of models and out-of-fold tables."""

from dataclasses import dataclass

import numpy as np

from outfold.arrays import Array
from outfold.folds import Fold
from outfold.learners.contract import Dataset, FoldFit
from outfold.oof import Bag, OutOfFold
from outfold.search.candidate import Candidate, out_of_fold
from outfold.search.extension import LEAST_SHARE_OF_BLEND
from outfold.search.policy import Policy
from outfold.search.request import Request
from outfold.search.splits import Splits
from outfold.states import State

_LEAST_PART_OF_A_BAG = 1 / 3


@dataclass
class SearchResult:
    candidates: list[Candidate]
    everyone: OutOfFold  # every finished candidate
    contenders: OutOfFold  # those that the default blend weighs, often on more rows
    bags: dict[str, Bag]
    steering: Array | None  # a mask of the rows that chose among trials
    n_folds: int
    folds: list[Fold]  # that any candidate was scored on
    one_fold: Fold  # the first, or in time order the last
    fits_on_it: dict[str, FoldFit]


def collect(policy: Policy, data: Dataset, splits: Splits, request: Request) -> SearchResult:
    candidates, target = policy.candidates, data.target
    finished = [each for each in candidates if each.state == State.FINISHED]
    if not candidates:
        raise ValueError(
            "None of these families suits this table. Include another, such as 'linear'."
        )
    if not finished:
        causes = "".join(f"\n  {each.name}: {each.reason}" for each in candidates)
        raise ValueError(f"Every candidate failed:{causes}")
    predictions = {each.name: each.gather(target) for each in finished}
    everyone = out_of_fold(candidates, predictions, target, splits.times)

    # Those that were given further folds can be weighed on more rows, without the rest.
    covered = {name: int((~np.isnan(values[:, 0])).sum()) for name, values in predictions.items()}
    needed = min(
        [covered[name] for name in covered if policy.shares.get(name, 1) >= LEAST_SHARE_OF_BLEND]
        or covered.values()
    )
    for each in finished:
        if covered[each.name] < needed:
            each.reason = each.reason or "it added little on the first folds"
    contenders = everyone.only(name for name in covered if covered[name] >= needed)
    partial = {} if request.plan.n_folds else _partial_bags(candidates, contenders)
    contenders = out_of_fold(candidates, contenders.predictions | partial, target, splits.times)

    usable = [each for each in candidates if each.name in predictions or each.name in partial]
    number = policy.n_folds - 1 if splits.ordered else 0
    return SearchResult(
        candidates,
        everyone,
        contenders.only(contenders.predictions),
        {each.name: each.bag() for each in usable},
        policy.tuner.steering if any(each.is_trial for each in usable) else None,
        policy.n_folds,
        [splits[n] for n in range(1 + max(max(each.fits) for each in usable))],
        splits[number],
        {each.name: each.fits[number][1] for each in usable},
    )


def _partial_bags(candidates: list[Candidate], table: OutOfFold) -> dict[str, Array]:
    """Predictions of those that were stopped with some of their folds, so that those still count.

    Their other rows get the plain mean of the finished candidates. It was fitted to nothing, and
    adds nothing to those candidates, so the weight is earned on the real rows.
    """
    rows, partial = table.usable_rows(), {}
    for each in candidates:
        if each.state == State.STOPPED and 0 in each.fits and not each.bars and not table.ordered:
            predictions = each.gather(table.target)
            is_missing = np.isnan(predictions[:, 0])
            if 1 - is_missing[rows].mean() >= _LEAST_PART_OF_A_BAG:
                others = [values[is_missing] for values in table.predictions.values()]
                predictions[is_missing] = np.mean(others, axis=0)
                partial[each.name] = predictions
                each.reason += f"; its {len(each.fits)} finished folds may still earn weight"
    return partial
