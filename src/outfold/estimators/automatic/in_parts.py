"""Fitting on a Dask table: the sample that the search gets, and which of its rows are held out."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.roles import Roles
from outfold.columns.schema import Schema
from outfold.estimators.automatic.problem import Problem
from outfold.extras import require_extra
from outfold.folds import Fold
from outfold.partitions import sampling
from outfold.partitions.enlarging import Rest
from outfold.partitions.source import GROUP, TARGET, WEIGHT, Workers, joined
from outfold.partitions.survey import survey
from outfold.search.splits import Splits
from outfold.target import Target

_MOST_ROWS, _FEWEST_ROWS = 160_000, 3000  # of the sample
_MOST_BYTES = 40e6
_ROWS_TO_TIME = 40_000
_HELD_OUT_SHARE, _LATEST_SHARE = 0.25, 0.06  # of the sample


class Sample:
    """A table that is small enough is its own sample, and is then fitted as any other."""

    def __init__(
        self,
        given: tuple[Any, ...],
        roles: Roles,
        classify: bool,
        seed: int,
        client: Any,
        n_jobs: int | None,
    ) -> None:
        require_extra("distributed", "dask")
        self._rows, self._roles, self._workers = joined(*given), roles, Workers.of(client, n_jobs)
        rows, workers = self._rows, self._workers
        self._survey = found = survey(given[0], given[1], classify, workers)
        self.is_whole = found.n_bytes <= workers.bytes_to_gather or found.n_rows <= 2 * _FEWEST_ROWS
        if self.is_whole:
            frame = pd.concat(workers.compute(rows.to_delayed()))
        else:
            roles.read("group_column", pd.DataFrame(columns=rows.columns))  # which must be there
            self._keys = sampling.Keys.of(rows, found, roles.group_column, seed, workers)
            wanted = min(_MOST_BYTES, workers.bytes_to_gather) / found.n_bytes * found.n_rows
            self._share = min(np.clip(wanted, _FEWEST_ROWS, _MOST_ROWS) / found.n_rows, 0.5)
            started = time.perf_counter()
            frame = sampling.draw(
                rows, self._keys, self._share, sampling.rare_levels(found, self._share), workers
            )
            self._seconds = time.perf_counter() - started
            self._rows_to_time = frame[:: len(frame) // _ROWS_TO_TIME + 1].copy()
            self._own_keys = frame.pop(sampling.KEY).to_numpy()
        y, weights, groups = (
            frame.pop(name) if name in frame else None for name in (TARGET, WEIGHT, GROUP)
        )
        assert y is not None
        self.arguments = frame, y.rename(given[1].name), weights, groups

    @property
    def all_levels(self) -> dict[str, pd.Series]:
        return {} if self.is_whole else self._survey.counts

    def refuse(self, cv: Any, validation: Any) -> None:
        is_own = isinstance(cv, str) and validation is None and self._roles.fold_column is None
        if not (self.is_whole or is_own):
            raise ValueError(
                "A table that is fitted in parts holds out one sample of its own, so it takes "
                "no folds "
                "and no validation table. A group column or a time column can guide that."
            )

    def split(
        self, problem: Problem, schema: Schema, seed: int
    ) -> tuple[Callable[[Target], Splits], Rest]:
        frame, _, _, groups = self.arguments
        groups = self._roles.given_or_read(groups, "groups", "group_column", frame)
        times, held_share = problem.ranks_in_time(), _HELD_OUT_SHARE * self._share
        time_at, barred = None, None
        if times is None:
            is_held = self._own_keys < held_share
            fold = Fold(np.flatnonzero(~is_held), np.flatnonzero(is_held))
        else:
            if (time_at := next(iter(schema.places.get(problem.time_name, [])), None)) is None:
                raise ValueError(
                    f"The time column {problem.time_name!r} must be a number or a date that varies."
                )
            fold, held_share = self._latest(times), 0.0
            if groups is not None:
                barred = groups.iloc[fold.held_out].unique()
                fold = replace(fold, train=fold.train[~groups.iloc[fold.train].isin(barred)])
        if not (len(fold.train) and len(fold.held_out)):
            raise ValueError(
                "No rows can be held out: the groups are too few or too large, or every "
                "earlier row "
                "shares its time or its group with the latest ones."
            )
        rest = Rest(
            self._rows,
            self._survey,
            self._keys,
            self._workers,
            self._roles,
            held_share,
            time_at,
            barred,
            self._seconds,
            self._rows_to_time,
        )
        return partial(Splits, seed=seed, folds=[fold], times=times), rest

    def _latest(self, times: Array) -> Fold:
        """Rows that were drawn for being rare would bias the score, so none is held out."""
        order, is_fair = np.argsort(times, kind="stable"), self._own_keys < self._share
        is_late = times[order] >= np.quantile(times[is_fair], 1 - _LATEST_SHARE)
        return Fold(order[~is_late], order[is_late & is_fair[order]], ordered=True)
