"""Timing calls and commands, and printing the results."""

import contextlib
import subprocess
import sys
import time

import pandas as pd
import psutil

OUTFOLD = [sys.executable, "-m", "outfold"]


def seconds(function, *arguments, repeats: int = 1) -> float:
    """The least of some runs, as the noise of a shared machine only ever adds."""
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        function(*arguments)
        runs.append(time.perf_counter() - start)
    return min(runs)


def run_quietly(*command) -> None:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)


def watch(process: psutil.Popen, limit: float) -> float:
    """Wait for a run, and return the peak resident megabytes of all its processes."""
    peak, family, end = 0, {process}, time.monotonic() + limit
    try:
        while process.poll() is None and time.monotonic() < end:
            with contextlib.suppress(psutil.Error):
                alive = [process, *process.children(recursive=True)]
                family.update(alive)
                peak = max(peak, sum(member.memory_info().rss for member in alive))
            time.sleep(0.2)
    finally:
        for member in family:
            with contextlib.suppress(psutil.Error):
                member.kill()
    return peak / 2**20


def markdown(table: pd.DataFrame) -> str:
    def cell(value: object) -> str:
        return (
            ""
            if pd.isna(value) is True
            else f"{value:.5g}"
            if isinstance(value, float)
            else str(value)
        )

    rows = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    return "\n".join("| " + " | ".join(map(cell, row)) + " |" for row in rows)
