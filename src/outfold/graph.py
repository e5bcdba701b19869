"""A graph of ONNX operators, written as arithmetic. Recording it needs no ONNX package."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from outfold.arrays import Array

ML = "ai.onnx.ml"


class NotExportable(ValueError):
    pass


@dataclass(frozen=True)
class Node:
    operator: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    domain: str = ""


@dataclass(frozen=True)
class Body:
    """The graph within a loop."""

    inputs: list[Value]
    nodes: list[Node]
    output: Value


def _operator(name: str, is_reflected: bool = False, dtype: Any = None) -> Any:
    def apply(self: Value, other: Any) -> Value:
        pair = self, self.like(other)
        return self.graph.add(name, *(pair[::-1] if is_reflected else pair), dtype=dtype)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor. Unless it is said otherwise, it is a matrix with a row for each input row."""

    graph: Graph
    name: str
    dtype: np.dtype[Any]
    __array_ufunc__ = None  # so that NumPy leaves `array + value` to this class

    __add__, __radd__ = _operator("Add"), _operator("Add", True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", True)
    __truediv__, __matmul__ = _operator("Div"), _operator("MatMul")
    __pow__, __rpow__ = _operator("Pow"), _operator("Pow", True)
    __lt__, __gt__ = _operator("Less", dtype=bool), _operator("Greater", dtype=bool)
    equals = _operator("Equal", dtype=bool)

    def like(self, other: Any) -> Value:
        """A constant takes this tensor's type."""
        return other if isinstance(other, Value) else self.graph.constant(other, self.dtype)

    def apply(self, operator: str, *others: Any, dtype: Any = None, **attributes: Any) -> Value:
        return self.graph.add(operator, self, *others, dtype=dtype, **attributes)

    def cast(self, dtype: Any) -> Value:
        dtype = np.dtype(dtype)
        return self if dtype == self.dtype else self.apply("Cast", dtype=dtype, to=dtype)

    def is_nan(self) -> Value:
        return self.apply("IsNaN", dtype=bool)

    def replaced(self, condition: Value, other: Any) -> Value:
        return self.graph.add("Where", condition, self.like(other), self, dtype=self.dtype)

    def at_least(self, low: Any) -> Value:
        """NaN stays NaN, which ONNX does not promise of Max."""
        return self if np.all(np.isneginf(low)) else self.replaced(self < low, low)

    def at_most(self, high: Any) -> Value:
        return self if np.all(np.isposinf(high)) else self.replaced(self > high, high)

    def columns(self, positions: Any) -> Value:
        return self.apply("Gather", np.asarray(positions, np.int64), axis=1)

    def reduce(self, kind: str, axis: int = 1, keep: bool = True) -> Value:
        return self.apply(f"Reduce{kind}", np.array([axis]), keepdims=int(keep))

    def argmax(self) -> Value:
        return self.apply("ArgMax", dtype=np.int64, axis=1)

    def softmax(self) -> Value:
        return self.apply("Softmax", axis=-1)

    def looked_up(self, table: Array) -> Value:
        """The table's rows at these positions, along a new last axis if it is a matrix."""
        return self.graph.add("Gather", table, self, dtype=table.dtype, axis=0)

    def position_in(self, keys: Sequence[str] | Array, default: int, values: Any = None) -> Value:
        kind = "keys_strings" if self.dtype == object else "keys_int64s"
        found = np.arange(len(keys)) if values is None else np.asarray(values)
        given = {kind: np.asarray(keys, self.dtype).tolist(), "values_int64s": found.tolist()}
        return self.apply("LabelEncoder", dtype=np.int64, domain=ML, default_int64=default, **given)


def side_by_side(values: Iterable[Value], dtype: Any = None) -> Value:
    first, *others = (each if dtype is None else each.cast(dtype) for each in values)
    return first.apply("Concat", *others, axis=1) if others else first


def total(values: Iterable[Value]) -> Value:
    first, *others = values
    return first.apply("Sum", *others) if others else first


@dataclass
class Graph:
    """What is asked for twice is made once, as fold models share most of their inputs."""

    inputs: list[Value] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)  # and any that other converters made
    constants: dict[str, Array] = field(default_factory=dict)
    _known: dict[Any, Value] = field(default_factory=dict)
    _numbers: Any = field(default_factory=itertools.count)

    def new(self, dtype: Any) -> Value:
        return Value(self, f"outfold/{next(self._numbers)}", np.dtype(dtype))

    def input(self, name: str, dtype: Any) -> Value:
        """The stacks of several targets ask for the same ones."""
        if (key := ("input", name)) not in self._known:
            self._known[key] = Value(self, name, np.dtype(dtype))
            self.inputs.append(self._known[key])
        return self._known[key]

    def constant(self, values: Any, dtype: Any = None) -> Value:
        array = np.asarray(values, dtype)
        name = f"outfold/{_digest(array)}"
        self.constants[name] = array
        return Value(self, name, array.dtype)

    def add(
        self, operator: str, *given: Any, dtype: Any = None, domain: str = "", **attributes: Any
    ) -> Value:
        inputs = [each if isinstance(each, Value) else self.constant(each) for each in given]
        names = [each.name for each in inputs]
        key = operator, *names, *((name, _digest(each)) for name, each in attributes.items())
        if key not in self._known:
            output = self._known[key] = self.new(inputs[0].dtype if dtype is None else dtype)
            self.nodes.append(Node(operator, names, [output.name], attributes, domain))
        return self._known[key]

    def smallest(self, values: Value, count: int) -> Value:
        """Each row's positions of its `count` smallest values."""
        found, positions = self.new(values.dtype), self.new(np.int64)
        inputs = [values.name, self.constant([count]).name]
        self.nodes.append(Node("TopK", inputs, [found.name, positions.name], {"largest": 0}))
        return positions

    def for_each_row(self, function: Callable[..., Value], *values: Value) -> Value:
        """`function` gets one row of each, without the axis of rows."""
        outer, self.nodes, self._known = (self.nodes, self._known), [], {}
        rows = [self.new(each.dtype) for each in values]
        body = Body(rows, self.nodes, function(*rows))
        (self.nodes, self._known), output = outer, self.new(body.output.dtype)
        attributes = {"body": body, "num_scan_inputs": len(values)}
        # Scan refuses a batch of no rows, so such a batch gets one row of zeros.
        n_rows, first_axis = values[0].apply("Shape", dtype=np.int64, end=1), np.array([0])
        pads = n_rows.equals(0).cast(np.int64) * np.array([0, 1])
        padded = [each.apply("Pad", pads, each.like(0), first_axis).name for each in values]
        self.nodes.append(Node("Scan", padded, [output.name], attributes))
        return output.apply("Slice", np.array([0]), n_rows)


def _digest(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.dtype != object:
        content = f"{value.dtype}{value.shape}".encode() + value.tobytes()
    else:
        content = ascii(value.tolist() if isinstance(value, np.ndarray) else value).encode()
    return hashlib.sha256(content).hexdigest()[:24]
