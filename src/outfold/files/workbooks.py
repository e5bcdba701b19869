"""A sheet of a workbook as tables of strings, so that its cells are typed as a CSV's are."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from outfold.files.names import match_names
from outfold.files.records import ROWS_AT_ONCE, as_table
from outfold.files.sources import Source

# Calamine gives 32 bytes to every cell of the filled range, blank or not.
_FREE_CELLS, _MOST_CELLS_PER_VALUE = 4_000_000, 100
_FILLED = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)><(?!/)')
_UNSAVED = re.compile(
    rb'<(?:\w+:)?c (?![^>]*t="str")[^>]*><(?:\w+:)?f\b[^<]*(?:</(?:\w+:)?f>)?'
    rb"(?:<(?:\w+:)?v ?/>|<(?:\w+:)?v></(?:\w+:)?v>)?</(?:\w+:)?c>"
)


def read_sheet(source: Source, sheet: str | int | None, notes: list[str]) -> Iterator[pa.Table]:
    try:
        workbook = CalamineWorkbook.from_filelike(source.file)
        name = _find_sheet(workbook, sheet, source.name, notes)
        _look_ahead(source, name, notes)
        try:
            found = workbook.get_sheet_by_name(name, load_merged_cells=True)
            merged = found.merged_cell_ranges
        except MergedCellsNotSupported:
            found, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
        rows: list[list[Any]] = found.to_python(preserve_errors=True)
    except (CalamineError, ElementTree.ParseError) as error:
        raise ValueError(f"{source.name} cannot be read as a workbook: {error}.") from error
    if not rows or found.start is None:
        raise ValueError(
            f"The sheet {name!r} of {source.name} is empty. Name one of {workbook.sheet_names} "
            "with `sheet`."
        )
    _blank_errors(rows, notes)
    for first, last in merged:
        (top, left), (bottom, right) = np.subtract([first, last], found.start).tolist()
        _fill(rows, top, bottom, left, right)
    for start in range(0, len(rows), ROWS_AT_ONCE):
        yield as_table(rows[start : start + ROWS_AT_ONCE])


def _find_sheet(
    workbook: CalamineWorkbook, sheet: str | int | None, file_name: str, notes: list[str]
) -> str:
    names = workbook.sheet_names
    if sheet is None and names:
        visible = [
            each.name
            for each in workbook.sheets_metadata
            if each.visible == SheetVisibleEnum.Visible and each.typ == SheetTypeEnum.WorkSheet
        ] or names
        if len(visible) > 1:
            read = f"Read the sheet {visible[0]!r}, the first of {len(visible)}."
            notes.append(f"{read} `sheet` names another.")
        return visible[0]
    if found := match_names([wanted := str(sheet)], names):
        return found[wanted]
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise ValueError(f"{file_name} has no sheet {sheet!r}. Its sheets are {names}.")


def _blank_errors(rows: list[list[Any]], notes: list[str]) -> None:
    errors = [(row, at) for row in rows for at, cell in enumerate(row) if type(cell) is CellError]
    if errors:
        example = errors[0][0][errors[0][1]].value
        notes.append(f"Cells with an error, such as {example}, count as missing: {len(errors):,}.")
    for row, at in errors:
        row[at] = ""


def _fill(rows: list[list[Any]], top: int, bottom: int, left: int, right: int) -> None:
    """Give every cell of a merged range its value, unless that is a title or a note."""
    if not (0 <= top < len(rows) and 0 <= left < len(rows[top])):
        return
    is_alone = sum(cell != "" for cell in rows[top]) == 1
    if left == right or not is_alone:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = [rows[top][left]] * len(row[left : right + 1])


def _look_ahead(source: Source, sheet: str, notes: list[str]) -> None:
    """In an .xlsx file, find what Calamine does not tell: far cells, and formulas with no value."""
    letters, n_rows, n_filled, n_unsaved = set[bytes](), 0, 0, 0
    for block in _xml_of(source, sheet):
        if cells := _FILLED.findall(block):
            letters |= {each for each, _ in cells}
            n_rows, n_filled = max(n_rows, int(cells[-1][1])), n_filled + len(cells)
        n_unsaved += len(_UNSAVED.findall(block)) if b"f>" in block else 0
    last = max(letters, key=lambda each: (len(each), each), default=b"").decode()
    n_columns = sum((ord(each) - 64) * 26**place for place, each in enumerate(reversed(last)))
    if n_rows * n_columns > max(_FREE_CELLS, _MOST_CELLS_PER_VALUE * n_filled):
        raise ValueError(
            f"The sheet {sheet!r} of {source.name} has only {n_filled:,} values, but they reach to "
            f"column {last} and row {n_rows:,}. Delete the stray cells that are far from the table."
        )
    if n_unsaved:
        notes.append(
            f"Formulas with no saved value count as missing: {n_unsaved:,}. To get their values, "
            "open the workbook in a spreadsheet and save it."
        )


def _xml_of(source: Source, sheet: str) -> Iterator[bytes]:
    """In blocks of whole rows."""
    if not zipfile.is_zipfile(source.file):
        return
    with zipfile.ZipFile(source.file) as archive:
        parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
        if not set(parts) <= set(archive.namelist()):
            return
        sheets, links = (ElementTree.fromstring(archive.read(each)) for each in parts)
        ours = next(each for each in sheets.iterfind(".//{*}sheet") if each.get("name") == sheet)
        key = next(value for name, value in ours.items() if name.endswith("}id"))
        path = posixpath.join("/xl", next(e.attrib["Target"] for e in links if e.get("Id") == key))
        with archive.open(posixpath.normpath(path).lstrip("/")) as xml:
            rest = b""
            for block in iter(partial(xml.read, 2**22), b""):
                block, _, rest = (rest + block).rpartition(b"row>")
                yield re.sub(rb">\s+<", b"><", block) if b"\n" in block else block
