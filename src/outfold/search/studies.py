"""One family's Optuna study. Importing Optuna is slow, so import this file late."""

from collections.abc import Mapping
from typing import Any

import optuna
from optuna.trial import TrialState

from outfold.search.spaces import Space

_RANDOM_TRIALS = 5
_MOST_ATTEMPTS = 40


class Study:
    def __init__(
        self, dimensions: Mapping[str, Any], seed: int, tried: Mapping[str, Any] | None = None
    ) -> None:
        self._space = Space(dimensions)
        self._guided = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
        self._random = optuna.samplers.RandomSampler(seed)
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._study = optuna.create_study()
        optuna.logging.set_verbosity(verbosity)
        self._open: dict[str, optuna.Trial] = {}
        self._tried = [self._space.point(tried or {})]

    def ask(self, name: str) -> dict[str, Any] | None:
        """Settings that have not been tried, or None if there seem to be no more."""
        for attempt in range(_MOST_ATTEMPTS):
            self._study.sampler = self._random if attempt else self._guided
            trial = self._study.ask(self._space.distributions)
            if trial.params not in self._tried:
                self._tried.append(trial.params)
                self._open[name] = trial
                return self._space.settings(trial.params)
            self._study.tell(trial, state=TrialState.FAIL)
        return None

    def tell(self, name: str, settings: Mapping[str, Any], loss: float) -> None:
        """The result of a trial, or of a starting candidate that the study never asked for."""
        if name in self._open:
            self._study.tell(self._open.pop(name), loss)
            return
        point = self._space.point(settings)
        self._tried.append(point)
        known = {key: self._space.distributions[key] for key in point}
        self._study.add_trial(optuna.create_trial(params=point, distributions=known, value=loss))
