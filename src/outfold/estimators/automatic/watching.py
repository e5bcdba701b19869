"""Showing a search's progress."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

from outfold.figures import inert, plain_number
from outfold.metrics.contract import Metric
from outfold.progress import Bar
from outfold.search.request import Progress


class Watcher:
    """A bar with the best score so far, any lines that `verbose` asks for, and any callback."""

    def __init__(
        self,
        callback: Callable[[Progress], None] | None,
        verbose: int,
        metric: Metric,
        max_models: int | None,
    ) -> None:
        self._callback, self._verbose, self._bar = callback, verbose, Bar(max_models)
        self._sign, self._best = -1 if metric.greater_is_better else 1, math.inf

    def watching(self, seconds: float) -> AbstractContextManager[None]:
        """A callback is the user's own display, unless `verbose` asks for this one too."""
        is_wanted = self._verbose > 0 or (self._verbose == 0 and self._callback is None)
        return self._bar.shown(is_wanted, max(seconds, 0.1))

    def __call__(self, progress: Progress) -> None:
        self._bar.done += 1
        if self._sign * progress.score < self._best:
            self._best = self._sign * progress.score
            self._bar.note = (
                f"best {progress.metric} {plain_number(progress.score)}. Interrupt to keep it"
            )
        if self._callback is not None:
            self._callback(progress)
        if self._verbose > 0:
            self._bar.write(inert(progress))
