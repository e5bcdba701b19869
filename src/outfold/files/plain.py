"""Fitted state as plain data: JSON values, and a list of numeric arrays that they point into."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.files import objects


class PlainData:
    """Converts both ways for a fixed set of dataclasses, and for estimators of allowed types."""

    def __init__(
        self, types: Iterable[type], arrays: Iterable[Array] = (), trusted: Iterable[str] = ()
    ) -> None:
        self._trusted = [trusted] if isinstance(trusted, str) else list(trusted)
        self._types = {kind.__name__: kind for kind in types}
        self.arrays = list(arrays)

    def write(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [self.write(item) for item in value]
        if isinstance(value, dict):
            return {"dict": {key: self.write(item) for key, item in value.items()}}
        if isinstance(value, np.ndarray):
            if value.dtype == object:
                return {"objects": self.write(value.tolist())}
            self.arrays.append(value)
            return {"array": len(self.arrays) - 1}
        if hasattr(value, "get_params"):
            return {"estimator": self.write(np.frombuffer(objects.to_bytes(value), np.uint8))}
        if not is_dataclass(value) or type(value) not in self._types.values():
            raise TypeError(f"A {type(value).__name__} has no plain-data form.")
        state = {each.name: self.write(getattr(value, each.name)) for each in fields(value)}
        return {type(value).__name__: state}

    def read(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.read(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, content),) = value.items()
        if kind == "array":
            return self.arrays[content]
        if kind == "estimator":
            return objects.from_bytes(self.read(content).tobytes(), self._trusted)
        if kind == "objects":
            return np.array(content, dtype=object)
        state = {key: self.read(item) for key, item in content.items()}
        return state if kind == "dict" else self._types[kind](**state)
