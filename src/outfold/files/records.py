"""JSON Lines as tables of strings, so that their cells are typed as a CSV's are."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from outfold.columns.cells import as_text
from outfold.files.sources import check_width

ROWS_AT_ONCE = 20_000
_REMARK = r"(?://|#|```).*"
_STARTS_JSON = re.compile(rf"(?:\s*{_REMARK}\n)*" r'\s*(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:')


def as_table(rows: Sequence[Sequence[Any]]) -> pa.Table:
    columns = [pa.array(map(as_text, cells), pa.string()) for cells in zip(*rows, strict=True)]
    return pa.table(columns, list(map(str, range(len(columns)))))


def is_json(head: str) -> bool:
    return bool(_STARTS_JSON.match(head))


def read_json(name: str, read: Callable[[], Iterator[str]]) -> Iterator[pa.Table]:
    """A header row and then the records. A key may first come on any line, so it reads twice."""
    keys = list({key: None for record in _records(name, read()) for key in record})
    check_width(name, len(keys))
    records = _records(name, read())
    rows: list[list[Any]] = [keys]
    while rows := rows + [
        [each.get(key) for key in keys] for each in islice(records, ROWS_AT_ONCE)
    ]:
        yield as_table(rows)
        rows = []


def _records(name: str, blocks: Iterator[str]) -> Iterator[dict[str, Any]]:
    first = next(blocks)
    lines = (
        line for block in chain([first], blocks) for line in block.removesuffix("\n").split("\n")
    )
    for number, line in enumerate(["\n".join(lines)] if first.lstrip()[:1] == "[" else lines, 1):
        text = line.strip()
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
