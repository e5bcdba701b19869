"""What the user says of particular columns: their kinds and directions."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.columns import kinds
from outfold.columns.roles import Roles, dense_names
from outfold.columns.schema import KINDS, Schema
from outfold.columns.table import Table
from outfold.figures import near_match
from outfold.target import Target


def read_kinds(given: Any, monotone: Any, roles: Roles, frame: Any) -> dict[str, str]:
    names = dense_names(frame)
    found = {str(name): kind for name, kind in dict(given or {}).items()}
    for name, kind in found.items():
        if name not in names:
            raise ValueError(
                f"There is no column {name!r} to read as {kind}{near_match(name, names)}."
            )
        if kind not in KINDS:
            raise ValueError(f"{kind!r} is not a kind of column. Use one of {', '.join(KINDS)}.")
    # A counter that the user has named for its order is a quantity, not an identifier.
    for name in map(str, [roles.time_column, *(monotone if isinstance(monotone, Mapping) else ())]):
        if name in names and kinds.is_number_dtype(frame.dtypes.iloc[names.index(name)]):
            found.setdefault(name, "number")
    return found | dict.fromkeys(roles.ignored, "ignored")


def read_monotone(monotone: Any, schema: Schema, table: Table, target: Target) -> Array | None:
    """The direction of each of the table's numbers, or None if none is constrained."""
    if not monotone:
        return None
    if not isinstance(monotone, Mapping) or not set(monotone.values()) <= {-1, 0, 1}:
        raise ValueError("monotone must map column names to 1 (never falls) or -1 (never rises).")
    if target.width > 2:
        raise ValueError("A monotonic constraint needs a numeric target or two classes.")
    directions, found = np.zeros(table.numbers.shape[1], int), schema.kinds()
    for name, direction in ((str(name), each) for name, each in monotone.items()):
        if name not in found:
            raise ValueError(
                f"`monotone` names {name!r}, which is not in X{near_match(name, found)}."
            )
        if name in schema.numbers:
            directions[schema.numbers.index(name)] = direction
        elif found[name] != "ignored":
            kind = "sparse" if schema.is_sparse else f"a {found[name]}"
            raise ValueError(f"Only a dense number can be monotone, but {name!r} is {kind} column.")
    return directions if directions.any() else None
