"""A model of several targets holds a stack for each. Its methods ask each, and join the answers."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import wraps
from typing import Any, cast

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.partitions.source import is_partitioned
from outfold.several_targets import are_labels
from outfold.sharing import sharing

type Join = Callable[[Any, dict[str, Any]], Any]


class ByTarget(dict[str, Any]):
    def __repr__(self) -> str:
        return "\n".join(
            f"{name}: " + repr(each).replace("\n", "\n  ") for name, each in self.items()
        )


def as_dict(_: Any, found: dict[str, Any]) -> ByTarget:
    return ByTarget(found)


def as_frame(_: Any, found: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(found, names=["target"])


def as_model(model: Any, found: dict[str, Any]) -> Any:
    return model.with_targets(found)


def side_by_side(_: Any, found: dict[str, Any]) -> Any:
    """With the targets along the second axis."""
    first, *_ = parts = list(found.values())
    if isinstance(first, tuple):  # such as means and their deviations
        return tuple(np.stack(each, axis=1) for each in zip(*parts, strict=True))
    is_mixed = len({each.dtype.kind in "biuf" for each in parts}) > 1
    return np.stack(parts, axis=1, dtype=object if is_mixed else None)


def of_classes(model: Any, found: dict[str, Array]) -> Any:
    """A column for each label of 0 or 1, or else a list of what each target's stack gives."""
    if not are_labels(model.classes_):
        return list(found.values())
    return np.column_stack([each.reshape(len(each), -1)[:, -1] for each in found.values()])


def for_each_target[F: Callable[..., Any]](
    join: Join = as_dict, shares: bool = False
) -> Callable[[F], F]:
    """With `shares`, the targets' stacks read the rows, and ask common members, only once."""

    def decorate(method: F) -> F:
        @wraps(method)
        def call(self: Any, *arguments: Any, **keywords: Any) -> Any:
            if (parts := self.__dict__.get("targets_")) is None:
                return method(self, *arguments, **keywords)
            if arguments and is_partitioned(arguments[0]):
                raise ValueError("For a Dask table, ask each target's own stack in `targets_`.")
            with sharing() if shares else nullcontext():
                return join(
                    self,
                    {name: method(each, *arguments, **keywords) for name, each in parts.items()},
                )

        return cast(F, call)

    return decorate
