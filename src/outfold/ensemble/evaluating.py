"""Scoring a stack on labelled rows."""

from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.assessment.drift import describe_drift
from outfold.assessment.estimate import CrossFit, estimate_score
from outfold.assessment.evaluation import Evaluation
from outfold.columns.frames import as_frame
from outfold.columns.roles import Roles
from outfold.ensemble.deciding import measured
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.subgroups import by_subgroup, split_off
from outfold.metrics.for_classes import ACCURACY
from outfold.metrics.lookup import find_metric, usual_metrics
from outfold.notices import warn
from outfold.target import target_like


def evaluate(
    predictor: Predictor,
    X: Any,
    y: Any,
    weights: Any,
    metric: Any,
    constant: Array | None,
    n_jobs: int | None,
    by: Any = None,
) -> Evaluation:
    """Without the training rows' `constant`, the baseline is the best one on these rows."""
    members, decision, groups = predictor.members, predictor.decision, None
    X, column = (X, None) if by is None else split_off(X, by, predictor)
    encoded = members.encode(X)
    if members.roles != Roles():
        roles = members.roles.present_in(frame := as_frame(X))
        weights = roles.read("weight_column", frame) if weights is None else weights
        groups = roles.read("group_column", frame)
    predictions, decisions = predictor.outputs_and_decisions(encoded, n_jobs)
    count = len(predictions)
    if column is not None and len(column) != count:
        raise ValueError(f"`by` has {len(column):,} values, but X has {count:,} rows.")
    target = target_like(y, count, weights, decision.classes, groups)
    is_smooth = target.is_regression or predictor.has_probabilities
    metric = find_metric(metric, target)
    constants = np.tile(metric.constant(target) if constant is None else constant, (count, 1))
    fit = CrossFit(np.arange(count), target, predictions, decisions, constants)
    fit, others = fit.within(target.present), usual_metrics(target) if is_smooth else [ACCURACY]
    scores = {each.name: fit.score(each) for each in (metric, *others)}
    seen, drift = members.rows_seen(encoded), members.drift(encoded)
    subgroups = None
    if column is not None:
        drift.pop(str(column.name), None)
        metrics = [metric, *(each for each in others if each.name != metric.name)]
        subgroups = by_subgroup(fit, column, metrics, decision.positive)
    warn(*describe_drift(drift))
    point = measured(predictor.decision, is_smooth, metric.name, fit)
    return Evaluation(
        len(fit.rows), estimate_score(fit, metric), scores, seen, drift, point, subgroups
    )
