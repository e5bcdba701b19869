"""Any table file as named batches of cells."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa

from outfold.columns.formats import Options
from outfold.files.datasets import INT96_UNIT, Dataset, naming
from outfold.files.decoding import find_encoding, lines_in_blocks, open_text
from outfold.files.delimited import Delimited
from outfold.files.layout import HEAD_ROWS, find_layout, records_only
from outfold.files.records import is_json, read_json
from outfold.files.sources import Source, check_unpacked, check_width
from outfold.files.workbooks import read_sheet

_CELLS_AT_ONCE = 1_000_000


@dataclass
class Opened:
    """The batches hold strings, unless the file `is_typed` itself."""

    name: str
    names: list[str]
    batches: Iterator[pa.Table]
    has_header: bool = True
    separator: str | None = None  # None where numbers are stored as such, and so have a point
    is_typed: bool = False
    encoding: str | None = None
    skipped: set[int] = field(default_factory=set)  # the positions of rows that are no records

    @property
    def cure(self) -> str:
        """For a file that was read as one column."""
        return "name another `sheet`" if self.separator is None else "name its `separator`"


@dataclass(frozen=True)
class Clues:
    """Column names and other words that the file should hold, and whether a header is likely."""

    names: Collection[str] = ()
    words: Collection[str] = ()
    expects_header: bool = True
    is_later: bool = False  # then its rows may be matched to predictions by their order
    encoding: str | None = None


@contextmanager
def open_table(
    source: Source, options: Options, clues: Clues, notes: list[str]
) -> Iterator[Opened]:
    try:
        if options.sheet is not None and source.kind != "workbook":
            raise ValueError(f"{source.name} is not a workbook, so it has no `sheet`.")
        if source.kind == "parquet":
            yield _open_parquet(source)
        elif source.kind == "dataset":
            dataset = Dataset(Path(source.name))
            yield Opened(source.name, dataset.schema.names, dataset.batches(), is_typed=True)
        elif source.kind == "workbook":
            yield _lay_out(source, read_sheet(source, options.sheet, notes), options, clues, notes)
        else:
            with ExitStack() as stack:
                yield _open_text(source, options, clues, notes, stack)
    except UnicodeError as error:
        raise ValueError(
            f"{source.name} cannot be decoded: {error}. Name its `encoding`."
        ) from error


def _open_text(
    source: Source, options: Options, clues: Clues, notes: list[str], stack: ExitStack
) -> Opened:
    encoding = options.encoding or find_encoding(source, clues.encoding)
    read = partial(lines_in_blocks, stack.enter_context(open_text(source, encoding)))
    blocks = read()
    head = next(blocks, "")
    if is_json(head):
        batches = read_json(source.name, read)
        first = next(batches)
        names = [column[0].as_py() for column in first.columns]
        return Opened(source.name, names, chain([first.slice(1)], batches), encoding=encoding)
    delimited = Delimited(source.name, head, blocks, options, clues.names, notes)
    tables = stack.enter_context(closing(delimited.tables()))
    opened = _lay_out(source, tables, options, clues, notes)

    def records() -> Iterator[pa.Table]:
        yield from opened.batches
        delimited.note_odd_rows(opened.skipped)

    separator = delimited.dialect.separator
    return replace(opened, batches=records(), separator=separator, encoding=encoding)


def _lay_out(
    source: Source, batches: Iterator[pa.Table], options: Options, clues: Clues, notes: list[str]
) -> Opened:
    first = next(batches)
    head = first.slice(0, max(min(HEAD_ROWS, _CELLS_AT_ONCE // first.num_columns), 8))
    rows = [list(row) for row in zip(*(column.to_pylist() for column in head.columns), strict=True)]
    if not any(cell.strip() for row in rows for cell in row):
        raise ValueError(f"{source.name} has no table in its first {len(rows)} rows.")
    layout = find_layout(
        rows, clues.names, clues.words, options.header, clues.expects_header, notes
    )
    skipped = set(range(layout.start))
    records = records_only(chain([first], batches), layout, skipped, notes, clues.is_later)
    return Opened(source.name, layout.names, records, layout.header is not None, skipped=skipped)


def _open_parquet(source: Source) -> Opened:
    from pyarrow import parquet

    with naming(source.name):
        file = parquet.ParquetFile(
            source.file, pre_buffer=False, coerce_int96_timestamp_unit=INT96_UNIT
        )
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    check_width(source.name, len(names))
    cells = file.metadata.num_rows * len(names)
    check_unpacked(source.name, cells, cells)

    def batches() -> Iterator[pa.Table]:
        yield file.schema_arrow.empty_table().select(names)
        with naming(source.name):
            for batch in file.iter_batches(
                max(_CELLS_AT_ONCE // max(len(names), 1), 100), columns=names
            ):
                yield pa.Table.from_batches([batch])

    return Opened(source.name, names, batches(), is_typed=True)
