"""One candidate's progress through its folds."""

import math
import statistics
from collections import deque
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.folds import Fold
from outfold.learners.boosting import Boosting
from outfold.learners.builtin import PROGRESS, BuiltIn
from outfold.learners.contract import FoldFit, Learner
from outfold.learners.custom import CustomLearner
from outfold.learners.linear import Linear
from outfold.oof import Bag, OutOfFold, gather
from outfold.states import State
from outfold.target import Target

_MOST_COLUMNS_IN_FLOAT64 = 10
_ENOUGH_REFITS = 2
_REFIT_OVER_ALL_FOLDS = 2.5
_LEAST_PROGRESS = 0.8  # of a refit, beside that of the fold fits


@dataclass(eq=False)
class Candidate:
    name: str
    family: str
    learner: BuiltIn | CustomLearner
    waiting: deque[int]
    expected_seconds: float = 0.0  # per fold
    allowed_seconds: float = math.inf
    state: State = State.RUNNING
    reason: str = ""
    running: dict[int, float] = field(default_factory=dict)  # when each fold was started
    fits: dict[int, tuple[Fold, FoldFit]] = field(default_factory=dict)
    seconds: float = 0.0
    predictions: Array = field(default_factory=lambda: np.empty(0))
    n_fits: int = 0
    ended: float = 0.0  # seconds into the search
    entry: str = ""  # of the portfolio
    completeness: float = 1.0  # below 1 if it was cut down to fit its time
    is_trial: bool = False
    earlier_folds: int = 0  # if it is from a store, the folds of the race that it ran in
    bars: dict[int, float] = field(default_factory=dict)  # a trial's rungs ahead, and loss to beat
    held_back: list[int] = field(default_factory=list)
    asked: set[int] = field(init=False)

    def __post_init__(self) -> None:
        self.asked = set(self.waiting)

    def ask(self, fold_number: int) -> None:
        self.asked.add(fold_number)
        self.waiting.append(fold_number)

    def hold_back(self, rung: int) -> None:
        """Run only the first `rung` folds for now."""
        self.held_back, self.waiting = list(self.waiting), deque()
        self.release(rung)

    def release(self, rung: int | None) -> None:
        """Go on to `rung` folds, or with None to everything that was held back."""
        while self.held_back and (rung is None or 0 <= self.held_back[0] < rung):
            self.waiting.append(self.held_back.pop(0))

    def settings(self) -> dict[str, Any]:
        learner = self.learner
        return asdict(learner) if isinstance(learner, BuiltIn) else learner.all_settings()

    @property
    def next_fold(self) -> int:
        return max(self.asked) + 1

    @property
    def refits_asked(self) -> int:
        return -min(0, *self.asked)

    @property
    def most_refits(self) -> int:
        return self.learner.most_refits if isinstance(self.learner, BuiltIn) else 1

    @property
    def has_fold_fits(self) -> bool:
        return any(number >= 0 for number in self.fits)

    @property
    def is_busy(self) -> bool:
        return bool(self.waiting or self.running)

    @property
    def seconds_per_fold(self) -> float:
        return self.seconds / self.n_fits if self.n_fits else self.expected_seconds

    @property
    def seconds_promised(self) -> float:
        """What it has taken, and what the fits that it was asked for will take."""
        return self.seconds + (len(self.waiting) + len(self.running)) * self.seconds_per_fold

    def give_up(self, state: State, reason: str) -> None:
        self.state, self.reason = state, reason
        self.waiting.clear()

    def drop(self, reason: str) -> None:
        """A long search drops thousands, so their models are freed."""
        self.give_up(State.DROPPED, reason)
        self.predictions = np.empty(0)
        self.fits = {n: (fold, replace(fit, model=Bag([]))) for n, (fold, fit) in self.fits.items()}

    def learnt(self, key: str) -> float:
        """The median of something that the fold fits noted, and always one of their values."""
        return statistics.median_high(fit.learnt[key] for _, fit in self._fold_fits())

    def is_cut_short(self, fold_number: int, fit: FoldFit) -> bool:
        """No held-out rows would show that a refit that ran out of time is worse than its folds."""
        if fold_number >= 0 or PROGRESS not in fit.learnt:
            return False
        return fit.learnt[PROGRESS] < _LEAST_PROGRESS * (self.learnt(PROGRESS) or 1)

    def learner_for(self, fold_number: int) -> Learner:
        learner = self.learner
        if not isinstance(learner, BuiltIn):
            return learner
        learner = replace(learner, seed=(learner.seed + fold_number) % 2**31)
        return learner.for_refit(self.learnt("best")) if fold_number < 0 else learner

    def gather(self, target: Target) -> Array:
        dtype = float if target.width <= _MOST_COLUMNS_IN_FLOAT64 else np.float32
        self.predictions = gather(self._fold_fits(), target, dtype)
        return self.predictions

    def bag(self) -> Bag:
        """Refits beat fold models, which are kept only while there are too few refits."""
        folds = self._fold_fits()
        refits = [self.fits[number][1].model for number in sorted(self.fits)[::-1] if number < 0]
        if refits and (folds[0][0].ordered or len(refits) >= min(self.most_refits, _ENOUGH_REFITS)):
            return Bag(refits)
        if folds[0][0].ordered:  # earlier folds saw only the distant past
            return Bag([max(folds, key=lambda each: len(each[0].train))[1].model])
        shares = [_REFIT_OVER_ALL_FOLDS] * len(refits) + [1 / len(folds)] * len(folds)
        return Bag([*refits, *(fit.model for _, fit in folds)], np.array(shares))

    def _fold_fits(self) -> list[tuple[Fold, FoldFit]]:
        return [self.fits[number] for number in sorted(self.fits) if number >= 0]


def out_of_fold(
    candidates: list[Candidate], predictions: dict[str, Array], target: Target, times: Array | None
) -> OutOfFold:
    """The table of these predictions, with what a blend should know of every candidate."""
    families = {each.name: each.family for each in candidates}
    unbounded = frozenset(each.name for each in candidates if _is_unbounded(each.learner))
    methods = dict.fromkeys(predictions, "predict_proba")
    return OutOfFold(predictions, methods, target, times, families, unbounded)


def _is_unbounded(learner: Learner) -> bool:
    if isinstance(learner, Boosting):
        return learner.starts_linear
    return isinstance(learner, Linear) and learner.method != "path"
