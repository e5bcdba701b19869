"""Live progress and the leaderboard."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import pandas as pd
from rich import box
from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from outfold.cli.terminal import inert
from outfold.search.request import Progress


@contextmanager
def live_progress(budget: float) -> Iterator[Callable[[Progress], None]]:
    """A line per candidate on standard error, above a moving bar if that is a terminal."""
    console, start = Console(stderr=True, highlight=False), time.perf_counter()

    def bar() -> Table:
        elapsed = time.perf_counter() - start
        row = Table.grid(padding=(0, 1))
        label = f"{elapsed:.0f} of {budget:g} s. Ctrl-C keeps the best so far."
        row.add_row(ProgressBar(budget, elapsed, width=30), Text(label, "dim"))
        return row

    def show(progress: Progress) -> None:
        console.print(Text(inert(progress)), soft_wrap=True)

    if not console.is_terminal:
        yield show
        return
    with Live(get_renderable=bar, console=console, transient=True, refresh_per_second=4):
        yield show


def print_leaderboard(board: pd.DataFrame) -> None:
    table = Table(box=box.SIMPLE_HEAD)
    table.add_column("candidate", no_wrap=True)
    for heading in (str(board.columns[0]), "weight", "fits", "seconds"):
        table.add_column(heading, justify="right")
    table.add_column("state")
    for name, score, weight, fits, seconds, state, reason in board.itertuples():
        cells = [
            name,
            "" if pd.isna(score) else f"{score:.5g}",
            f"{weight:.3f}" if weight > 0 else "",
            fits,
            f"{seconds:.1f}",
            f"{state}: {reason}" if reason else state,
        ]
        table.add_row(*(Text(inert(cell)) for cell in cells), style="" if weight > 0 else "dim")
    Console().print(table)
