"""What to fit next.

A timed search first races candidates on a few folds, in order of expected gain per second. It
then spends the rest on those that earned weight: refits on all rows, and further folds.
"""

import math
import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from outfold.search.candidate import Candidate
from outfold.search.portfolio import PORTFOLIO, Entry
from outfold.search.request import Request
from outfold.search.sizing import Shape, Sized, fit_into, learn_from
from outfold.search.splits import Splits

# Held-out rows: the fewest for a race, enough for one, and enough for the final weights.
_FEWEST_RACE_ROWS = 300
_RACE_ROWS = 3500
_WEIGHING_ROWS = 7000
_FIRST_MODEL_SECONDS = 0.4
LEAST_SHARE_OF_BLEND = 0.04
_LEAST_COMPLETENESS = 0.3
_LEAST_GAIN = 0.035
_OVERRUN = 1.4


class Policy:
    """The agenda keeps `candidates`, and their `shares` of the blend, up to date."""

    def __init__(self, request: Request, splits: Splits, shape: Shape, evidence_rows: int) -> None:
        self._request, self._splits, self._shape = request, splits, shape
        self._untried = [
            entry for entry in PORTFOLIO if entry.family in request.families and entry.suits(shape)
        ]
        self._n_started = 0
        # With few entrants, each may take more than its usual share.
        usual = sum(entry.share for entry in self._untried[: request.max_models])
        self._generosity = 1 / min(usual or 1, 1)
        self.candidates: list[Candidate] = []
        self.shares: dict[str, float] = {}
        self._evidence_rows = max(evidence_rows, 1)
        self.n_folds = self._count_race_folds()
        self._most_folds = min(self._folds_holding_out(_WEIGHING_ROWS), splits.count)
        self._race_share = self._choose_race_share()

    @property
    def is_racing(self) -> bool:
        return bool(self._untried)

    def _folds_holding_out(self, rows: int) -> int:
        return math.ceil(rows * self._splits.count / self._evidence_rows)

    def _count_race_folds(self) -> int:
        splits = self._splits
        if not splits.is_automatic:
            return splits.count
        if not self._request.is_timed:
            return splits.count if splits.count <= 5 else 1
        wanted = self._folds_holding_out(_RACE_ROWS)
        first = [self._size(entry, math.inf) for entry in self._untried[:6]]
        per_fold = sum(sized.seconds for sized in first)
        affordable = 0.8 * self._request.cores * self._request.budget / max(per_fold, 1e-3)
        fewest = self._folds_holding_out(_FEWEST_RACE_ROWS)
        return int(np.clip(max(min(wanted, affordable), fewest), 1, splits.count))

    def _choose_race_share(self) -> float:
        """The more rows the race holds out of every model, the more a refit is worth."""
        splits = self._splits
        if splits.ordered:
            return 1.0  # each candidate's refit is part of its race
        if splits.count >= 12:
            return 0.97
        return 1 - 0.4 / math.sqrt(self.n_folds)

    def expected_seconds(self) -> float:
        request = self._request
        if request.is_timed:
            return request.budget
        sized = [self._size(entry, math.inf) for entry in self._untried[: request.max_models]]
        return sum(each.seconds for each in sized) * self.n_folds / request.cores

    def first_folds(self) -> deque[int]:
        """A candidate's folds, and its refit if there will be no later stage for that."""
        with_refit = self._splits.ordered or not self._request.is_timed
        return deque([*range(self.n_folds), *[-1] * with_refit])

    def start_next(self, seconds_left: float, seconds_owed: float) -> Candidate | None:
        """The next entrant of the race. `seconds_owed` is core time promised to earlier ones."""
        request = self._request
        if self._n_started == request.max_models:
            self._untried.clear()
        if not self._untried:
            return None
        if self._request.is_timed:
            choice = self._best_per_second(seconds_left, seconds_owed)
        else:
            choice = self._untried[0], self._size(self._untried[0], math.inf), math.inf
        if choice is None:
            self._untried.clear()
            return None
        entry, sized, seconds = choice
        self._untried.remove(entry)
        self._n_started += 1
        learner = replace(
            sized.learner, seed=zlib.crc32(f"{request.seed} {entry.name}".encode()) >> 2
        )
        return Candidate(
            entry.name, entry.family, learner, self.first_folds(), sized.seconds, seconds * _OVERRUN
        )

    def _best_per_second(self, left: float, owed: float) -> tuple[Entry, Sized, float] | None:
        request, n_fits = self._request, len(self.first_folds())
        for_race = self._race_share * request.budget * request.cores
        spare = (left - (1 - self._race_share) * request.budget) * request.cores - owed
        wall = left * self._race_share / math.ceil(n_fits / request.cores)
        has_model = any(
            each.family and each.state in ("running", "finished") for each in self.candidates
        )
        best, best_value = None, 0.0
        for entry in self._untried:
            evidence = self._evidence(entry.family)
            share = self._generosity * entry.share * min(max(evidence, 0.5), 1.3)
            seconds = max(min(share * for_race / n_fits, spare / n_fits, wall), 1e-3)
            if not has_model and entry.family == "linear" and share < 0.1:
                seconds = min(seconds, _FIRST_MODEL_SECONDS / math.ceil(n_fits / request.cores))
            sized = self._size(entry, seconds)
            if not has_model:
                return entry, sized, max(seconds, sized.seconds, 0.02)
            if sized.seconds > 1.3 * seconds or sized.completeness < _LEAST_COMPLETENESS:
                continue
            gain = entry.promise * evidence * sized.completeness
            value = gain / math.sqrt(sized.seconds * n_fits + 0.1 * for_race)
            if gain >= _LEAST_GAIN and value > best_value:
                best, best_value = (entry, sized, seconds), value
        return best

    def _evidence(self, family: str) -> float:
        """How much more or less than usual to expect of a family, from its weight so far."""
        finished = [each for each in self.candidates if each.name in self.shares]
        if family not in {each.family for each in finished}:
            return 1.0
        share = sum(self.shares[each.name] for each in finished if each.family == family)
        # A large share says little while there are few rivals.
        rivals = len({each.family for each in finished} - {"linear"})
        return 0.15 + 0.6 * max(rivals, 1) * share

    def _size(self, entry: Entry, seconds: float) -> Sized:
        fitted = [
            each for each in self.candidates if each.family == entry.family and each.has_fold_fits
        ]
        experience = learn_from(fitted if self._request.is_timed else [], self._shape)
        return fit_into(entry.learner, self._shape, seconds, experience)

    def extend_member(self, seconds_left: float) -> bool:
        """Give one member another fit, if there is one that is worth it and has time to finish."""
        if not self._request.is_timed or self._splits.ordered:
            return False
        options = [
            (stage, -self.shares[member.name], number, member)
            for member in self.candidates
            if member.state == "finished" and self.shares[member.name] >= LEAST_SHARE_OF_BLEND
            for stage, number in self._further_fits(member)
            if member.seconds_per_fold * (1.25 if number < 0 else 1.1) < seconds_left
        ]
        if not options:
            return False
        _, _, number, member = min(options, key=lambda option: option[:2])
        member.ask(number)
        return True

    def _further_fits(self, member: Candidate) -> Iterator[tuple[float, int]]:
        """Fold numbers by stage: two refits, folds that sharpen the weights, then more refits."""
        if member.refits_asked < member.most_refits:
            yield member.refits_asked, -1 - member.refits_asked
        if member.next_fold < self._most_folds:
            yield 1 + member.next_fold / self._most_folds, member.next_fold
