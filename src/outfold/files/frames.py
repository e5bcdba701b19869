"""From a file's cells to a frame: the steps that a first and a later file share."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.cells import Cells, as_text
from outfold.columns.parser import Parser
from outfold.figures import near_match
from outfold.files.names import match_names, tidy_name
from outfold.files.opening import Opened


def find_name(
    wanted: str, names: list[str], opened: Opened | None = None, where: str = "The table"
) -> str:
    """The column that a name in any case, a position from 1, or "last" stands for."""
    if found := match_names([tidy_name(wanted)] if wanted not in names else [wanted], names):
        return next(iter(found.values()))
    if wanted in ("last", "-1"):
        return names[-1]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    hint = (
        near_match(wanted, names)
        or f", of {', '.join(map(repr, names[:8]))[:200]}{'…' * (len(names) > 8)}"
    )
    if opened is not None and not opened.has_header:
        hint = f". It seems to have no header, so give a position from 1 to {len(names)}"
        hint += ", or pass `header=True`"
    elif opened is not None and len(names) == 1:
        hint = f". It was read as one column, {names[0][:60]!r}, so {opened.cure}"
    raise ValueError(f"{where if opened is None else opened.name} has no column {wanted!r}{hint}.")


def without_empty_columns(table: pa.Table, has_header: bool) -> pa.Table:
    """Without those that have neither a name nor a value; with no header, only at the end."""
    empty = []
    for at, name in reversed(list(enumerate(table.column_names))):
        is_unnamed = not has_header or name == f"column {at + 1}"
        if is_unnamed and not is_filled(table.column(at)).any():
            empty.append(at)
        elif not has_header:
            break
    return table.select(sorted(set(range(table.num_columns)) - set(empty)))


def is_filled(column: pa.ChunkedArray) -> Array:
    return np.asarray(pc.not_equal(pc.utf8_trim_whitespace(column), ""))


def is_string(column: pa.ChunkedArray) -> bool:
    held = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return bool(pa.types.is_string(held) or pa.types.is_large_string(held))


def needs_parsing(column: pa.ChunkedArray, kind: str | None) -> bool:
    """For a column of a typed file, which is wanted as this kind."""
    return is_string(column) and kind in ("number", "datetime")


def typed_frame(
    table: pa.Table,
    is_text: Mapping[str, bool],
    parser: Parser,
    target: str | None,
    missing: Sequence[str],
) -> pd.DataFrame:
    texts = [name for name in is_text if is_text[name]]
    cells = [Cells(name, _as_text(table[name]), missing) for name in texts]
    columns = dict(zip(texts, parser.parse(cells, target), strict=True))
    if others := [name for name in is_text if not is_text[name]]:
        columns |= dict(to_pandas(table.select(others)).items())
    return pd.DataFrame(
        {name: columns[name] for name in is_text}, index=range(len(table)), copy=False
    )


def _as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_nested(column.type):
        return pa.chunked_array([[*map(as_text, column.to_pylist())]], pa.string())
    is_text = column.type == pa.string() and not column.null_count
    return column if is_text else column.cast(pa.string()).fill_null("")


def to_pandas(table: pa.Table) -> pd.DataFrame:
    fields = [f.with_type(pa.float64()) if pa.types.is_decimal(f.type) else f for f in table.schema]
    return table.cast(pa.schema(fields)).to_pandas(date_as_object=False, ignore_metadata=True)


def with_target(frame: pd.DataFrame, target: str, n_rows: int, notes: list[str]) -> pd.DataFrame:
    is_known = frame[target].notna()
    if not is_known.any():
        raise ValueError(f"The target {target!r} is missing in every row.")
    if is_known.sum() < n_rows:
        notes.append(
            f"Left out {n_rows - is_known.sum():,} of {n_rows:,} rows, which have no {target!r}."
        )
    return frame if is_known.all() else frame[is_known].reset_index(drop=True)
