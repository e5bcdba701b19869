"""Other stacks of the same candidates: with another combiner, of one candidate, or faster."""

import math
from dataclasses import replace
from typing import Any

import pandas as pd

from outfold.assessment.estimate import on_common_rows
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.trimming import Price
from outfold.ensemble import latency
from outfold.ensemble.candidates import Board
from outfold.ensemble.choice import BEST_OF_FAMILY
from outfold.ensemble.combining import Combining, LatencyBudget, Stack, all_members, combine
from outfold.figures import near_match

STACK_ALL, STACK_BEST_OF_FAMILY, STACK_CHOSEN = "stack_all", "stack_best_of_family", "stack_chosen"
STACK_ROWS = (STACK_ALL, STACK_BEST_OF_FAMILY, STACK_CHOSEN)
NO_ROWS_TO_TIME = "Latency is measured on the rows of a table. Give X as an array or a frame."
_HEADROOM = 0.85  # of a latency limit, as timings vary from run to run
_MOST_ATTEMPTS = 6
_STEP = 1.7  # between the frontier's latencies


def recombined(stack: Stack, final_estimator: Any, only: str | None = None) -> Stack:
    choice = replace(stack.combining.choice, final_estimator=final_estimator, fit_params={})
    combining = Combining.of(stack.candidates, choice)
    return combine(
        combining if only is None else replace(combining, table=combining.table.only([only]))
    )


def own_row(stack: Stack) -> str:
    return STACK_ALL if stack.combining.is_default else STACK_CHOSEN


def extracted(stack: Stack, name: str) -> Stack:
    """A row of the leaderboard."""
    table, records = stack.candidates.table, {each.name: each for each in stack.candidates.records}
    rows = {STACK_ALL: None} | ({STACK_BEST_OF_FAMILY: BEST_OF_FAMILY} if table.families else {})
    if table.methods.get(name) == "decision_function":
        raise ValueError(f"{name!r} gives no probabilities. Its models are in named_estimators_.")
    if name in table.predictions:
        is_labels = table.methods[name] == "predict" and not table.target.is_regression
        return recombined(stack, Vote() if is_labels else Average(), only=name)
    if name in (STACK_CHOSEN, own_row(stack)):
        return stack
    if name in rows:
        return recombined(stack, rows[name])
    if name not in records:
        hint = near_match(str(name), [*records, *rows, STACK_CHOSEN])
        raise ValueError(f"The leaderboard has no row {name!r}{hint}.")
    if records[name].layer < len(stack.candidates.layers):
        raise ValueError(f"{name!r} feeds a later layer. Its models are in named_estimators_.")
    state, reason = records[name].state, records[name].reason
    raise ValueError(f"{name!r} has no model to take out. It is {state}: {reason}.")


def within(stack: Stack, limit: float) -> tuple[Stack, str]:
    """The best stack that is measured to meet the limit; or else the fastest, and what to say."""
    if math.isinf(limit) or (stack := _cut_down(stack, limit)).latency_ms <= limit:
        return stack, ""
    if not _can_be_cut(stack):
        return stack, (
            f"A row takes {stack.latency_ms:.2g} ms, which is over {limit:g} ms. A stack with "
            "given weights, decision values or passthrough columns cannot be cut down."
        )
    return stack, (
        f"No stack predicts a row within {limit:g} ms. The fastest takes "
        f"{stack.latency_ms:.2g} ms on this machine."
    )


def _cut_down(stack: Stack, limit: float) -> Stack:
    goal = _HEADROOM * limit
    if math.isnan(stack.latency_ms):
        raise ValueError(NO_ROWS_TO_TIME)
    if stack.latency_ms <= goal or not _can_be_cut(stack):
        return stack
    prices = _prices(stack, only_loaded=False)
    cheapest = min(each.costs[0] for each in prices.values())
    milliseconds = goal - latency.median_ms(
        stack.predictor.members.encode, stack.candidates.single_rows
    )
    for attempt in range(_MOST_ATTEMPTS):
        cut = _allowed(stack, prices, milliseconds if attempt < _MOST_ATTEMPTS - 1 else 0)
        if cut.latency_ms <= goal or milliseconds <= cheapest:
            break
        milliseconds = _cost(cut, prices) * min(goal / cut.latency_ms, 0.95) ** (1 + attempt)
    return cut


def frontier(stack: Stack) -> Board:
    """The default blend, and each faster stack that no other beats."""
    distinct = [stack]
    if stack.combining.choice.can_pool(stack.candidates.table):
        whole = extracted(stack, STACK_ALL) if not stack.combining.is_default else stack
        prices = _prices(whole, only_loaded=True)
        cheapest = min(each.costs[0] for each in prices.values())
        count = math.ceil(math.log(max(_cost(whole, prices) / cheapest, 1), _STEP))
        stacks = [_allowed(whole, prices, cheapest * _STEP**step) for step in range(count)]
        smaller = {str(each.sizes): each for each in stacks if _counts(each) != _counts(whole)}
        distinct = [*smaller.values(), whole]
    metric = distinct[-1].combining.metric
    fits = on_common_rows([each.unseen(stack.under_rule(each.cross_fit)) for each in distinct])
    rows = [
        {
            "latency_ms": each.latency_ms,
            metric.name: fit.score(metric),
            "models": sum(_counts(each).values()),
            "members": ", ".join(each.combination.members),
        }
        for each, fit in zip(distinct, fits, strict=True)
    ]
    table = pd.DataFrame(rows).sort_values("latency_ms")
    losses = table[metric.name] * (-1 if metric.greater_is_better else 1)
    is_better = ~(losses >= losses.cummin().shift()) | (table.index == len(rows) - 1)
    return dict(table[is_better].to_dict("list"))


def _can_be_cut(stack: Stack) -> bool:
    """Weights must be able to stand in for the stack, and none may be given for every member."""
    choice = stack.combining.choice
    has_given_weights = getattr(choice.final_estimator, "weights", None) is not None
    return choice.can_pool(stack.candidates.table) and not has_given_weights


def _prices(stack: Stack, only_loaded: bool) -> dict[str, Price]:
    candidates, members = stack.candidates, stack.combination.members
    if candidates.held_out is None:
        raise ValueError(NO_ROWS_TO_TIME)
    everyone = all_members(candidates)
    rows = everyone.rows_to_time(candidates.held_out[0])
    return {
        name: latency.price_by_clock(everyone.bags[name], rows, name in members)
        for name in candidates.table.predictions
        if name in members or not only_loaded or everyone.bags[name].is_loaded
    }


def _allowed(stack: Stack, prices: dict[str, Price], milliseconds: float) -> Stack:
    budget = LatencyBudget(prices, milliseconds)
    return combine(replace(stack.combining, table=stack.candidates.table, budget=budget))


def _counts(stack: Stack) -> dict[str, int]:
    """Of the models that predict, by member."""
    bags = stack.predictor.members.bags
    return {name: len(bags[name].models) for name in stack.combination.members}


def _cost(stack: Stack, prices: dict[str, Price]) -> float:
    return sum(prices[name].costs[n - 1] for name, n in _counts(stack).items() if name in prices)
