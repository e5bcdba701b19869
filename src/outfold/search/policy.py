"""What to fit next.

A timed search first races the portfolio on a few folds, in order of expected gain per second, and
then trials of tuned settings. It spends the rest on those that earned weight: refits on all rows,
and further folds.
"""

import itertools
import math
import zlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outfold.learners.builtin import BuiltIn
from outfold.learners.costs import Shape, Sized
from outfold.learners.registry import FAMILIES
from outfold.search.candidate import Candidate
from outfold.search.extension import LEAST_SHARE_OF_BLEND, Extension
from outfold.search.portfolio import Entry
from outfold.search.request import Given, Request
from outfold.search.sizing import fit_into, learn_from
from outfold.search.splits import Splits, informative_rows
from outfold.search.tuning import Arm, Tuner
from outfold.states import State
from outfold.target import Target

# These were set by judgement, and checked with benchmarks/automl.py on seeds other than 0.
_FEWEST_RACE_ROWS = 300  # held out; on fewer, candidates cannot be told apart
_RACE_ROWS = 3500  # held out; more would rank them little better
_FIRST_MODEL_SECONDS = 0.4  # so that even a very short search has a model
_LEAST_COMPLETENESS = 0.3  # a learner that would be cut down further is not started
_LEAST_GAIN = 0.035  # expected, in per cent of the loss, for an entry to be worth starting
_OVERRUN = 1.4  # times its planned seconds, at which a fit's own clock stops it
_TRIAL_SHARE = 0.06  # of the race's time
_SHORTEST_BUDGET_TO_TUNE = 15  # seconds on two cores, with the default families
_FEWEST_ROWS_TO_TUNE = 3000  # on fewer, the best trials are mostly the luckiest
_MOST_FOR_AN_EARLIER = 0.5  # of the budget, to finish a candidate from a store
_WORTH_ANOTHER_TRY = 2  # times the seconds that an entry had in an earlier search
_QUICK_FAMILIES = {name for name, family in FAMILIES.items() if family.is_quick}
# A quick model that earns this weight on a sample of the rows gets this share of the race for more.
_WEIGHT_FOR_MORE_ROWS, _SHARE_FOR_MORE_ROWS = 0.3, 0.3
# However large the table, a search needs one model that is not linear.
_FIRST_RIVAL, _SHARE_FOR_FIRST_RIVAL = "lightgbm", 0.35
_FEW_CORES = 4  # the members' further fits fill this many; on more, the race goes on beside them
_FITS_AFTER_THE_RACE = 2  # that a candidate's own time limit leaves room for


class Policy:
    """The task source keeps `candidates`, and their `shares` of the blend, up to date."""

    def __init__(
        self,
        request: Request,
        splits: Splits,
        shape: Shape,
        target: Target,
        earlier: Sequence[Candidate] = (),
    ) -> None:
        self._request, self._splits, self._shape = request, splits, shape
        self._untried = [entry for entry in request.plan.entries if entry.suits(shape)]
        self._not_enlarged = {each.name: each for each in self._untried if request.is_timed}
        self._n_started = len(earlier)
        # With few entrants, each may take more than its usual share.
        usual = sum(entry.share for entry in self._untried[: request.max_models])
        self._generosity = 1 / min(usual or 1, 1)
        self.candidates: list[Candidate] = []
        self.shares: dict[str, float] = {}
        self._extension = Extension(request, splits)
        # With fewer folds than before, rows that chose among earlier trials would be scored.
        self.n_folds = max([self._count_race_folds(), *(each.earlier_folds for each in earlier)])
        self._race_share = self._choose_race_share()
        self.tuner = Tuner(request, splits, self.n_folds, target)
        is_short = request.budget * max(request.cores / 2, 1) < _SHORTEST_BUDGET_TO_TUNE
        is_small = request.max_models is None and informative_rows(target) < _FEWEST_ROWS_TO_TUNE
        if request.plan.is_default and (is_small or (is_short and not earlier)):
            self.tuner.arms.clear()
        self.candidates += map(self._as_given, request.plan.given)
        self.tuner.take_up([each for each in earlier if each.is_trial])
        self.candidates += filter(self._can_go_on, earlier)

    def _can_go_on(self, earlier: Candidate) -> bool:
        """Ask for the folds that it lacks, if there is time for them."""
        missing = [number for number in self._first_folds() if number not in earlier.fits]
        turns = math.ceil(len(missing) / self._request.cores)
        if earlier.state == State.DROPPED:
            return True
        if turns * earlier.seconds_per_fold > _MOST_FOR_AN_EARLIER * self._request.budget:
            return False
        for number in missing:
            earlier.ask(number)
        return True

    @property
    def is_racing(self) -> bool:
        return bool(self._untried or self.tuner.arms)

    def _count_race_folds(self) -> int:
        splits, request = self._splits, self._request
        if not splits.is_automatic:
            return splits.count
        fewest = splits.folds_holding_out(_FEWEST_RACE_ROWS)
        if request.plan.n_folds is not None:
            return min(max(request.plan.n_folds, fewest), splits.count)
        if not request.is_timed:
            return splits.count if splits.count <= 5 else 1
        wanted = splits.folds_holding_out(_RACE_ROWS)
        per_fold = sum(self._size(entry, math.inf).seconds for entry in self._untried[:6])
        affordable = 0.8 * request.cores * request.budget / max(per_fold, 1e-3)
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
        given = [each for each in request.plan.given if isinstance(each.learner, BuiltIn)]
        entries: list[Entry | Given] = [*self._untried[: request.max_models], *given]
        seconds = sum(self._size(entry, math.inf).seconds for entry in entries)
        seconds *= max(1, (request.max_models or 0) / max(len(entries), 1))
        return seconds * self.n_folds / request.cores

    def _first_folds(self, refits: int = 1) -> deque[int]:
        """A candidate's folds, and its refits if there will be no later stage for them."""
        if self._request.is_timed and not self._splits.ordered:
            refits = 0
        return deque([*range(self.n_folds), *range(-1, -1 - refits, -1)])

    @property
    def _longest_fit(self) -> float:
        return self._request.seconds_per_model / (self.n_folds + _FITS_AFTER_THE_RACE)

    def _as_given(self, given: Given) -> Candidate:
        learner = given.learner
        if isinstance(learner, BuiltIn):
            # The table may be far larger than the recipe's, and some learners' memory is bounded.
            fits = self._size(given, math.inf).learner
            limits = [each for each in (learner.most_rows, fits.most_rows) if each is not None]
            learner = replace(learner, most_rows=min(limits, default=None))
        refits = max(given.refits, self._splits.ordered)  # no fold trains on the newest rows
        return Candidate(given.name, given.family, learner, self._first_folds(refits))

    def start_next(self, seconds_left: float, seconds_owed: float) -> Candidate | None:
        """The next entrant of the race. `seconds_owed` is core time promised to earlier ones."""
        if self._n_started >= (self._request.max_models or math.inf):
            self._untried.clear()
            self.tuner.arms.clear()
        else:
            self._offer_more_rows()
        available = self._seconds_available(seconds_left, seconds_owed)
        entrant = self._next_entry(available) or self._next_trial(available)
        self._n_started += entrant is not None
        return entrant

    @property
    def _rivals(self) -> list[Candidate]:
        """The candidates so far that are not of a quick family."""
        return [each for each in self.candidates if each.family not in _QUICK_FAMILIES]

    def _offer_more_rows(self) -> None:
        if self._rivals and not any(each.name in self.shares for each in self._rivals):
            return  # weight that was earned among quick models alone says nothing yet
        for each in self.candidates:
            is_cut = each.completeness < 1 and each.family in _QUICK_FAMILIES
            has_earned = is_cut and self.shares.get(each.name, 0) >= _WEIGHT_FOR_MORE_ROWS
            if has_earned and (entry := self._not_enlarged.pop(each.entry, None)):
                larger = replace(entry, promise=10, share=_SHARE_FOR_MORE_ROWS, stands_alone=True)
                self._untried.append(larger)

    def _seconds_available(self, left: float, owed: float) -> float:
        """The most that each fit of one more entrant can have."""
        request, n_fits = self._request, len(self._first_folds())
        if not request.is_timed:
            return self._longest_fit
        kept_back = (1 - self._race_share) * request.budget * min(request.cores, _FEW_CORES)
        spare = left * request.cores - kept_back - owed
        wall = left * self._race_share / math.ceil(n_fits / request.cores)
        return min(spare / n_fits, wall, self._longest_fit)

    def _seconds_for(self, share_of_race: float) -> float:
        request = self._request
        for_race = self._race_share * request.budget * request.cores
        return share_of_race * for_race / len(self._first_folds())

    def _enter(self, entry: Entry, sized: Sized, seconds: float) -> Candidate:
        name, taken = entry.name, {each.name for each in self.candidates}
        for number in itertools.count(2):
            if name not in taken:
                break
            name = f"{entry.name}_{number}"
        seed = zlib.crc32(f"{self._request.seed} {name}".encode()) >> 2
        learner, allowed = replace(sized.learner, seed=seed), seconds * _OVERRUN
        allowed = min(allowed, 1.1 * self._longest_fit)
        return Candidate(
            name,
            entry.family,
            learner,
            self._first_folds(),
            sized.seconds,
            allowed,
            entry=entry.name,
            completeness=sized.completeness,
        )

    def _next_entry(self, available: float) -> Candidate | None:
        if not self._untried:
            return None
        if self._request.is_timed:
            choice = self._best_per_second(available)
        else:
            choice = self._untried[0], self._size(self._untried[0], available), available
        if choice is None:
            self._untried.clear()
            return None
        self._untried.remove(choice[0])
        return self._enter(*choice)

    def _best_per_second(self, available: float) -> tuple[Entry, Sized, float] | None:
        turns = math.ceil(len(self._first_folds()) / self._request.cores)
        has_model = any(
            isinstance(each.learner, BuiltIn) and each.state in (State.RUNNING, State.FINISHED)
            for each in self.candidates
        )
        has_rival = bool(self._rivals)
        best, best_value = None, 0.0
        for entry in self._untried:
            evidence = self._evidence(entry.family)
            evidence = max(evidence, 1) if entry.stands_alone else evidence
            share = self._generosity * entry.share * min(max(evidence, 0.5), 1.3)
            seconds = max(min(self._seconds_for(share), available), 1e-3)
            if not has_model and entry.family == "linear" and share < 0.1:
                seconds = min(seconds, _FIRST_MODEL_SECONDS / turns)
            sized = self._size(entry, seconds)
            is_needed = not has_rival and entry.name == _FIRST_RIVAL
            if is_needed and not _is_affordable(sized, seconds):
                seconds = max(min(self._seconds_for(_SHARE_FOR_FIRST_RIVAL), available), 1e-3)
                sized = self._size(entry, seconds)
            if not has_model:
                return entry, sized, max(seconds, sized.seconds, 0.02)
            if self._would_repeat(entry, sized):
                continue
            gain = entry.promise * evidence * sized.completeness
            value = gain / math.sqrt(sized.seconds + self._seconds_for(0.1))
            if _is_affordable(sized, seconds) and gain >= _LEAST_GAIN and value > best_value:
                best, best_value = (entry, sized, seconds), value
        return best

    def _would_repeat(self, entry: Entry, sized: Sized) -> bool:
        return any(
            sized.seconds < _WORTH_ANOTHER_TRY * max(each.expected_seconds, each.seconds_per_fold)
            or replace(sized.learner, seed=each.learner.seed) == each.learner
            for each in self.candidates
            if each.entry == entry.name
        )

    def _next_trial(self, available: float) -> Candidate | None:
        tuner = self.tuner
        if available <= 0:
            tuner.arms.clear()
        members = {name for name, share in self.shares.items() if share >= LEAST_SHARE_OF_BLEND}
        if self._untried or not tuner.arms or not tuner.catch_up(self.candidates, members):
            return None
        # An estimator that has not yet finished as given may hang, and so would all its trials.
        given = self.candidates[: len(self._request.plan.given)] if self._request.is_timed else []
        unproven = {each.family for each in given if each.state == State.RUNNING}
        while ready := [arm for name, arm in tuner.arms.items() if name not in unproven]:
            arm = max(ready, key=self._claim)
            if trial := self._try(arm, available):
                trial.is_trial, trial.bars = True, tuner.bars(arm)
                trial.hold_back(tuner.rungs[0])
                arm.trials.append(trial)
                return trial
            tuner.arms.pop(arm.family.name, None)
        return None

    def _claim(self, arm: Arm) -> float:
        """Families share the tuning in proportion to their promise and their weight so far."""
        spent: float = len(arm.trials) + 1
        if self._request.is_timed:
            spent = sum(max(each.seconds, each.expected_seconds) for each in arm.trials)
            spent += self._seconds_for(_TRIAL_SHARE / 2)
        return arm.family.promise * self._evidence(arm.family.name) / spent

    def _try(self, arm: Arm, available: float) -> Candidate | None:
        family, seconds = arm.family, min(self._seconds_for(_TRIAL_SHARE), available)
        usual = 0.0
        if isinstance(family.learner, BuiltIn):
            entry = Entry(family.name, family.name, family.learner, 0, 0)
            if not _is_affordable(self._size(entry, seconds), seconds):
                return None
        elif self._request.is_timed:
            usual = min(
                each.seconds_per_fold for each in self.candidates if each.family == family.name
            )
        if usual > available or (asked := self.tuner.ask(arm)) is None:
            return None
        name, learner = asked
        if not isinstance(learner, BuiltIn):
            return Candidate(name, family.name, learner, self._first_folds(), usual)
        entry = Entry(name, family.name, learner, 0, 0)
        return self._enter(entry, self._size(entry, seconds), seconds)

    def judge(self, trial: Candidate) -> None:
        """A trial has the folds of its next rung: drop it, or let it go on."""
        rung = min(trial.bars)
        if self.tuner.loss(trial, rung) > trial.bars.pop(rung):
            folds = "fold" if rung == 1 else f"{rung} folds"
            trial.drop(f"it was behind its family's better trials on the first {folds}")
        else:
            trial.release(min(trial.bars, default=None))

    def _evidence(self, family: str) -> float:
        """How much more or less than usual to expect of a family, from its weight so far."""
        finished = [each for each in self.candidates if each.name in self.shares]
        if family not in {each.family for each in finished}:
            return 1.0
        share = sum(self.shares[each.name] for each in finished if each.family == family)
        # A large share says little while there are few rivals.
        rivals = len({each.family for each in finished} - _QUICK_FAMILIES)
        return 0.15 + 0.6 * max(rivals, 1) * share

    def _size(self, entry: Entry | Given, seconds: float) -> Sized:
        assert isinstance(entry.learner, BuiltIn)
        fitted = [
            each for each in self.candidates if each.family == entry.family and each.has_fold_fits
        ]
        experience = learn_from(fitted[-12:] if self._request.is_timed else [], self._shape)
        return fit_into(entry.learner, self._shape, seconds, experience)

    def is_time_to_extend(self, seconds_left: float) -> bool:
        """Whether members go before new entrants."""
        is_late = seconds_left < (1 - self._race_share) * self._request.budget
        return is_late and self._request.cores > _FEW_CORES

    def extend_member(self, seconds_left: float) -> bool:
        """Give one member another fit, if there is one that is worth it and has time to finish."""
        return self._extension.extend(self.candidates, self.shares, seconds_left)


def _is_affordable(sized: Sized, seconds: float) -> bool:
    return sized.seconds <= 1.3 * seconds and sized.completeness >= _LEAST_COMPLETENESS
