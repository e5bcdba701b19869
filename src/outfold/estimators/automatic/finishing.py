"""From what a search found to its stack: the blend or a recipe's weights, then any correction."""

from dataclasses import replace

from outfold.combiners.combiner import Combiner
from outfold.combiners.fixed import Average, Vote
from outfold.combiners.for_metric import ForMetric
from outfold.combiners.pool import Pool
from outfold.ensemble.candidates import (
    Candidates,
)
from outfold.ensemble.choice import CombinerChoice
from outfold.ensemble.combining import Combining, Stack, combine
from outfold.learners.contract import Dataset
from outfold.metrics.contract import Metric
from outfold.search.correction import find_correction
from outfold.search.recipe import Recipe
from outfold.search.result import SearchResult
from outfold.states import State


def stack_of(
    candidates: Candidates,
    choice: CombinerChoice,
    found: SearchResult,
    recipe: Recipe | None,
    data: Dataset,
    budget: float,
) -> Stack:
    combining = Combining.of(candidates, choice)
    if recipe is None:
        stack = combine(combining)
    else:
        fixed = _recipes_combiner(recipe, found, combining.metric)
        stack = replace(combine(replace(combining, fixed=fixed)), sizes=recipe.sizes)
    # A correction minimises the default loss, and would undo a constraint or a threshold.
    is_default = choice.final_estimator is None and combining.metric.objective.kind == "default"
    is_free = not choice.is_monotone and stack.decision.class_factors is None
    is_wanted = recipe is None or recipe.has_correction
    if not (is_default and is_free and is_wanted and isinstance(stack.combination, Pool)):
        return stack
    outputs = {name: fit.held_out for name, fit in found.fits_on_it.items()}
    correction = find_correction(stack.combination, found.one_fold, outputs, data, budget)
    return replace(stack, correction=correction)


def _recipes_combiner(recipe: Recipe, found: SearchResult, metric: Metric) -> Combiner:
    for each in found.candidates:
        if each.state != State.FINISHED:
            raise ValueError(f"The recipe's member {each.name!r} {each.state}: {each.reason}")
    if recipe.combiner == "blend":
        return ForMetric(metric, recipe.weights)
    return Average(recipe.weights) if recipe.combiner == "average" else Vote("hard", recipe.weights)
