"""Work that the stacks of several targets have in common is done once for each call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_done: ContextVar[dict[tuple[int, ...], Any] | None] = ContextVar("done", default=None)


@contextmanager
def sharing() -> Iterator[None]:
    token = _done.set({})
    try:
        yield
    finally:
        _done.reset(token)


def shared[T](work: Callable[[], T], *inputs: Any) -> T:
    """Within `sharing`, the result of the first call that had these very inputs."""
    if (done := _done.get()) is None:
        return work()
    if (key := tuple(map(id, inputs))) not in done:
        done[key] = work(), inputs  # which are held so that their ids stay theirs
    return done[key][0]
