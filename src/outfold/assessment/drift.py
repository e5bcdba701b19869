"""Columns of new rows that are far from what they were in training."""

import math

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.columns.levels import Levels
from outfold.columns.schema import Schema
from outfold.columns.table import Table
from outfold.figures import some_of

_MOST_CELLS = 2_000_000
_FEWEST_ROWS = 30  # to judge a distribution; a value far out of range needs only one
_LARGEST_SHIFT = 0.5  # of the rows
_MOST_STRANGE = 0.3
_MOST_FAR_OUT = 0.05
_MOST_NAMED = 8
_BEYOND_TYPICAL = 0.05  # at most this share of the training rows is outside the typical values
_FALSE_ALARMS = 0.001  # over all columns together
_SPANS_BEYOND_ANY_TAIL = 100


def find_drift(schema: Schema, table: Table) -> dict[str, str]:
    """What has changed, by column. Dates are expected to move on, and text is not judged."""
    table = table.take(sample_rows(len(table), max(_MOST_CELLS // table.n_columns, 200)))
    found = {name: _of_number(table, at) for at, name in enumerate(schema.numbers)}
    for codes, (name, levels) in zip(table.codes.T, schema.categories.items(), strict=True):
        found[name] = _of_category(codes, levels)
    return {name: change for name, change in found.items() if change}


def _of_number(table: Table, position: int) -> str:
    cells, before = table.numbers[:, position], table.profile.quantiles[:, position].astype(float)
    values = np.sort(cells[~np.isnan(cells)])
    blank, was_blank = 1 - len(values) / len(cells), table.profile.missing_share[position]
    if len(cells) >= _FEWEST_ROWS and blank - was_blank > _MOST_STRANGE:
        return f"{blank:.0%} of its cells are blank, against {was_blank:.0%} in training"
    span = before[-1] - before[0]
    far_out = np.count_nonzero((values < before[0] - span) | (values > before[-1] + span)) / len(
        cells
    )
    if far_out > _MOST_FAR_OUT:
        return f"{far_out:.0%} of its values are far outside the training range"
    if len(values) < _FEWEST_ROWS:
        return ""
    shifts = np.concatenate(
        [
            np.searchsorted(values, before, side) / len(values)
            - np.searchsorted(before, before, side) / len(before)
            for side in ("left", "right")
        ]
    )
    if np.abs(shifts).max() > _LARGEST_SHIFT:
        direction = "lower" if shifts.max() > -shifts.min() else "higher"
        return f"most of its values are {direction} than in training"
    return ""


def find_far_out(typical: dict[str, Array], numbers: dict[str, Array]) -> dict[str, str]:
    """For a model that holds each number's typical values, but not its whole range.

    A long tail also goes far beyond those, so values count if there are too many for a tail, or if
    they are further out than any tail goes.
    """
    found = {}
    for name, values in numbers.items():
        if not len(known := typical[name][np.isfinite(typical[name])]):
            continue
        span, beyond = np.ptp(known), np.maximum(known.min() - values, values - known.max())
        count = int(np.count_nonzero(beyond > span))
        is_beyond_luck = _log_chance(count, len(values)) < math.log(_FALSE_ALARMS / len(numbers))
        is_wild = span > 0 and np.mean(beyond > _SPANS_BEYOND_ANY_TAIL * span) > _MOST_FAR_OUT
        if is_beyond_luck or is_wild:
            found[name] = f"{count / len(values):.0%} of its values are far outside the usual range"
    return found


def _log_chance(count: int, total: int) -> float:
    """Chernoff's bound on so many rows of the training source being beyond the typical values."""
    if count <= _BEYOND_TYPICAL * total:
        return 0
    pairs = (count, _BEYOND_TYPICAL), (total - count, 1 - _BEYOND_TYPICAL)
    return sum(rows * math.log(share * total / rows) for rows, share in pairs if rows)


def _of_category(codes: Array, levels: Levels) -> str:
    if len(codes) < _FEWEST_ROWS:
        return ""
    unseen = float(np.mean(codes == len(levels.names)))
    if unseen - levels.single_share > _MOST_STRANGE:
        return f"{unseen:.0%} of its values were never seen in training"
    common = np.array(levels.common_shares)
    changes = np.bincount(codes, minlength=len(common))[: len(common)] / len(codes) - common
    if (np.abs(changes).sum() + abs(changes.sum())) / 2 > _LARGEST_SHIFT:
        return "its levels come in very different shares than in training"
    return ""


def describe_drift(drift: dict[str, str]) -> list[str]:
    """One message, or none if nothing has drifted."""
    changes = [f"{name!r}: {change}" for name, change in drift.items()]
    message = "These columns have drifted far from training, so predictions may be poor. "
    return [f"{message}{some_of(changes, _MOST_NAMED, '; ')}."] if drift else []
