"""From a recorded graph to an ONNX model, and running one."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
import pandas as pd
from onnx import helper, numpy_helper

from outfold import __version__
from outfold.arrays import Array
from outfold.extras import onnx_session
from outfold.graph import ML, Body, Graph, Node, Value

OPSET, _IR_VERSION = 21, 10
# The later one has trees in double precision, and no longer the operators that skl2onnx writes.
OLD_ML_OPSET, _ML_OPSET = 3, 5
TOLERANCE = 1e-4  # of the predictions' spread


def onnx_model(graph: Graph, outputs: Mapping[str, Value], widths: Mapping[str, int]) -> Any:
    named = [Node("Identity", [each.name], [name], {}) for name, each in outputs.items()]
    nodes = _needed([*graph.nodes, *named], set(outputs))
    used = {name for node in nodes for name in _inputs_of(node)}
    whole = helper.make_graph(
        list(map(_proto, nodes)),
        "outfold",
        [_described(each.name, each.dtype, ["rows", 1]) for each in graph.inputs],
        [_described(name, each.dtype, ["rows", widths[name]]) for name, each in outputs.items()],
        [
            numpy_helper.from_array(each, name)
            for name, each in graph.constants.items()
            if name in used
        ],
    )
    has_trees = any(each.op_type == "TreeEnsemble" for each in whole.node)
    versions = {"": OPSET, ML: _ML_OPSET if has_trees else OLD_ML_OPSET}
    return helper.make_model(
        whole,
        opset_imports=[helper.make_opsetid(*each) for each in versions.items()],
        ir_version=_IR_VERSION,
        producer_name="outfold",
        producer_version=__version__,
    )


def _inputs_of(node: Any) -> list[str]:
    if not isinstance(node, Node):
        inner = [each for attribute in node.attribute for each in attribute.g.node]
        return [*node.input, *(name for each in inner for name in _inputs_of(each))]
    inner = node.attributes["body"].nodes if "body" in node.attributes else []
    return [*node.inputs, *(name for each in inner for name in each.inputs)]


def _needed(nodes: list[Any], wanted: set[str]) -> list[Any]:
    kept = []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs if isinstance(node, Node) else node.output):
            kept.append(node)
            wanted.update(_inputs_of(node))
    return kept[::-1]


def _described(name: str, dtype: np.dtype[Any], shape: Any = None) -> Any:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)


def _proto(node: Any) -> Any:
    if not isinstance(node, Node):
        return node
    attributes = {name: _attribute(each) for name, each in node.attributes.items()}
    return helper.make_node(
        node.operator, node.inputs, node.outputs, domain=node.domain, **attributes
    )


def _attribute(value: Any) -> Any:
    if isinstance(value, Body):
        inputs = [_described(each.name, each.dtype) for each in value.inputs]
        output = _described(value.output.name, value.output.dtype)
        return helper.make_graph(list(map(_proto, value.nodes)), "row", inputs, [output])
    if isinstance(value, np.dtype):
        return helper.np_dtype_to_tensor_dtype(value)
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value


def run(model: onnx.ModelProto, feed: Mapping[str, Array]) -> list[Array]:
    return list(onnx_session(model.SerializeToString(), "onnx").run(None, feed))


def as_feed(column: pd.Series, dtype: Any) -> Array:
    if dtype != np.dtype(object):
        return np.asarray(column.to_numpy(dtype, na_value=np.nan))[:, None]
    return np.array([[str(each)] for each in column.to_numpy(object, na_value="")], dtype=object)


def agree(found: Array, expected: Array) -> bool:
    if np.asarray(expected).dtype.kind != "f":
        return bool((found.astype(str) == np.asarray(expected).astype(str)).all())
    # Made-up rows can have far answers, which must not widen the margin.
    low, high = np.quantile(expected, [0.1, 0.9], axis=0)
    margin = TOLERANCE * np.max(high - low) / 3 + 1e-9 * np.abs(expected)
    return bool((np.abs(found - expected) <= margin).all())
