"""Why a stack works: what its members add, how it grew, and which columns it uses."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.assessment.diversity import Diversity, measure_diversity
from outfold.assessment.estimate import CrossFit, cross_fit
from outfold.assessment.explanation import Probe
from outfold.combiners.combiner import Combiner
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.pool import Pool
from outfold.deferred import safe_indexing
from outfold.ensemble.combining import Stack
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.search_members import SearchMembers
from outfold.metrics.contract import Metric
from outfold.oof import OutOfFold
from outfold.report.contents import Timeline

_MOST_CELLS_TO_REFIT = 12_000  # for each of the many blends that are fitted again
_USUAL_MEMBERS = 20
_MOST_CELLS_FOR_DIVERSITY = 200_000
_N_MOMENTS = 5


def diversity_of(stack: Stack, judge: Metric) -> Diversity:
    fit, members, whole = stack.cross_fit, stack.combination.members, stack.combining.table
    if not len(fit.rows):
        raise ValueError("There are too few held-out rows to measure diversity.")
    most = max(_MOST_CELLS_FOR_DIVERSITY // whole.target.width, 1000)
    sample = sample_rows(len(fit.rows), most)
    table = whole.only(members).take(fit.rows[sample])
    weights = stack.weights or dict.fromkeys(members, 1)
    subsets = [members, *([name for name in members if name != left] for left in members)]
    scores = np.array([_cross_fit_of(stack, whole, each, judge).score(judge) for each in subsets])
    return measure_diversity(
        table.predictions,
        np.array([weights[name] for name in members], dtype=float),
        fit.predictions[sample],
        table.target,
        stack.has_probabilities and set(table.methods.values()) == {"predict_proba"},
        (scores[1:] - scores[0]) * (-1 if judge.greater_is_better else 1),
    )


def timeline_of(stack: Stack, judge: Metric) -> Timeline:
    """Each candidate's score when it ended, and that of a stack of those so far."""
    candidates, table = stack.candidates, stack.combining.table
    table = candidates.table if table is candidates.contenders else table
    ends = {each.name: each.ended for each in candidates.records if each.name in table.predictions}
    order = sorted(ends, key=ends.__getitem__)
    counts = np.unique(np.geomspace(1, len(order), _N_MOMENTS).round().astype(int)).tolist()
    fits = [_cross_fit_of(stack, table, order[:count], judge) for count in counts]
    sample = table.take(fits[0].rows)
    singles = [[ends[name], judge.score(sample.target, sample.predictions[name])] for name in order]
    stacks = [[ends[order[n - 1]], fit.score(judge)] for n, fit in zip(counts, fits, strict=True)]
    return Timeline(judge.name, np.transpose(singles), np.transpose(stacks))


def probe_of(stack: Stack, judge: Metric) -> Probe:
    """Held-out rows, and the stack as it would be without having seen them."""
    candidates, combining, combination = stack.candidates, stack.combining, stack.combination
    if candidates.held_out is None:
        raise ValueError("Explanations need a table with columns.")
    X, rows = candidates.held_out
    if not isinstance(combination, Pool):  # a meta-learner can learn these rows by heart
        usable = candidates.rows_to_combine(combining.table)
        rows = rows[: len(usable) // 2]
        combination = combining.learn(usable[~np.isin(usable, rows)])
        X = safe_indexing(X, np.arange(len(rows)))
    members = replace(stack, combination=combination).predictor.members
    predictor = Predictor(members.with_bags(candidates.fold_models), combination, stack.decision)
    method = "predict_proba" if stack.has_probabilities else "predict"
    columns = members.used_columns(X)
    encode: Callable[[Any], Any] = members.encode
    inputs, places = X, cast(Mapping[str, Any], columns)
    if isinstance(members, SearchMembers) and members.has_plain_columns:
        schema = members.schema
        inputs, places, encode = (
            schema.as_matrix(members.encode(X)),
            schema.places,
            schema.from_matrix,
        )
    return Probe(
        X,
        columns,
        inputs,
        places,
        candidates.target.take(rows),
        lambda changed: predictor.outputs_of_encoded(encode(changed), method, candidates.n_jobs),
        judge,
    )


def _cross_fit_of(stack: Stack, table: OutOfFold, names: list[str], judge: Metric) -> CrossFit:
    """Of a stack of only these candidates, on a sample of the rows."""
    target, choice = table.target, stack.combining.choice
    crowding = max(len(stack.combination.members) / _USUAL_MEMBERS, 1)
    most, rows = int(_MOST_CELLS_TO_REFIT / max(target.width, 2) / crowding), table.usable_rows()
    rows = rows[sample_rows(len(rows), max(most, 600))]
    combiner, subset = choice.combiner(stack.combining.table), table.only(names)
    if isinstance(combiner, Average | Vote) or not names:
        return cross_fit(table, judge, _fixed_pool(stack, table, names), rows)
    if not isinstance(combiner, Combiner):  # a meta-learner may expect every column
        constant = np.broadcast_to(target.baseline(), (len(target), target.width))
        outputs = {n: each if n in names else constant for n, each in table.predictions.items()}
        subset = replace(table, predictions=outputs)
    choice = replace(choice, metric=choice.metric and judge)
    combining = replace(stack.combining, choice=choice, table=subset)
    return cross_fit(table, judge, combining.cross_predict, rows)


def _fixed_pool(stack: Stack, table: OutOfFold, names: list[str]) -> Any:
    """Predicts with these members' own weights, scaled to one; with none, the baseline."""
    weights = {name: stack.weights.get(name, 0) for name in names}
    total, combination = sum(weights.values()), stack.combination

    def predict(train: Array, test: Array) -> tuple[Array, Array]:
        combined = np.tile(table.target.take(train).baseline(), (len(test), 1))
        if total and isinstance(combination, Pool):
            pool = Pool({name: each / total for name, each in weights.items()}, combination.scale)
            combined = pool.combine(table.only(names).take(test).predictions)
        return combined, combined

    return predict
