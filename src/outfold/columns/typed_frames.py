"""A user's frame, with the cells of its text and object columns parsed as a file's are."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from outfold.arrays import Array
from outfold.columns.cells import LONGEST_VALUE, Cells, matching
from outfold.columns.dates import INSTANT
from outfold.columns.formats import MISSING, Format, Options, Reading
from outfold.columns.frames import column_names, columns_at
from outfold.columns.kinds import held_kind, is_number_dtype, to_days, to_numbers
from outfold.columns.numbers import NUMBER
from outfold.columns.parser import Parser
from outfold.columns.words import MOST_LEVELS_TO_MERGE, may_merge

_TYPED = re.compile(f"{NUMBER}|{INSTANT}")
_VALUES_TO_LOOK_AT = 40
_FEWEST_QUANTITIES = 20  # distinct ones; fewer lose nothing as levels


def parse_frame(
    frame: pd.DataFrame, kinds: Mapping[str, str], reading: Reading | None, notes: list[str]
) -> tuple[pd.DataFrame, Reading]:
    """A training frame, and how it was written. `reading` is that of any file that it came from."""
    names, kinds = column_names(frame), dict(kinds)
    reading = reading or Reading({}, names)
    others = [at for at, dtype in enumerate(frame.dtypes.tolist()) if not is_number_dtype(dtype)]
    others += [at for at, name in enumerate(names) if kinds.get(name) == "datetime"]
    formats, cells = dict(reading.formats), {}
    for at, column in zip(others, columns_at(frame, others), strict=True):
        name, wanted, held = names[at], kinds.get(names[at]), held_kind(column)
        if column.dtype.kind == "m" or (held and types.infer_dtype(column) == "timedelta"):
            formats[name] = Format("number", unit="s")
        if wanted in ("number", "datetime"):
            is_parsed = held != wanted
        else:
            is_open = not held and name not in formats and wanted in (None, "category")
            is_parsed = is_open and _may_be_more_than_levels(column, reading.keep_case)
        if is_parsed:
            cells[at] = Cells.of(name, column, reading.missing)
            if not wanted and types.infer_dtype(column) == "string" and _are_codes(cells[at]):
                kinds[name] = "category"
    parser = Parser(Options(keep_case=reading.keep_case, kinds=kinds), notes)
    frame = _with_parsed(frame, cells, parser)
    return frame, replace(reading, formats=formats | parser.formats)


def parse_like(
    frame: pd.DataFrame,
    columns: Mapping[int, tuple[str, str]],
    reading: Reading,
    notes: list[str],
) -> pd.DataFrame:
    """A later frame. `columns` has, by position, the name and kind of each number or date."""
    dtypes, cells = frame.dtypes.tolist(), {}
    for at, (name, kind) in columns.items():
        is_usual = is_number_dtype(dtypes[at]) if kind == "number" else dtypes[at].kind == "M"
        if not is_usual and held_kind(column := frame.iloc[:, at]) != kind:
            cells[at] = Cells.of(name, column, reading.missing)
    if not cells:
        return frame
    known = reading.for_kinds(dict(columns[at] for at in cells))
    return _with_parsed(frame, cells, Parser(Options(), notes, known))


def ranks_in_time(column: pd.Series) -> Array:
    for kind in [held] if (held := held_kind(column)) else ["datetime", "number"]:
        try:
            kinds = {0: (str(column.name), kind)}
            typed = parse_like(column.to_frame(), kinds, Reading({}, []), []).iloc[:, 0]
        except ValueError:
            continue
        if is_number_dtype(typed.dtype):
            times = np.asarray(typed)  # as floats, large whole numbers could tie
        else:
            times = to_numbers(typed) if kind == "number" else to_days(typed)
        if not pd.isna(times).any():
            return np.asarray(np.unique(times, return_inverse=True)[1])
    raise ValueError(
        f"The time column {column.name!r} must hold numbers or dates that leave no doubt, but has "
        f"values such as {column.iloc[0]!r}."
    )


def _with_parsed(frame: pd.DataFrame, cells: Mapping[int, Cells], parser: Parser) -> pd.DataFrame:
    if not cells:
        return frame
    parsed = dict(zip(cells, parser.parse(list(cells.values())), strict=True))
    parser.finish()
    arrays = {at: parsed.get(at, column).array for at, (_, column) in enumerate(frame.items())}
    return pd.DataFrame(arrays, index=frame.index, copy=False).set_axis(frame.columns, axis=1)


def _may_be_more_than_levels(column: pd.Series, keep_case: bool) -> bool:
    """A quick look, which spares most columns of words the parser."""
    inferred = types.infer_dtype(column)
    if inferred != "string":
        return inferred in ("mixed", "mixed-integer", "time")
    values = column.array.unique()
    texts = [each for each in values[: MOST_LEVELS_TO_MERGE + 1].tolist() if type(each) is str]
    if not keep_case and len(texts) <= MOST_LEVELS_TO_MERGE and may_merge(texts):
        return True
    if len(values) <= MOST_LEVELS_TO_MERGE and all(map(str.isdecimal, texts)):
        return False
    firsts = [each.strip()[:LONGEST_VALUE] for each in texts[:_VALUES_TO_LOOK_AT]]
    firsts = [each for each in firsts if each.lower() not in MISSING]
    return 2 * sum(bool(_TYPED.fullmatch(each)) for each in firsts) > len(firsts)


def _are_codes(cells: Cells) -> bool:
    """Strings of digits, unless a 3.0M or a "?" shows why `read_csv` left numbers as text."""
    is_digits = matching(cells.values, r"-?\d+")
    if 2 * cells.counts[is_digits].sum() < cells.counts[cells.unread(is_digits)].sum():
        return False
    if not is_digits.any() or matching(cells.values, r".*\d[.,]\d.*|[<>≤≥].*|\d+ ?[kKM]").any():
        return False
    has_marker = (matching(cells.as_written, ".+") & ~matching(cells.values, ".+")).any()
    is_varied = is_digits.sum() >= _FEWEST_QUANTITIES
    return not (has_marker and is_varied and not cells.unread(is_digits).any())
