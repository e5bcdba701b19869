"""A folder or a pattern of Parquet files, as one table in pieces."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from outfold.figures import some_of

_CELLS_IN_A_PIECE = 2_000_000


def is_several(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and any(sign in str(path) for sign in "*?["))


def files_of(path: Path) -> list[Path]:
    """In order of their names, without markers such as _SUCCESS and .crc."""
    if not is_several(path):
        return [path]
    root = path if path.is_dir() else None
    found = map(
        Path,
        glob.glob("**", root_dir=root, recursive=True)
        if root
        else glob.glob(str(path), recursive=True),
    )
    names = [
        each
        for each in found
        if not any(part.startswith("_") for part in (each.parts if root else [each.name]))
    ]
    return sorted(filter(Path.is_file, (root / each if root else each for each in names)))


@contextmanager
def naming(file: Any) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file} cannot be read as Parquet: {error}") from None


@dataclass(frozen=True)
class Piece:
    """Some row groups of one file. It can be sent to a worker that sees the same disk."""

    fragment: Any
    schema: pa.Schema

    def read(self, columns: list[str] | None = None) -> pa.Table:
        with naming(self.fragment.path):
            return self.fragment.to_table(self.schema, columns, use_threads=False)


class Dataset:
    """Folders that are named like year=2024 give their files that column."""

    def __init__(self, path: Path) -> None:
        from pyarrow import dataset, parquet

        if not (files := files_of(path.absolute())):
            raise ValueError(f"{path} has no files.")
        self.name, schema = str(path), None
        for file in files:
            with naming(file):
                schema = _unified(schema, parquet.read_schema(file), file, files[0])
        base = str(path.absolute()) if path.is_dir() else None
        found = dataset.dataset(
            list(map(str, files)),
            format="parquet",
            partitioning="hive" if base else None,
            partition_base_dir=base,
        )
        assert schema is not None
        self.schema = pa.schema(
            [
                *schema,
                *(
                    each
                    for each in found.schema
                    if each.name not in schema.names and not _is_index(each.name)
                ),
            ]
        )
        self.pieces: list[Piece] = []
        self.n_rows = 0
        for fragment in found.get_fragments():
            self._cut(fragment)

    def _cut(self, fragment: Any) -> None:
        numbers, n_cells = [], 0
        for group in (groups := fragment.row_groups):
            numbers.append(group.id)
            self.n_rows, n_cells = (
                self.n_rows + group.num_rows,
                n_cells + group.num_rows * len(self.schema),
            )
            if n_cells >= _CELLS_IN_A_PIECE or group is groups[-1]:
                self.pieces.append(Piece(fragment.subset(row_group_ids=numbers), self.schema))
                numbers, n_cells = [], 0

    def batches(self) -> Iterator[pa.Table]:
        yield self.schema.empty_table()
        yield from map(Piece.read, self.pieces)


def _is_index(name: str) -> bool:
    return name.startswith("__index_level_") or name == "__null_dask_index__"


def _unified(before: pa.Schema | None, own: pa.Schema, file: Path, first: Path) -> pa.Schema:
    """Whole numbers in one file and fractions in another are no fault, nor is a blank column."""
    fields = [each for each in own if not _is_index(each.name)]
    own = pa.schema(
        (each.name, each.type.value_type if pa.types.is_dictionary(each.type) else each.type)
        for each in fields
    )
    if before is None:
        return own
    if odd := sorted(set(before.names) ^ set(own.names)):
        raise ValueError(
            f"{file} has other columns than {first}: only one of them has "
            f"{some_of(list(map(repr, odd)))}."
        )
    try:
        return pa.unify_schemas([before, own], promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"{file} has other types than the files before it: {error}") from None
