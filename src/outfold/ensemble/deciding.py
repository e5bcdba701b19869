"""Giving a stack a decision rule, and saying what its rule is."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from outfold.assessment.estimate import CrossFit
from outfold.assessment.operating_point import OperatingPoint, with_figures
from outfold.combiners.rules import Rule
from outfold.ensemble.predictor import Decision, Predictor
from outfold.ensemble.saved import NO_TABLE, SavedAssessment

if TYPE_CHECKING:
    from outfold.ensemble.combining import Stack

_NEEDS_PROBABILITIES = "A decision rule needs probabilities, which this stack does not give."


def decided(stack: Stack, rule: Rule) -> tuple[Stack, str]:
    """With what to say if the rule cannot be met, in which case it has the nearest threshold."""
    if not stack.has_probabilities:
        raise ValueError(_NEEDS_PROBABILITIES)
    if not len((fit := stack.cross_fit).rows) and rule.threshold is None:
        raise ValueError("There are too few held-out rows to choose a decision rule on.")
    factors, shortfall = rule.class_factors(fit.target, fit.predictions)
    # No held-out prediction has been through a correction, so a chosen threshold would not fit it.
    correction = stack.correction if rule.threshold is not None else None
    decision = Decision(stack.decision.classes, factors, rule)
    return replace(stack, decision=decision, correction=correction), shortfall


def decided_without_rows(
    predictor: Predictor, assessment: SavedAssessment, rule: Rule
) -> tuple[Predictor, SavedAssessment]:
    """What was measured at the earlier threshold is dropped, or says so."""
    classes, contents, estimate = (
        predictor.decision.classes,
        assessment.contents,
        assessment.estimate,
    )
    if not predictor.has_probabilities or classes is None:
        raise ValueError(_NEEDS_PROBABILITIES)
    if (factors := rule.given_factors(classes)) is None:
        raise ValueError(f"{NO_TABLE} This one can only be given a `threshold`.")
    decision = Decision(classes, factors, rule)
    curves = {name: each for name, each in contents.curves.items() if "confusion" not in name}
    if rule.position(classes) != predictor.decision.positive:
        curves.pop("precision_recall", None)
    if contents.is_scored_on_labels:
        estimate = replace(estimate, scope="at the threshold that it was fitted with")
    return replace(predictor, decision=decision), replace(
        assessment,
        estimate=estimate,
        contents=replace(
            contents, curves=curves, decision=described(decision, True, estimate.metric)
        ),
        recipe=assessment.recipe and assessment.recipe | {"decision": rule.as_plain()},
    )


def described(decision: Decision, has_probabilities: bool, metric_name: str) -> OperatingPoint:
    assert decision.classes is not None
    if not has_probabilities:
        return OperatingPoint("that its combiner chooses")
    reason = (
        "as it is then the likelier class" if len(decision.classes) == 2 else "that is likeliest"
    )
    if decision.rule is not None:
        reason = str(decision.rule)
    elif decision.class_factors is not None:
        reason = f"for the best {metric_name}"
    if len(decision.classes) > 2:
        return OperatingPoint(reason)
    threshold = decision.threshold if decision.positive else 1 - decision.threshold
    return OperatingPoint(reason, str(decision.classes[decision.positive]), threshold)


def measured(
    decision: Decision, has_probabilities: bool, metric_name: str, fit: CrossFit
) -> OperatingPoint | None:
    """None for a value."""
    if decision.classes is None:
        return None
    # A meta-learner may have a threshold of its own, which shows only in the classes it names.
    follows_them = decision.class_factors is not None or np.array_equal(
        fit.decisions.argmax(axis=1), fit.predictions.argmax(axis=1)
    )
    point = described(decision, has_probabilities and follows_them, metric_name)
    costs = np.array(decision.rule.costs) if decision.rule and decision.rule.costs else None
    return with_figures(point, fit, decision.positive, costs)
