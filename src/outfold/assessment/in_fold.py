"""Signs that predictions called out of fold came from a model that had seen the rows."""

from collections.abc import Mapping

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.oof import OutOfFold

_MOST_CELLS = 50_000
_SUSPICIOUS_GAP = 0.7  # in squared error, to the next best
_NEARLY_PERFECT = 1e-3  # of the baseline's
# How much more it differs from the others on the training rows than on the test rows.
_CLEARED_BELOW, _PROVEN_ABOVE = 1.3, 2.0


def find_in_fold(table: OutOfFold, tests: Mapping[str, Array]) -> dict[str, bool]:
    """The candidates that are far better than the rest, and whether their tests prove a leak.

    A model that has seen the labels moves toward them, and away from the other models, only on
    the training rows. One that is simply better differs from the others everywhere.
    """
    rows = table.usable_rows()
    table = table.take(rows[sample_rows(len(rows), max(_MOST_CELLS // table.target.width, 1000))])
    truth, outputs = table.target.matrix(), table.predictions
    errors = {name: _distance(each, truth) for name, each in outputs.items()}
    ranked = sorted(errors, key=errors.__getitem__)
    if len(ranked) == 1:
        is_perfect = errors[ranked[0]] < _NEARLY_PERFECT * _distance(truth, table.target.baseline())
        return {ranked[0]: False} if is_perfect else {}
    gaps = [
        at
        for at in range(1, len(ranked) // 2 + 1)
        if errors[ranked[at - 1]] < _SUSPICIOUS_GAP * errors[ranked[at]]
    ]
    found = {}
    for name in ranked[: max(gaps, default=0)]:
        rival, ratio = ranked[max(gaps)], _CLEARED_BELOW
        if tests:
            on_test = _distance(tests[name], tests[rival])
            ratio = _distance(outputs[name], outputs[rival]) / max(on_test, 1e-300)
        if ratio >= _CLEARED_BELOW:
            found[name] = ratio > _PROVEN_ABOVE
    return found


def _distance(one: Array, other: Array) -> float:
    return float(np.mean(np.square(one - other)))
