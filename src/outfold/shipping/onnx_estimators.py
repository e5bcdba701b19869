"""Other libraries' estimators in a graph, by skl2onnx."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import pandas as pd
from sklearn.base import is_classifier

from outfold.arrays import Array
from outfold.columns.frames import as_frame
from outfold.combiners import features as meta
from outfold.ensemble.user_members import UserMembers
from outfold.extras import import_extra
from outfold.graph import ML, Graph, NotExportable, Value, side_by_side
from outfold.learners.estimator import EstimatorModel
from outfold.shipping.onnx_file import OLD_ML_OPSET, OPSET, agree, as_feed, run


@dataclass(frozen=True)
class Features:
    """An estimator's input: as `rows` to try it on, and in the graph as a matrix or by column."""

    rows: Any
    matrix: Value | None
    columns: list[Value] = field(default_factory=list)


def features_of(members: UserMembers, graph: Graph, rows: Any) -> Features:
    originals = members.originals
    if originals is None or originals.container == "sparse":
        raise NotExportable("Only a model of a dense table has an ONNX graph.")
    kinds = originals.kinds_by_name()
    if dates := [name for name in kinds if kinds[name] == "datetime"]:
        raise NotExportable(f"ONNX cannot give the dates in {dates[0]!r} to your own estimators.")
    columns = [graph.input(name, float if kinds[name] == "number" else object) for name in kinds]
    return _by_column(rows, columns)


def _by_column(rows: Any, columns: list[Value]) -> Features:
    are_numbers = all(each.dtype == float for each in columns)
    return Features(rows, side_by_side(columns) if are_numbers else None, columns)


def meta_features(
    outputs: Mapping[str, Value],
    values: Mapping[str, Array],
    classes: Array | None,
    given: Features | None,
    passthrough: bool,
) -> Features:
    width = next(iter(values.values())).shape[1]
    columns = [each.columns([at]) for each in outputs.values() for at in range(width == 2, width)]
    if given is None or not passthrough:
        return _by_column(meta.meta_features(values, classes), columns)
    return _by_column(meta.meta_features(values, classes, given.rows), columns + given.columns)


def estimator_in_graph(features: Features, model: EstimatorModel, method: str = "") -> Value:
    """The first conversion that gives the estimator's own answers."""
    method = method or model.method
    if not isinstance(model, EstimatorModel):
        raise NotExportable("it learns every label in one fit, which skl2onnx cannot take apart")
    if method == "decision_function" or model.kernel_columns is not None:
        raise NotExportable("it hands on decision values, or takes a precomputed kernel")
    reason = "skl2onnx does not give its answers"
    for inputs, feed in _forms(features):
        try:
            part = _converted(model.estimator, feed)
            names = [each.name for each in part.graph.input]
            answers = run(part, dict(zip(names, feed.values(), strict=True)))
        except Exception as error:  # skl2onnx and ONNX Runtime raise many kinds
            reason = f"skl2onnx says: {str(error).split('. ')[0][:200]}"
            continue
        at = int(method == "predict_proba")
        expected, found = getattr(model.estimator, method)(features.rows), answers[at]
        if agree(found.reshape(np.shape(expected)), expected):
            return _aligned(model, method, _inlined(part, inputs, at, found.dtype), found.shape)
    raise NotExportable(reason)


def _forms(features: Features) -> Iterator[tuple[list[Value], dict[str, Array]]]:
    """In double precision if the converter allows it, and as a matrix if the estimator does."""
    frame = as_frame(features.rows)
    for dtype in (np.float64, np.float32):
        if features.matrix is not None:
            yield [features.matrix.cast(dtype)], {"X": frame.to_numpy(dtype, na_value=np.nan)}
        if features.columns and isinstance(features.rows, pd.DataFrame):
            inputs = [
                each.cast(dtype) if each.dtype == float else each for each in features.columns
            ]
            pairs = zip(frame.items(), inputs, strict=True)
            yield inputs, {str(name): as_feed(cells, each.dtype) for (name, cells), each in pairs}


def _converted(estimator: Any, feed: Mapping[str, Array]) -> Any:
    skl2onnx = import_extra("skl2onnx", "onnx")
    kinds = skl2onnx.common.data_types
    types = {"d": kinds.DoubleTensorType, "f": kinds.FloatTensorType, "O": kinds.StringTensorType}
    inputs = [(name, types[each.dtype.char]([None, each.shape[1]])) for name, each in feed.items()]
    with warnings.catch_warnings(action="ignore"):
        return skl2onnx.convert_sklearn(
            estimator,
            initial_types=inputs,
            target_opset={"": OPSET, ML: OLD_ML_OPSET},
            options={id(estimator): {"zipmap": False}} if is_classifier(estimator) else None,
        )


def _inlined(part: Any, inputs: list[Value], output: int, dtype: Any) -> Value:
    graph = inputs[0].graph
    inner = onnx.compose.add_prefix_graph(part.graph, f"{graph.new(float).name}/")
    for ours, theirs in zip(inputs, inner.input, strict=True):
        graph.nodes.append(onnx.helper.make_node("Identity", [ours.name], [theirs.name]))
    graph.constants |= {each.name: onnx.numpy_helper.to_array(each) for each in inner.initializer}
    graph.nodes += inner.node
    return Value(graph, inner.output[output].name, np.dtype(dtype))


def _aligned(model: EstimatorModel, method: str, output: Value, shape: tuple[int, ...]) -> Value:
    """As `EstimatorModel.predict` lines it up with all of the target's classes."""
    output = output.apply("Reshape", np.array([-1, int(np.prod(shape[1:]))]))
    if model.seen is None or model.labels is None:
        return output.cast(float)
    if method == "predict":
        is_text = output.dtype == object
        labels = model.labels.astype(str).astype(object) if is_text else model.labels
        output = (output if is_text else output.cast(float)).equals(labels)
    return output.cast(float) @ np.eye(model.width)[model.seen]
