"""A search as an executor sees it: it hands out the policy's tasks and keeps their results."""

import math
import time

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.assessment.estimate import N_PARTS, N_RESAMPLES
from outfold.execution.tasks import Outcome, Task
from outfold.metrics import RowMetric
from outfold.oof import OutOfFold
from outfold.search.candidate import Candidate
from outfold.search.depth import seconds_for_depth
from outfold.search.policy import Policy
from outfold.search.request import Progress, Request
from outfold.search.splits import Splits
from outfold.target import Target

_MOST_CELLS_FOR_SHARES = 60_000
# Learners aim to end this long before the deadline, so that their results arrive in time.
_MARGIN = 0.06


class Search:
    def __init__(self, request: Request, policy: Policy, splits: Splits, target: Target) -> None:
        self._request, self._policy, self._splits, self._target = request, policy, splits, target
        self._reserve = 0.03  # for the final combiner, the estimate and any correction
        self._scoring_seconds = math.inf
        self.candidates = policy.candidates
        for name, learner in request.extras.items():
            self.candidates.append(Candidate(name, "", learner, policy.first_folds()))

    def _seconds_left(self) -> float:
        request = self._request
        return request.started + request.budget - self._reserve - time.perf_counter()

    def _finished(self) -> list[Candidate]:
        return [each for each in self.candidates if each.state == "finished"]

    def is_finished(self) -> bool:
        if self._seconds_left() <= 0 and self._finished():
            return True
        if self._policy.is_racing or any(each.is_busy for each in self.candidates):
            return False
        return not self._policy.extend_member(self._seconds_left() - _MARGIN)

    def next_task(self, foreign_allowed: bool) -> Task | None:
        left = self._seconds_left() - _MARGIN
        candidate = self._waiting_candidate(foreign_allowed)
        if candidate is None:
            if entrant := self._policy.start_next(left, self._seconds_owed()):
                self.candidates.append(entrant)
            elif not self._policy.extend_member(left):
                return None
            candidate = self._waiting_candidate(foreign_allowed)
        if candidate is None:
            return None
        seconds = self._allowance(candidate, left)
        number = candidate.waiting.popleft()
        candidate.running[number] = time.perf_counter()
        learner = candidate.learner_for(number)
        return Task(candidate.name, number, learner, self._splits[number], seconds)

    def _waiting_candidate(self, foreign_allowed: bool) -> Candidate | None:
        for each in self.candidates:
            if not each.waiting or (each.learner.foreign and not foreign_allowed):
                continue
            # A refit needs what the folds learnt. An unproven user's estimator gets one core.
            must_wait = each.waiting[0] < 0 or (each.learner.foreign and not each.fits)
            if not (must_wait and each.running and each.state == "running"):
                return each
        return None

    def _allowance(self, candidate: Candidate, left: float) -> float:
        """Seconds for one fold, such that the candidate's other folds can finish too."""
        turns = math.ceil(len(candidate.waiting) / self._request.cores)
        seconds = min(
            candidate.allowed_seconds * (1.3 if candidate.waiting[0] < 0 else 1), left / turns
        )
        if candidate.learner.foreign:
            # Stopping it loses the whole candidate, so it is only stopped once that is certain.
            return max(left / turns if not candidate.fits else left, 1.0)
        return max(seconds, 0.02)

    def _seconds_owed(self) -> float:
        now = time.perf_counter()
        return sum(
            len(each.waiting) * each.seconds_per_fold
            + sum(max(each.seconds_per_fold - (now - start), 0) for start in each.running.values())
            for each in self.candidates
        )

    def record(self, outcome: Outcome) -> None:
        task, result = outcome.task, outcome.result
        candidate = next(each for each in self.candidates if each.name == task.candidate)
        del candidate.running[task.fold_number]
        usual_seconds = candidate.seconds_per_fold
        candidate.seconds += outcome.seconds
        if not isinstance(result, Exception):
            # No held-out rows would show that a refit with too little time is worse than its folds.
            is_rushed = task.fold_number < 0 and task.seconds < 0.8 * usual_seconds
            if not is_rushed:
                candidate.fits[task.fold_number] = task.fold, result
            if candidate.state == "running" and not candidate.is_busy:
                self._finish(candidate)
        elif candidate.state == "running":
            state = "stopped" if isinstance(result, TimeoutError) else "failed"
            candidate.give_up(state, f"{task.describe()}: {type(result).__name__}: {result}")
            self._report(candidate)
        elif candidate.state == "finished":
            candidate.reason = f"a further fit failed: {type(result).__name__}: {result}"

    def _finish(self, candidate: Candidate) -> None:
        candidate.state = "finished"
        predictions = candidate.gather(self._target)
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        start = time.perf_counter()
        candidate.score = self._request.metric.score(self._target.take(rows), predictions[rows])
        self._scoring_seconds = min(self._scoring_seconds, time.perf_counter() - start)
        if self._request.is_timed:
            self._set_reserve(self._update_shares(rows), len(rows))
        self._report(candidate)

    def _update_shares(self, rows: Array) -> float:
        """Tell the policy who has weight. Returns the seconds that all these rows would take."""
        start = time.perf_counter()
        predictions = {each.name: each.predictions for each in self._finished()}
        most = max(1500, _MOST_CELLS_FOR_SHARES // self._target.width)
        sample = rows[sample_rows(len(rows), most)]
        table = OutOfFold(predictions, {}, self._target).take(sample)
        weights = self._request.combiner.learn(table).weights_
        total = sum(weights.values()) or 1
        self._policy.shares = {name: weight / total for name, weight in weights.items()}
        return (time.perf_counter() - start) * len(rows) / len(sample)

    def _set_reserve(self, combining_seconds: float, n_rows: int) -> None:
        request, n_finished = self._request, len(self._finished())
        scorings = n_finished + (0 if isinstance(request.metric, RowMetric) else N_RESAMPLES)
        seconds = (N_PARTS + 1) * combining_seconds + scorings * self._scoring_seconds
        # Further folds will add rows, but for fewer candidates.
        seconds *= min(2, len(self._target) / n_rows)
        seconds += 0.03 + seconds_for_depth(
            request.budget, n_rows // self._policy.n_folds, self._target.width
        )
        self._reserve = min(seconds, 0.5 * request.budget)

    def _report(self, candidate: Candidate) -> None:
        request = self._request
        if request.on_progress is not None:
            seconds, metric = time.perf_counter() - request.started, request.metric.name
            outcome = candidate.score, candidate.state, candidate.reason
            request.on_progress(Progress(seconds, candidate.name, metric, *outcome))
