"""A hash of data and settings that is the same in every process, and changes when they do.

A class or function from an installed package counts by its name and that package's version. A
user's own counts by its code, so that editing it in a notebook does not bring back old fits.
"""

import dataclasses
import hashlib
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from outfold import sparse
from outfold.columns.frames import as_frame
from outfold.store import own_code

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_CELLS_AT_ONCE = 2**20


class Fingerprint:
    """`own` lists the user's classes and functions that were met, in a repeatable order."""

    def __init__(self, value: Any) -> None:
        self.own: list[Any] = []
        self._hash, self._open, self._depth_in_code = hashlib.sha256(), set[int](), 0
        self._feed(value)
        self.digest = self._hash.hexdigest()[:32]

    def _text(self, *parts: Any) -> None:
        self._hash.update(ascii(parts).encode())

    def _feed(self, value: Any) -> None:
        if type(value) in _SCALARS:
            self._text(value)
        elif isinstance(value, type | FunctionType | ModuleType):
            self._feed_code(value)
        elif id(value) in self._open:
            self._text("itself")
        else:
            self._open.add(id(value))
            self._text(type(value).__name__)
            for part in self._parts(value):
                self._feed(part)
            self._text("end")
            self._open.remove(id(value))

    def _parts(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            if {*map(type, value)} <= {*_SCALARS}:
                self._text(value)
            else:
                yield from value
        elif type(value) in (set, frozenset):
            yield sorted(Fingerprint(each).digest for each in value)
        elif type(value) is dict:
            yield from value.items()
        elif type(value) is np.ndarray:
            yield from self._array_parts(value)
        elif sparse.issparse(value):
            rows = value.tocsr()
            yield from (rows.shape, rows.data, rows.indices, rows.indptr)
        elif isinstance(value, pd.DataFrame):
            yield value.index
            yield from ((name, column.array) for name, column in value.items())
        elif isinstance(value, pd.Series | pd.Index):
            yield value.array
        elif isinstance(value, pd.Categorical):
            yield from (value.codes, value.categories, value.ordered)
        elif isinstance(value, pd.api.extensions.ExtensionArray):
            yield from (str(value.dtype), np.asarray(value))
        elif nw.dependencies.is_into_dataframe(value):
            yield from (str(nw.from_native(value).schema), as_frame(value))
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_varnames, value.co_consts)
        elif dataclasses.is_dataclass(value) and type(value).__module__.startswith("outfold."):
            yield from (getattr(value, each.name) for each in dataclasses.fields(value))
        else:
            if callable(value) and isinstance(
                inner := getattr(value, "__wrapped__", None), FunctionType
            ):
                yield inner  # as behind a cache or a compiler
                return
            yield type(value)
            yield from self._pickled_parts(value)

    def _array_parts(self, array: Any) -> Iterator[Any]:
        self._text(array.dtype.descr, array.shape)
        if array.dtype.hasobject:
            yield array.ravel().tolist()
            return
        rows = np.atleast_1d(array)
        step = max(_CELLS_AT_ONCE * len(rows) // max(rows.size, 1), 1)
        for start in range(0, len(rows), step):
            self._hash.update(rows[start : start + step].tobytes())

    def _pickled_parts(self, value: Any) -> Iterator[Any]:
        try:
            parts = value.__reduce_ex__(4)
        except Exception:
            # A lock or a connection that code refers to holds no setting. A parameter might.
            yield None if self._depth_in_code else uuid.uuid4().hex
            return
        if isinstance(parts, str):
            yield from (parts, getattr(value, "__module__", None))
        else:
            yield from (list(each) if isinstance(each, Iterator) else each for each in parts)

    def _feed_code(self, value: Any) -> None:
        module = value.__name__ if isinstance(value, ModuleType) else value.__module__
        self._text(getattr(value, "__qualname__", module))
        if (version := own_code.package_version(module)) is not None:
            self._text(module, version)
            if isinstance(value, FunctionType) and "<locals>" in value.__qualname__:
                self._feed(own_code.closed_over(value))
        elif not any(value is each for each in self.own):
            self.own.append(value)
            self._text(sys.version_info[:2])
            self._depth_in_code += 1
            if isinstance(value, ModuleType):
                source = getattr(value, "__file__", None)
                self._feed(Path(source).read_bytes() if source else None)
            else:
                self._feed(own_code.behaviour(value))
            self._depth_in_code -= 1
