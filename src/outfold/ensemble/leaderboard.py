"""The leaderboard: every candidate, and for a search the stacks made of them."""

import time
from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd
from threadpoolctl import threadpool_limits

from outfold.assessment.estimate import on_common_rows
from outfold.columns.table import Table
from outfold.ensemble import variants
from outfold.ensemble.candidates import Board, Origin
from outfold.ensemble.combining import Stack
from outfold.ensemble.search_members import SearchMembers
from outfold.metrics.lookup import usual_metrics
from outfold.oof import Bag, OutOfFold


def leaderboard_of(stack: Stack) -> Board:
    candidates, metric = stack.candidates, stack.combining.metric
    if isinstance(candidates.members, SearchMembers):
        return _of_search(stack, candidates.members)
    board = pd.DataFrame(candidates.records).set_index("name").drop(columns=["family", "ended"])
    if candidates.origin is Origin.OUTSIDE:
        metric = stack.combining.choice.judge_for(candidates.layers)
        board = board.drop(columns=["fits", "fit_seconds"])
    else:
        for table in filter(
            lambda each: len(each.target), map(OutOfFold.usable, candidates.layers)
        ):
            for name, values in table.predictions.items():
                board.loc[name, "score"] = metric.score(table.target, values)
    board["state"] = board["state"].map(str)
    board.insert(1, "weight", pd.Series(stack.weights, dtype=float))
    ascending = [True, not metric.greater_is_better]
    board = board.sort_values(["layer", "score"], ascending=ascending, kind="stable")
    if board["layer"].max() == 1:
        del board["layer"]
    return dict(board.rename(columns={"score": metric.name}).reset_index().to_dict("list"))


def _time_predictions(bags: Mapping[str, Bag], sample: Table) -> dict[str, float]:
    """Milliseconds for 1,000 rows on one core, from one model of each bag that is loaded."""
    with threadpool_limits(1):
        return {name: _time_prediction(bag, sample) for name, bag in bags.items() if bag.is_loaded}


def _time_prediction(bag: Bag, sample: Table) -> float:
    model = bag.models[0]
    model.predict(sample)  # the first call may parse the model
    start = time.perf_counter()
    model.predict(sample)
    return (time.perf_counter() - start) * len(bag.models) * 1e6 / len(sample)


def _of_search(stack: Stack, everyone: SearchMembers) -> Board:
    candidates, first = stack.candidates, stack.combining.metric
    metrics = [
        first,
        *(each for each in usual_metrics(candidates.target) if each.name != first.name),
    ]
    rows = dict.fromkeys(
        [variants.own_row(stack), variants.STACK_ALL, variants.STACK_BEST_OF_FAMILY]
    )
    models = {
        name: variants.extracted(stack, name) for name in [*rows, *candidates.table.predictions]
    }
    stacks = {name: models[name].combination.members for name in rows}
    fits = {name: model.cross_fit for name, model in models.items()}
    weights = stack.weights and dict.fromkeys(everyone.bags, 0.0) | stack.weights
    board = pd.DataFrame(map(asdict, candidates.records)).set_index("name")
    assert everyone.sample is not None
    board["predict_ms"] = pd.Series(_time_predictions(everyone.bags, everyone.sample), dtype=float)
    for name, members in stacks.items():
        costs = board.loc[members, ["fits", "fit_seconds", "predict_ms"]].sum(skipna=False)
        board.loc[name] = {"family": "stack", "state": "finished", "reason": "", **costs}
    fits = dict(zip(fits, on_common_rows([*fits.values()]), strict=True))
    for metric in metrics:
        board[metric.name] = pd.Series({name: fit.score(metric) for name, fit in fits.items()})
    board["state"] = board["state"].map(str)
    board["weight"] = pd.Series(weights, dtype=float)
    board = board.sort_values(
        metrics[0].name, ascending=not metrics[0].greater_is_better, kind="stable"
    )
    names = [metrics[0].name, "weight", *(metric.name for metric in metrics[1:])]
    columns = [*names, "family", "fits", "fit_seconds", "predict_ms", "state", "reason"]
    return dict(board.astype({"fits": int})[columns].reset_index().to_dict("list"))
