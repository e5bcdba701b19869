"""What the time after the race goes to: refits and further folds of those that earned weight."""

from collections.abc import Iterator, Mapping, Sequence

from outfold.search.candidate import Candidate
from outfold.search.request import Request
from outfold.search.splits import Splits
from outfold.states import State

# These were set by judgement, and checked with benchmarks/automl.py on seeds other than 0.
_WEIGHING_ROWS = 7000  # held-out rows that are enough for the weights
_MOST_WEIGHING_ROWS = 40_000  # that spare time is spent on
LEAST_SHARE_OF_BLEND = 0.04  # of the weight, from which a member gets every refit
LEAST_MINOR_SHARE = 0.015  # from which it gets one, if time is left


class Extension:
    def __init__(self, request: Request, splits: Splits) -> None:
        self._request, self._splits = request, splits
        self._enough_folds = min(splits.folds_holding_out(_WEIGHING_ROWS), splits.count)
        self._most_folds = min(splits.folds_holding_out(_MOST_WEIGHING_ROWS), splits.count)

    def extend(
        self, candidates: Sequence[Candidate], shares: Mapping[str, float], seconds_left: float
    ) -> bool:
        if not self._request.is_timed or self._splits.ordered:
            return False
        options = [
            (stage, -shares[member.name], number, member)
            for member in candidates
            if member.state == State.FINISHED and shares.get(member.name, 0) >= LEAST_MINOR_SHARE
            for stage, number in self._further_fits(member, shares[member.name])
            if member.seconds_per_fold * (1.25 if number < 0 else 1.1)
            < min(seconds_left, self._request.seconds_per_model - member.seconds_promised)
        ]
        if not options:
            return False
        _, _, number, member = min(options, key=lambda option: option[:2])
        member.ask(number)
        return True

    def _further_fits(self, member: Candidate, share: float) -> Iterator[tuple[float, int]]:
        """Fold numbers by stage: two refits, folds that sharpen the weights, then more refits.

        Time that is still left goes to minor members, and then to the remaining folds.
        """
        is_minor = share < LEAST_SHARE_OF_BLEND
        if member.refits_asked < (1 if is_minor else member.most_refits):
            yield 10 * is_minor + member.refits_asked, -1 - member.refits_asked
        number = member.next_fold
        if number < self._most_folds and not self._request.keeps_everyone:
            is_needed = number < self._enough_folds
            yield (
                10 * is_minor + 1 + number / self._enough_folds if is_needed else 20 + number,
                number,
            )
