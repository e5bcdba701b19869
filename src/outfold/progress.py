"""A progress bar for a fit, where someone is watching: in a terminal or a notebook."""

import math
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS, _SECONDS_PER_TICK = 1.0, 0.25  # a quick fit shows nothing


def _watched_stream() -> Any:
    if threading.current_thread() is not threading.main_thread():
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return sys.stdout  # as a notebook shows standard error as a warning
    return sys.stderr if sys.stderr is not None and sys.stderr.isatty() else None


class Bar:
    """`done` of `total` steps, unless the clock moves it. Any thread may set `note` or `done`."""

    def __init__(self, total: float | None) -> None:
        self.total, self.done, self.note = total, 0, ""
        self._shown: Any = None

    def write(self, line: str) -> None:
        """To standard error, above any bar."""
        if self._shown is None:
            print(line, file=sys.stderr)
        else:
            self._shown.write(line, sys.stderr)

    @contextmanager
    def shown(self, is_wanted: bool = True, seconds: float = math.inf) -> Iterator[None]:
        if not is_wanted or (stream := _watched_stream()) is None:
            yield
            return
        from tqdm import tqdm

        is_timed, ended = math.isfinite(seconds), threading.Event()
        bar = tqdm(
            total=seconds if is_timed else self.total,
            file=stream,
            leave=False,
            delay=_QUIET_SECONDS,
            miniters=0,
            smoothing=0,
            bar_format="Fitting {bar:24} {remaining} left{postfix}"
            if is_timed or self.total
            else "Fitting {elapsed}{postfix}",
        )

        def tick() -> None:
            while not ended.wait(_SECONDS_PER_TICK):
                done = bar.format_dict["elapsed"] if is_timed else self.done
                bar.set_postfix_str(self.note, refresh=False)
                bar.update(min(done, bar.total or done) - bar.n)

        self._shown, ticker = bar, threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            ended.set()
            ticker.join()
            bar.close()
            self._shown = None
