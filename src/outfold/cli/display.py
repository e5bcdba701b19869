"""Tables and JSON on standard output."""

import json
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from outfold.figures import inert, plain_number


def print_table(
    frame: pd.DataFrame, formats: Mapping[str, str], styles: Sequence[str] = ()
) -> None:
    """Text to the left and figures to the right. `formats` is by heading."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 0))
    for at, (heading, column) in enumerate(frame.items()):
        side: Any = "right" if column.dtype.kind in "iuf" else "left"
        table.add_column(Text(inert(heading)), justify=side, overflow="fold", no_wrap=not at)
    for row, style in zip_longest(frame.itertuples(index=False, name=None), styles):
        cells = [_cell(value, formats.get(key)) for key, value in zip(frame, row, strict=True)]
        table.add_row(*(Text(inert(cell)) for cell in cells), style=style)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def _cell(value: Any, form: str | None) -> str:
    if pd.isna(value):
        return ""
    return (
        form.format(value)
        if form
        else plain_number(value)
        if isinstance(value, float)
        else str(value)
    )


def print_leaderboard(board: pd.DataFrame) -> None:
    """Dropped trials are only counted, and reasons go below, so that it fits a terminal."""
    is_dropped = board["state"] == "dropped"
    shown = board[~is_dropped].rename(columns={"fit_seconds": "fit s", "predict_ms": "ms/1000"})
    styles = [
        "bold" if row.get("family") == "stack" else "" if row["weight"] > 0 else "dim"
        for row in shown.to_dict("records")
    ]
    shown = shown.drop(columns=["family", "fits", "state", "reason"], errors="ignore")
    formats = {"weight": "{:.3f}", "fit s": "{:.1f}", "ms/1000": "{:.0f}"}
    print_table(shown.reset_index(names="candidate"), formats, styles)
    for name, row in board[board["state"].isin(["stopped", "failed"])].iterrows():
        print(inert(f"{name} {row['state']}: {row['reason']}"))
    if is_dropped.any():
        print(f"{is_dropped.sum()} more trials were dropped, as others of their family did better.")


def under_headings[T](found: Mapping[str, T]) -> Iterator[T]:
    """Each target's part, after its name if there are several."""
    for name, each in found.items():
        if len(found) > 1:
            print(f"\n== {inert(name)} ==")
        yield each


def by_target(found: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    """For JSON: a lone target's facts as they are."""
    return {"targets": dict(found)} if len(found) > 1 else next(iter(found.values()))


def print_json(result: Any) -> None:
    print(json.dumps(_finite(result), default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
