"""Signs that predictions called out of fold came from a model that had seen the rows."""

import enum
from collections.abc import Mapping

import numpy as np

from outfold.arrays import Array, sample_rows
from outfold.oof import OutOfFold

_MOST_CELLS = 50_000
_SUSPICIOUS_GAP = 0.7  # in squared error, to the next best
_DOUBTFUL_GAP, _INCREDIBLE_GAP = 0.25, 0.005
_TELLING_PULL = 0.3  # honest models of four kinds, on eight tables, stayed below this
_NEARLY_PERFECT = 1e-3  # of the baseline's
# How much more it differs from the others on the training rows than on the test rows.
_CLEARED_BELOW, _PROVEN_ABOVE = 1.3, 2.0


class InFold(enum.Enum):
    DOUBTFUL = enum.auto()
    LIKELY = enum.auto()
    PROVEN = enum.auto()


def find_in_fold(table: OutOfFold, tests: Mapping[str, Array]) -> dict[str, InFold]:
    """The candidates that are far better than the rest, and show signs of a leak.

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
        return {ranked[0]: InFold.LIKELY} if is_perfect else {}
    gaps = [
        at
        for at in range(1, len(ranked) // 2 + 1)
        if errors[ranked[at - 1]] < _SUSPICIOUS_GAP * errors[ranked[at]]
    ]
    found = {}
    for name in ranked[: max(gaps, default=0)]:
        rival = ranked[max(gaps)]
        gap = errors[name] / errors[rival]
        if tests:
            on_test = _distance(tests[name], tests[rival])
            ratio = _distance(outputs[name], outputs[rival]) / max(on_test, 1e-300)
            if ratio >= _CLEARED_BELOW:
                found[name] = InFold.PROVEN if ratio > _PROVEN_ABOVE else InFold.LIKELY
        elif gap < _INCREDIBLE_GAP or _pull(outputs[name], outputs[rival], truth) > _TELLING_PULL:
            found[name] = InFold.LIKELY
        elif gap < _DOUBTFUL_GAP:
            found[name] = InFold.DOUBTFUL
    return found


def _pull(ours: Array, theirs: Array, truth: Array) -> float:
    """How surely the truth lies further on, in the direction in which we differ from a rival.

    A model that saw a label went part of the way to it. An honest one errs to both sides.
    """
    error, departure = (truth - ours).ravel(), (ours - theirs).ravel()
    return float(error @ departure / np.linalg.norm(error) / np.linalg.norm(departure))


def settle_in_fold(found: Mapping[str, InFold]) -> list[str]:
    """Stop at a likely leak. Returns what to say of the others."""
    if likely := [name for name, sign in found.items() if sign is InFold.LIKELY]:
        raise ValueError(
            f"{likely[0]!r} looks in-fold: its errors are suspiciously small. If its model saw "
            "these rows, the weights and the estimate would be wrong. Give predictions for rows "
            f"that it never saw or, if you are sure that these are such, pass `trusted={likely!r}`."
        )
    return [
        f"{name!r} looks in-fold: it is far better than the others, and differs from them much "
        "more than it does on the test rows. It is left out, unless you name it in `trusted`."
        if sign is InFold.PROVEN
        else f"The errors of {name!r} are far smaller than the others', though they look like an "
        "honest model's. Make sure that it never saw these rows."
        for name, sign in found.items()
    ]


def _distance(one: Array, other: Array) -> float:
    return float(np.mean(np.square(one - other)))
