"""What each candidate costs at prediction: roughly by its size, or by the clock."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from outfold.arrays import count_rows
from outfold.columns.frames import as_frame, has_names
from outfold.combiners.trimming import Price
from outfold.deferred import safe_indexing
from outfold.learners.merging import merged
from outfold.oof import Bag

N_ROWS = 16
_NANOSECONDS_PER_CALL = 800  # as a share of a batch's rows
_NANOSECONDS_PER_BYTE = 0.004  # for a row, as measured on boosted trees
_LONGEST_TIMING = 0.05


def price_by_size(bag: Bag) -> Price:
    """It reads no clock, so that an untimed search stays repeatable."""
    sizes = [_nanoseconds_per_row(model) + _NANOSECONDS_PER_CALL for model in bag.loaded().models]
    return Price(np.cumsum(sizes), bag.all_shares)


def _nanoseconds_per_row(model: Any) -> float:
    """A model whose work is not in proportion to its size says so itself."""
    return (
        getattr(model, "nanoseconds_per_row", None) or _count_bytes(model) * _NANOSECONDS_PER_BYTE
    )


def price_by_clock(bag: Bag, rows: list[Any], is_member: bool) -> Price:
    """In milliseconds for one row. Only a member's whole bag is worth timing."""
    count, first = len(bag.models), median_ms(bag.first(1).loaded().predict, rows)
    whole = first * count
    if is_member and count > 1:
        whole = max(median_ms(merged_bag(bag).predict, rows), first)
    return Price(np.linspace(first, whole, count), bag.all_shares)


def merged_bag(bag: Bag) -> Bag:
    models, shares = zip(*merged(bag.loaded().models, bag.all_shares.tolist()), strict=True)
    return Bag(list(models), np.array(shares))


def single_rows(X: Any, are_named: bool, as_given: bool) -> list[Any]:
    """As a service would get them: dicts, or one-row arrays where there are no names."""
    count = min(count_rows(X), N_ROWS)
    if are_named and has_names(X) and not as_given:
        frame = as_frame(X).head(count)
        names = list(map(str, frame.columns))
        return [dict(zip(names, row, strict=True)) for row in frame.to_numpy(object).tolist()]
    X = X.to_numpy() if hasattr(X, "to_numpy") and not are_named else X
    return [safe_indexing(X, [at]) for at in range(count)]


def median_ms(function: Callable[[Any], Any], inputs: Sequence[Any]) -> float:
    function(inputs[0])  # the first call may parse a model
    seconds: list[float] = []
    for each in inputs:
        start = time.perf_counter()
        function(each)
        seconds.append(time.perf_counter() - start)
        if sum(seconds) > _LONGEST_TIMING and len(seconds) >= 3:
            break
    return 1000 * statistics.median(seconds)


def _count_bytes(value: Any) -> int:
    """Roughly what a fitted state takes up. Other libraries' objects count as nothing."""
    if is_dataclass(value):
        return sum(_count_bytes(getattr(value, each.name)) for each in fields(value))
    if isinstance(value, list):
        return sum(map(_count_bytes, value))
    return len(value) if isinstance(value, str) else getattr(value, "nbytes", 0)
