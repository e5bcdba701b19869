"""The leaderboard: every candidate, and for a search the stacks made of them."""

import time
from collections.abc import Mapping
from dataclasses import asdict

import pandas as pd
from threadpoolctl import threadpool_limits

from outfold.assessment.estimate import on_common_rows
from outfold.columns.table import Table
from outfold.combiners.decision import needs_class_factors
from outfold.ensemble import variants
from outfold.ensemble.candidates import Board, Origin
from outfold.ensemble.combining import Stack
from outfold.ensemble.search_members import SearchMembers
from outfold.metrics.contract import Metric
from outfold.metrics.lookup import usual_metrics
from outfold.oof import Bag, OutOfFold


def leaderboard_of(stack: Stack) -> Board:
    candidates = stack.candidates
    board = pd.DataFrame(map(asdict, candidates.records)).set_index("name")
    if isinstance(candidates.members, SearchMembers):
        return _of_search(stack, board, candidates.members)
    metric, unused = stack.combining.metric, ["family", "ended"]
    if candidates.origin is Origin.OUTSIDE:
        metric = stack.combining.choice.judge_for(candidates.layers)
        unused += ["fits", "fit_seconds"]
    else:
        for table in candidates.layers:
            for name, score in _scores(stack, table).items():
                board.loc[name, "score"] = score
    board = board.drop(columns=unused).rename(columns={"score": metric.name})
    if board["layer"].max() == 1:
        del board["layer"]
    return _ranked(board, metric, stack.weights)


def _scores(stack: Stack, table: OutOfFold) -> dict[str, float]:
    """A threshold is scored on rows that did not choose it, as `extract` would score it."""
    metric, usable = stack.combining.metric, table.usable()
    if not len(usable.target):
        return {}
    if needs_class_factors(metric) or (metric.on_labels and stack.decision.rule is not None):
        return {
            name: stack.cross_fit_alone(name, table).score(metric) for name in table.predictions
        }
    return {name: metric.score(usable.target, each) for name, each in usable.predictions.items()}


def _ranked(board: pd.DataFrame, metric: Metric, weights: Mapping[str, float]) -> Board:
    """Best first within any layers, with each weight after the first column."""
    board = board.assign(state=board["state"].map(str))
    board.insert(1, "weight", pd.Series(weights, dtype=float))
    board = board.sort_values(metric.name, ascending=not metric.greater_is_better, kind="stable")
    if "layer" in board:
        board = board.sort_values("layer", kind="stable")
    return dict(board.reset_index().to_dict("list"))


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


def _of_search(stack: Stack, board: pd.DataFrame, everyone: SearchMembers) -> Board:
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
    fits = {name: stack.under_rule(model.cross_fit) for name, model in models.items()}
    weights = stack.weights and dict.fromkeys(everyone.bags, 0.0) | stack.weights
    assert everyone.sample is not None
    board["predict_ms"] = pd.Series(_time_predictions(everyone.bags, everyone.sample), dtype=float)
    for name, members in stacks.items():
        costs = board.loc[members, ["fits", "fit_seconds", "predict_ms"]].sum(skipna=False)
        board.loc[name] = {"family": "stack", "state": "finished", "reason": "", **costs}
    fits = dict(zip(fits, on_common_rows([*fits.values()]), strict=True))
    for metric in metrics:
        board[metric.name] = pd.Series({name: fit.score(metric) for name, fit in fits.items()})
    names = [metric.name for metric in metrics]
    columns = [*names, "family", "fits", "fit_seconds", "predict_ms", "state", "reason"]
    return _ranked(board.astype({"fits": int})[columns], first, weights)
