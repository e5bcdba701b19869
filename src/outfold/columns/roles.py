"""Columns that say how to split or weigh the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import pandas as pd

from outfold import sparse
from outfold.columns.frames import column_names
from outfold.figures import near_match


@dataclass(frozen=True)
class Roles:
    """Columns of X that say how to split or weigh the rows. Only the time is also a feature."""

    fold_column: Any = None
    weight_column: Any = None
    group_column: Any = None
    time_column: Any = None

    @property
    def ignored(self) -> set[str]:
        named = (self.fold_column, self.weight_column, self.group_column)
        return {str(name) for name in named if name is not None}

    def read(self, role: str, frame: Any, table_name: str = "X") -> pd.Series | None:
        name = getattr(self, role)
        if name is None:
            return None
        names = dense_names(frame)
        if str(name) not in names:
            hint = near_match(str(name), names)
            raise ValueError(f"The {role.replace('_', ' ')} {name!r} is not in {table_name}{hint}.")
        column = frame.iloc[:, names.index(str(name))]
        if column.isna().any():
            raise ValueError(
                f"The {role.replace('_', ' ')} {name!r} is blank in {column.isna().sum():,} rows "
                f"of {table_name}. Fill them in or drop them."
            )
        return column

    def given_or_read(
        self, values: Any, argument: str, role: str, frame: Any, table_name: str = "X"
    ) -> Any:
        if values is not None and getattr(self, role) is not None:
            raise ValueError(f"Give {argument} or a {role.replace('_', ' ')}, not both.")
        return self.read(role, frame, table_name) if values is None else values

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Roles:
        return cls(**{each.name: parameters[each.name] for each in fields(cls)})

    def present_in(self, frame: Any) -> Roles:
        names = dense_names(frame)
        return Roles(**{role: name for role, name in vars(self).items() if str(name) in names})


def dense_names(frame: Any) -> list[str]:
    return [] if sparse.issparse(frame) else column_names(frame)
