"""Workbooks and JSON Lines as tables of strings, so that their cells are typed as a CSV's are."""

import datetime
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from outfold.files.formats import match_names
from outfold.files.sources import Source, check_width

_ROWS_AT_ONCE = 20_000
_REMARK = r"(?://|#|```).*"
_STARTS_JSON = re.compile(rf"(?:\s*{_REMARK}\n)*" r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')


def _as_cell(value: Any) -> str:
    if isinstance(value, str):  # JSON can hold half of an emoji, which UTF-8 cannot
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e15 else repr(value)
    if isinstance(value, datetime.timedelta):
        return _as_cell(value.total_seconds())
    if isinstance(value, dict | list):
        return _as_cell(json.dumps(value, ensure_ascii=False))
    return "" if value is None else str(value)


def _as_table(rows: Sequence[Sequence[Any]]) -> pa.Table:
    columns = [pa.array(map(_as_cell, cells), pa.string()) for cells in zip(*rows, strict=True)]
    return pa.table(columns, list(map(str, range(len(columns)))))


def read_sheet(source: Source, sheet: str | int | None, notes: list[str]) -> Iterator[pa.Table]:
    try:
        workbook = CalamineWorkbook.from_filelike(source.file)
        names = workbook.sheet_names
        name = _find_sheet(names, sheet, source.name)
        rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
    except CalamineError as error:
        raise ValueError(f"{source.name} cannot be read as a workbook: {error}.") from error
    if not rows:
        raise ValueError(
            f"The sheet {name!r} of {source.name} is empty. Name one of {names} with --sheet."
        )
    if sheet is None and len(names) > 1:
        notes.append(f"Read the sheet {name!r}, the first of {len(names)}. --sheet names another.")
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        yield _as_table(rows[start : start + _ROWS_AT_ONCE])


def _find_sheet(names: list[str], sheet: str | int | None, file_name: str) -> str:
    wanted = "1" if sheet is None else str(sheet)
    if sheet is not None and (found := match_names([wanted], names)):
        return found[wanted]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"{file_name} has no sheet {sheet!r}. Its sheets are {names}.")


def is_json(head: str) -> bool:
    return bool(_STARTS_JSON.match(head))


def read_json(name: str, read: Callable[[], Iterator[bytes]]) -> Iterator[pa.Table]:
    """A header row and then the records. A key may first come on any line, so it reads twice."""
    keys = list({key: None for record in _records(name, read()) for key in record})
    check_width(name, len(keys))
    records = _records(name, read())
    rows: list[list[Any]] = [keys]
    while rows := rows + [
        [each.get(key) for key in keys] for each in islice(records, _ROWS_AT_ONCE)
    ]:
        yield _as_table(rows)
        rows = []


def _records(name: str, blocks: Iterator[bytes]) -> Iterator[dict[str, Any]]:
    first = next(blocks)
    lines = (line for block in chain([first], blocks) for line in block.splitlines())
    for number, line in enumerate([b"\n".join(lines)] if first.lstrip()[:1] == b"[" else lines, 1):
        text = line.decode().strip()
        try:
            content = json.loads(text) if text and not re.fullmatch(_REMARK, text) else []
        except (ValueError, RecursionError) as error:
            raise ValueError(
                f"Line {number:,} of {name} is not one JSON record: {error}."
            ) from None
        for record in content if isinstance(content, list) else [content]:
            if not isinstance(record, dict):
                raise ValueError(
                    f"Line {number:,} of {name} holds {record!r:.40}, which is no record."
                )
            yield record
