"""An automatic stack's leaderboard: every candidate, and the stacks made of them."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict

import pandas as pd
from threadpoolctl import threadpool_limits

from outfold.assessment.estimate import CrossFit, on_common_rows
from outfold.columns.table import Table
from outfold.estimators.base import Board, Standing
from outfold.metrics.contract import Metric
from outfold.oof import Bag

STACK_ALL, STACK_BEST_OF_FAMILY, STACK_CHOSEN = "stack_all", "stack_best_of_family", "stack_chosen"
STACK_ROWS = (STACK_ALL, STACK_BEST_OF_FAMILY, STACK_CHOSEN)


def time_predictions(bags: Mapping[str, Bag], sample: Table) -> dict[str, float]:
    """Milliseconds for 1,000 rows on one core, from one model of each bag that is at hand."""
    with threadpool_limits(1):
        return {name: _time_prediction(bag, sample) for name, bag in bags.items() if bag.is_at_hand}


def _time_prediction(bag: Bag, sample: Table) -> float:
    model = bag.models[0]
    model.predict(sample)  # the first call may parse the model
    start = time.perf_counter()
    model.predict(sample)
    return (time.perf_counter() - start) * len(bag.models) * 1e6 / len(sample)


def make_board(
    standings: Sequence[Standing],
    stacks: Mapping[str, list[str]],
    fits: Mapping[str, CrossFit],
    metrics: Sequence[Metric],
    weights: Mapping[str, float],
    milliseconds: Mapping[str, float],
) -> Board:
    """`stacks` gives each stack's members, and `fits` the predictions of each row that has any."""
    board = pd.DataFrame(map(asdict, standings)).set_index("name")
    board["predict_ms"] = pd.Series(milliseconds, dtype=float)
    for name, members in stacks.items():
        costs = board.loc[members, ["fits", "fit_seconds", "predict_ms"]].sum(skipna=False)
        board.loc[name] = {"family": "stack", "state": "finished", "reason": "", **costs}
    fits = dict(zip(fits, on_common_rows([*fits.values()]), strict=True))
    for metric in metrics:
        board[metric.name] = pd.Series({name: fit.score(metric) for name, fit in fits.items()})
    board["weight"] = pd.Series(weights, dtype=float)
    board = board.sort_values(
        metrics[0].name, ascending=not metrics[0].greater_is_better, kind="stable"
    )
    names = [metrics[0].name, "weight", *(metric.name for metric in metrics[1:])]
    columns = [*names, "family", "fits", "fit_seconds", "predict_ms", "state", "reason"]
    return dict(board.astype({"fits": int})[columns].reset_index().to_dict("list"))
