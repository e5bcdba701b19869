"""A whole stack as a graph: its members, their combination, any correction, and the decision."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns.in_graph import GraphTable, dense_inputs
from outfold.combiners.meta_learner import MetaModel
from outfold.combiners.pool import VOTE_DECIMALS, Pool
from outfold.ensemble.predictor import Decision, Predictor, leaves_it_to_meta_learner
from outfold.ensemble.search_members import SearchMembers
from outfold.ensemble.user_members import UserMembers
from outfold.graph import Graph, NotExportable, Value, total
from outfold.learners.custom import CustomModel
from outfold.learners.estimator import EstimatorModel
from outfold.oof import Bag
from outfold.shipping import onnx_columns
from outfold.shipping.onnx_estimators import (
    Features,
    estimator_in_graph,
    features_of,
    meta_features,
)

_CURE = "Leave it out, with `exclude` or from your members, or use `outfold serve`."


def outputs_in(graph: Graph, predictor: Predictor, rows: Any) -> dict[str, Value]:
    """Adds the stack to the graph. Other libraries' estimators are tried on these `rows`."""
    members, combination = predictor.members, predictor.combination
    encoded, names, given = members.encode(rows), combination.members, None
    if isinstance(members, SearchMembers):
        table = onnx_columns.table_of(members.schema, graph)
        convert = partial(_found_model, table, encoded)
        outputs = {name: _member(name, members.merged_bags[name], convert) for name in names}
    else:
        assert isinstance(members, UserMembers)
        features = given = features_of(members, graph, encoded)
        for layer in members.layers[:-1]:
            convert = partial(estimator_in_graph, features)
            outputs = {name: _member(name, bag, convert) for name, bag in layer.items()}
            values = {name: bag.predict(features.rows) for name, bag in layer.items()}
            features = meta_features(outputs, values, members.classes, given, members.passthrough)
        convert = partial(estimator_in_graph, features)
        outputs = {name: _member(name, members.bags[name], convert) for name in names}
    decision = predictor.decision
    width = 1 if decision.classes is None else len(decision.classes)
    if not isinstance(combination, Pool):
        lasts, passed = members.outputs(encoded, names)
        features = meta_features(outputs, lasts, decision.classes, given, passed is not None)
        convert = partial(estimator_in_graph, features, method=predictor.method)
        combined = _member("the final estimator", Bag([combination.model]), convert)
    else:
        combined = _pooled(combination, outputs, width)
        if (correction := predictor.correction) is not None:
            combined = correction.in_graph(combined, outputs, table, width)
            combined = combined.at_least(0) if combination.is_never_negative else combined
    probabilities = {"probabilities": combined} if predictor.method == "predict_proba" else {}
    if probabilities and leaves_it_to_meta_learner(combination, decision.class_factors):
        combined = _own_classes(combination, features, combined)
    return {"prediction": _decided(decision, combined)} | probabilities


def _own_classes(meta: MetaModel, features: Features, probabilities: Value) -> Value:
    """Scores for what the meta-learner's `predict` names, which need not be its likeliest class."""
    convert = partial(estimator_in_graph, features, method="predict")
    try:
        return _member("the final estimator", Bag([meta.model]), convert)
    except NotExportable:  # skl2onnx does not take every type of label
        named, likeliest = (
            meta.model.predict(features.rows, method).argmax(axis=1)
            for method in ("predict", "predict_proba")
        )
        if not np.array_equal(named, likeliest):
            raise
        return probabilities


def _member(name: str, bag: Bag, convert: Callable[[Any], Value]) -> Value:
    try:
        parts = list(map(convert, bag.models))
    except NotExportable as error:
        raise NotExportable(f"{name!r} cannot be exported to ONNX: {error}. {_CURE}") from error
    shares = bag.all_shares / bag.all_shares.sum()
    return parts[0] if len(parts) == 1 else total(map(Value.__mul__, parts, shares, strict=True))


def _found_model(table: GraphTable, rows: Any, model: Any) -> Value:
    if isinstance(model, CustomModel) and model.inputs is not None:
        assert isinstance(model.model, EstimatorModel)
        matrix = dense_inputs(model.inputs, table).cast(float)
        return estimator_in_graph(
            Features(model.inputs.encode(rows).astype(float), matrix), model.model
        )
    if not hasattr(model, "in_graph"):
        raise NotExportable("its kind of model has no graph")
    output: Value = model.in_graph(table)
    return output


def _pooled(pool: Pool, outputs: Mapping[str, Value], width: int) -> Value:
    def on_scale(output: Value) -> Value:
        if pool.scale == "votes":
            return output.argmax().equals(np.arange(width)).cast(float)
        if pool.scale == "log1p":
            return (output.at_least(0) + 1).apply("Log")
        output = output if pool.floor_ is None else output.at_least(pool.floor_)
        return output.apply("Log") if pool.scale == "log" else output

    summed = total(on_scale(outputs[name]) * pool.weights_[name] for name in pool.members)
    summed = summed if pool.intercept_ is None else summed + pool.intercept_
    if pool.scale == "votes":
        return (summed * 10**VOTE_DECIMALS).apply("Round") / 10**VOTE_DECIMALS
    if pool.scale == "log1p":
        return summed.at_least(0).apply("Exp") - 1
    if pool.scale == "log":
        return summed.softmax()
    return summed.at_least(0) if pool.is_never_negative else summed


def labels_of(classes: Array) -> Array:
    """In a type that ONNX has: whole numbers, floats, booleans, or else strings."""
    kinds = {type(each) for each in classes.tolist()}
    if len(kinds) == 1 and kinds <= {int, float, bool}:
        return np.array(classes.tolist())
    return np.array(list(map(str, classes)), dtype=object)


def _decided(decision: Decision, outputs: Value) -> Value:
    if decision.classes is None:
        return outputs
    if (factors := decision.class_factors) is not None:
        outputs = outputs * factors if factors.ndim == 1 else outputs @ factors
    return outputs.argmax().looked_up(labels_of(decision.classes))
