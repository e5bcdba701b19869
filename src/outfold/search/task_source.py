"""A search as an executor sees it: it hands out the policy's tasks and keeps their results."""

import math

import numpy as np

from outfold.arrays import sample_rows
from outfold.assessment.estimate import N_PARTS
from outfold.assessment.sampling import N_RESAMPLES
from outfold.combiners.decision import N_OPTIONS
from outfold.execution.tasks import Outcome, Task
from outfold.learners.builtin import BuiltIn
from outfold.learners.contract import FoldFit, loaded
from outfold.metrics.contract import RowMetric
from outfold.metrics.lookup import smooth_metric
from outfold.search.candidate import Candidate, out_of_fold
from outfold.search.correction import seconds_for_depth
from outfold.search.extension import LEAST_MINOR_SHARE
from outfold.search.policy import Policy
from outfold.search.request import Progress, Request
from outfold.search.resuming import note_on
from outfold.search.splits import Splits
from outfold.states import State
from outfold.store.fit_cache import FitCache
from outfold.target import Target

_MOST_CELLS_FOR_SHARES = 60_000
# Learners aim to end this long before the deadline, so that their results arrive in time.
_MARGIN = 0.06
_SECONDS_TO_IMPORT = 0.5  # which a fit's first task in a process may need, on top of its limit
_REST_PER_WEIGHING = 8  # during the race, this many times as long as the last one took
_MOST_WAITING = 2
_SECONDS_TO_STOP_PER_ROW = 1e-6  # a fit that is told to stop ends its step, and holds its core


class Search:
    def __init__(
        self,
        request: Request,
        policy: Policy,
        splits: Splits,
        target: Target,
        cache: FitCache | None = None,
    ) -> None:
        self._request, self._policy, self._splits, self._target = request, policy, splits, target
        # For the final combiner, the estimate and any correction.
        self._reserve = min(0.03 + 1.3 * _SECONDS_TO_STOP_PER_ROW * len(target), request.budget / 4)
        self._scoring_seconds = math.inf
        self._are_shares_stale = False
        self._next_weighing = 0.0
        self._cache, self.candidates = cache, policy.candidates
        for each in self.candidates:
            if each.state == State.RUNNING and not each.is_busy:  # from an earlier search
                self._finish(each)

    def _seconds_left(self) -> float:
        request = self._request
        return request.started + request.budget - self._reserve - self._request.clock()

    def _finished(self) -> list[Candidate]:
        return [each for each in self.candidates if each.state == State.FINISHED]

    def is_finished(self) -> bool:
        if self._seconds_left() <= 0 and self._finished():
            return True
        if self._policy.is_racing or any(each.is_busy for each in self.candidates):
            return False
        self._weigh_if_due()
        return not self._policy.extend_member(self._seconds_left() - _MARGIN)

    def next_task(self, has_process: bool) -> Task | None:
        while (task := self._next_task(has_process)) and self._cache:
            if (known := self._cache.recall(task)) is None:
                break
            self._take_in(known)
        return task

    def _next_task(self, has_process: bool) -> Task | None:
        self._weigh_if_due()
        left = self._seconds_left() - _MARGIN
        candidate = self._waiting_candidate(has_process)
        if candidate is None and self._add_work(left):
            candidate = self._waiting_candidate(has_process)
        if candidate is None:
            return None
        seconds, most_seconds = self._allowance(candidate, left)
        number = candidate.waiting.popleft()
        candidate.running[number] = self._request.clock()
        learner, megabytes = candidate.learner_for(number), self._request.megabytes_per_model
        fold = self._splits[number]
        return Task(candidate.name, number, learner, fold, seconds, most_seconds, megabytes)

    def _add_work(self, left: float) -> bool:
        if self._policy.is_time_to_extend(left) and self._policy.extend_member(left):
            return True
        # Entrants that wait for a process to start must not pile up, sized with no experience.
        entrants = self.candidates[len(self._request.plan.given) :]
        if sum(bool(each.waiting and not each.running) for each in entrants) >= _MOST_WAITING:
            return False
        if entrant := self._policy.start_next(left, self._seconds_owed()):
            self.candidates.append(entrant)
            return True
        self._weigh_if_due()
        return self._policy.extend_member(left)

    def _waiting_candidate(self, has_process: bool) -> Candidate | None:
        is_watched = self._request.megabytes_per_model < math.inf
        for each in self.candidates:
            if not each.waiting or ((each.learner.foreign or is_watched) and not has_process):
                continue
            # A refit needs what the folds learnt. An unproven user's estimator gets one core.
            is_unproven = not isinstance(each.learner, BuiltIn) and not each.fits
            must_wait = is_unproven or (each.waiting[0] < 0 and max(each.running, default=-1) >= 0)
            if not (must_wait and each.running and each.state == State.RUNNING):
                return each
        return None

    def _allowance(self, candidate: Candidate, left: float) -> tuple[float, float]:
        """Seconds to aim for, so that its other folds can finish too, and seconds at the most."""
        turns = math.ceil(len(candidate.waiting) / self._request.cores)
        allowed = candidate.allowed_seconds * (1.3 if candidate.waiting[0] < 0 else 1)
        seconds = max(min(allowed, left / turns), 0.02)
        if not candidate.learner.foreign:
            return seconds, math.inf
        # Ending it loses the fit and the process, so it is only ended once that is certain.
        most = max(min(left if candidate.fits else left / turns, 4 * allowed + 2), 1.0)
        unspent = self._request.seconds_per_model - candidate.seconds
        return seconds, min(most, unspent + _SECONDS_TO_IMPORT)

    def _seconds_owed(self) -> float:
        now = self._request.clock()
        return sum(
            len(each.waiting) * each.seconds_per_fold
            + sum(max(each.seconds_per_fold - (now - start), 0) for start in each.running.values())
            for each in self.candidates
        )

    def _candidate_of(self, task: Task) -> Candidate:
        return next(each for each in reversed(self.candidates) if each.name == task.candidate)

    def record(self, outcome: Outcome) -> None:
        candidate = self._candidate_of(outcome.task)
        number, fit = outcome.task.fold_number, outcome.result
        if self._cache and isinstance(fit, FoldFit) and not candidate.is_cut_short(number, fit):
            self._cache.keep(outcome, note_on(candidate, self._policy.n_folds))
        self._take_in(outcome)

    def _take_in(self, outcome: Outcome) -> None:
        task, result, candidate = outcome.task, outcome.result, self._candidate_of(outcome.task)
        del candidate.running[task.fold_number]
        candidate.seconds += outcome.seconds
        candidate.n_fits += not isinstance(result, Exception)
        if not isinstance(result, Exception):
            if not candidate.is_cut_short(task.fold_number, result):
                candidate.fits[task.fold_number] = task.fold, result
            if candidate.state == State.RUNNING:
                self._advance(candidate)
            self._fetch_if_member(candidate)
        elif candidate.state == State.RUNNING:
            state = (
                State.STOPPED if isinstance(result, TimeoutError | MemoryError) else State.FAILED
            )
            candidate.give_up(state, f"{task.describe()}: {type(result).__name__}: {result}")
            self._report(candidate)
        elif candidate.state == State.FINISHED:
            candidate.reason = f"a further fit failed: {type(result).__name__}: {result}"

    def _fetch_if_member(self, candidate: Candidate) -> None:
        """Now, since a model that was lost and must be fitted again could break the deadline."""
        if self._policy.shares.get(candidate.name, 0) >= LEAST_MINOR_SHARE:
            for _, fit in candidate.fits.values():
                loaded(fit.model)

    def _advance(self, candidate: Candidate) -> None:
        limit = self._request.seconds_per_model
        if candidate.bars and not candidate.is_busy:
            self._policy.judge(candidate)
        if candidate.learner.foreign and candidate.waiting and candidate.seconds >= limit:
            candidate.give_up(State.STOPPED, f"it used up its {limit:g} s")
        if candidate.state != State.RUNNING:
            self._report(candidate)
        elif not candidate.is_busy:
            self._finish(candidate)

    def _finish(self, candidate: Candidate) -> None:
        candidate.state = State.FINISHED
        predictions = candidate.gather(self._target)
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        target, predictions = self._target.take(rows), predictions[rows]
        start = self._request.clock()
        self._request.metric.score(target, predictions)
        self._scoring_seconds = min(self._scoring_seconds, self._request.clock() - start)
        self._are_shares_stale = self._request.is_timed
        self._report(
            candidate, smooth_metric(self._request.metric, target).score(target, predictions)
        )

    def _weigh_if_due(self) -> None:
        """Tell the policy who has weight, and keep back the time that the final weights need."""
        start = self._request.clock()
        if not self._are_shares_stale or (self._policy.is_racing and start < self._next_weighing):
            return
        finished = self._finished()
        predictions = {each.name: each.predictions for each in finished}
        most = max(1500, _MOST_CELLS_FOR_SHARES // self._target.width)
        table = out_of_fold(finished, predictions, self._target, self._splits.times)
        rows = table.usable_rows()  # candidates from a store can have more folds than the rest
        sample = rows[np.sort(sample_rows(len(rows), most))]
        weights = self._request.combiner.learn(table.take(sample)).weights_
        total = sum(weights.values()) or 1
        self._policy.shares = {name: weight / total for name, weight in weights.items()}
        seconds = self._request.clock() - start
        for each in finished:
            self._fetch_if_member(each)
        self._are_shares_stale, self._next_weighing = False, start + _REST_PER_WEIGHING * seconds
        self._set_reserve(seconds * len(rows) / len(sample), len(rows))

    def _set_reserve(self, combining_seconds: float, n_rows: int) -> None:
        request, metric = self._request, self._request.metric
        scorings = 0 if isinstance(metric, RowMetric) else 2 * N_RESAMPLES
        scorings += (N_PARTS + 1) * N_OPTIONS * metric.on_labels
        seconds = (N_PARTS + 1) * combining_seconds + scorings * self._scoring_seconds
        # Further folds will add rows, but for fewer candidates.
        seconds *= min(3, len(self._target) / n_rows)
        seconds += 0.03 + seconds_for_depth(
            request.budget, n_rows // self._policy.n_folds, self._target.width
        )
        seconds += _SECONDS_TO_STOP_PER_ROW * len(self._target)
        self._reserve = min(seconds, 0.5 * request.budget)

    def _report(self, candidate: Candidate, score: float = math.nan) -> None:
        request = self._request
        seconds = candidate.ended = self._request.clock() - request.started
        if request.on_progress is not None:
            metric = smooth_metric(request.metric, self._target).name
            outcome = score, candidate.state, candidate.reason
            request.on_progress(Progress(seconds, candidate.name, metric, *outcome))
