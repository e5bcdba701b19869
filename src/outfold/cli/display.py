"""Live progress and the leaderboard."""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from outfold.cli.terminal import inert

if TYPE_CHECKING:
    from outfold.search.request import Progress


@contextmanager
def live_progress(
    budget: float | None, at_first: Callable[[], None]
) -> Iterator[Callable[[Progress], None]]:
    """A line per candidate on standard error, above a moving bar if that is a terminal."""
    console, start = Console(stderr=True, highlight=False), time.perf_counter()

    def bar() -> Table:
        elapsed = time.perf_counter() - start
        row = Table.grid(padding=(0, 1))
        label = (
            f"{elapsed:.0f}{f' of {budget:g}' if budget else ''} s. Ctrl-C keeps the best so far."
        )
        row.add_row(ProgressBar(budget, elapsed, width=30), Text(label, "dim"))
        return row

    to_do = [at_first]

    def show(progress: Progress) -> None:
        while to_do:
            to_do.pop()()
        console.print(Text(inert(progress)), soft_wrap=True)

    if not console.is_terminal:
        yield show
        return
    with Live(get_renderable=bar, console=console, transient=True, refresh_per_second=4):
        yield show


def print_table(
    frame: pd.DataFrame, formats: Mapping[str, str], styles: Sequence[str] = ()
) -> None:
    """Text to the left and figures to the right. `formats` is by heading."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, padding=(0, 0))
    for at, (heading, column) in enumerate(frame.items()):
        side: Any = "right" if column.dtype.kind in "iuf" else "left"
        table.add_column(Text(inert(heading)), justify=side, overflow="fold", no_wrap=not at)
    for row, style in zip_longest(frame.to_dict("records"), styles):
        cells = [
            ""
            if pd.isna(value)
            else formats.get(key, "{:.5g}" if isinstance(value, float) else "{}").format(value)
            for key, value in row.items()
        ]
        table.add_row(*(Text(inert(cell)) for cell in cells), style=style)
    Console(width=None if sys.stdout.isatty() else 200).print(table)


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


def print_json(result: Any) -> None:
    print(json.dumps(_finite(result), default=str))


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
