"""A folder or a pattern of Parquet files, as one table in pieces."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from outfold.figures import some_of

INT96_UNIT = "us"  # Spark's timestamps overflow Arrow's default, nanoseconds, after 2262
_CELLS_IN_A_PIECE = 2_000_000
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_BLANK_KEY = "__HIVE_DEFAULT_PARTITION__"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")  # as in a CSV file, where 007 is a level


def is_several(path: Path) -> bool:
    return path.is_dir() or (not path.exists() and _is_pattern(str(path)))


def _is_pattern(text: str) -> bool:
    return any(sign in text for sign in "*?[")


def _root_of(path: Path) -> Path:
    """The folder itself, a file's folder, or the part of a pattern before its first wildcard."""
    if not is_several(path):
        return path.parent
    return path if path.is_dir() else Path(*takewhile(lambda n: not _is_pattern(n), path.parts))


def files_of(path: Path) -> list[Path]:
    """In order of their names, without markers such as _SUCCESS, _temporary/ and .crc."""
    if not is_several(path):
        return [path]
    root = _root_of(path)
    pattern = "**" if path.is_dir() else str(path.relative_to(root))
    found = map(Path, glob.glob(pattern, root_dir=root, recursive=True))
    return sorted(filter(Path.is_file, {root / each for each in found if not _is_marker(each)}))


def _is_marker(file: Path) -> bool:
    """A folder such as _year=2024 is a partition, as it is to Spark."""
    folders = [name for name in file.parent.parts if "=" not in name]
    return any(name.startswith(("_", ".")) and name != ".." for name in [*folders, file.name])


def _refuse_logged_tables(files: list[Path]) -> None:
    for folder in sorted({each for file in files for each in file.resolve().parents}):
        for log, kind in _TABLE_LOGS.items():
            if (folder / log).is_dir():
                raise ValueError(
                    f"{folder} is a {kind} table, whose files can hold rows that were deleted or "
                    "replaced. Export its current rows as plain Parquet, and read that."
                )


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
        from pyarrow import dataset, fs

        if not (files := files_of(path)):
            raise ValueError(f"{path} has no files.")
        if is_several(path):
            _refuse_logged_tables(files)
        root = _root_of(path)
        parquet = dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)
        open_file = partial(parquet.make_fragment, filesystem=fs.LocalFileSystem())
        self.name, schema = str(path), None
        for file in files:
            with naming(file):
                own = open_file(str(file.absolute())).physical_schema
                schema = _unified(schema, own, file, files[0])
        assert schema is not None
        keys = _partition_keys([file.relative_to(root) for file in files], schema.names)
        partitioning = dataset.HivePartitioning(keys)
        self.schema = pa.schema([*schema, *keys])
        self.pieces: list[Piece] = []
        self.n_rows = 0
        for file in files:
            with naming(file):
                values = partitioning.parse(file.relative_to(root).as_posix())
                self._cut(open_file(str(file.absolute()), partition_expression=values))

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


def _partition_keys(files: list[Path], in_files: list[str]) -> pa.Schema:
    """The columns that only the folders' names hold. Polars keeps its keys in the files too."""
    is_number: dict[str, bool] = {}
    for folder in (name for file in files for name in file.parent.parts if "=" in name):
        key, value = map(unquote, folder.split("=", 1))
        if key not in in_files:
            fits = value == _BLANK_KEY or bool(_WHOLE_NUMBER.fullmatch(value))
            is_number[key] = is_number.get(key, True) and fits
    return pa.schema((key, pa.int64() if is_number[key] else pa.string()) for key in is_number)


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
