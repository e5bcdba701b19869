"""How far new rows, and the predictions for them, are from those of training."""

import warnings
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array, count_rows, sample_rows
from outfold.assessment.drift import find_far_out
from outfold.assessment.reference import N_TYPICAL, Histograms, Reference, typical_values
from outfold.assessment.stability import describe_change, has_drifted, stability
from outfold.columns.originals import Originals
from outfold.columns.table import Table
from outfold.ensemble.column_views import ColumnView, view_of
from outfold.ensemble.combining import Stack
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.user_members import UserMembers

_ROWS_TO_PREDICT = 1000
_MOST_NEW_ROWS = 100_000  # more would move no index in its second decimal


def reference_of(stack: Stack) -> Reference | None:
    """None unless the stack was fitted on a table."""
    if (sample := stack.candidates.sample) is None:
        return None
    predictor, is_raw = stack.predictor, isinstance(sample, Table) and sample.raw is not None
    view = view_of(predictor.members, Originals.of(sample.raw) if is_raw else None)
    inputs, numbers = view.inputs(sample), np.empty((0, 0))
    with suppress(TypeError, ValueError):  # an array of words has no such numbers
        numbers = numbers if view.is_sparse else view.as_numbers(inputs)
    kinds = view.kinds[: numbers.shape[1]]
    typical = [_typical(view, *each) for each in zip(numbers.T, view.names, kinds, strict=False)]
    some = view.take(inputs, sample_rows(count_rows(inputs), _ROWS_TO_PREDICT))
    with warnings.catch_warnings(action="ignore"):
        fitted = predictor.outputs_of_encoded(view.encoded(some, sample), predictor.method)
    parts = [
        Histograms.of(_as_number(each), [_kind_of(each)])
        for each in (stack.cross_fit.predictions, fitted)
        if len(each)
    ]
    return Reference(
        Histograms.of(numbers, kinds),
        np.reshape(typical, (-1, N_TYPICAL)).T,
        Histograms(
            np.vstack([each.edges for each in parts]), np.vstack([each.counts for each in parts])
        ),
        view.originals if is_raw else None,
    )


def _typical(view: ColumnView, values: Array, name: str, kind: str) -> Array:
    if kind == "category" and not view.takes_unseen:
        values = values[values < view.n_levels(name)]
    return typical_values(values)


def _as_number(outputs: Array) -> Array:
    """The value, the chance of the second class, or the likeliest of more classes."""
    return (
        outputs[:, -1:] if outputs.shape[1] <= 2 else outputs.argmax(axis=1)[:, None].astype(float)
    )


def _kind_of(outputs: Array) -> str:
    return "number" if outputs.shape[1] <= 2 else "class"


def drift_of(
    predictor: Predictor, reference: Reference | None, X: Any, n_jobs: int | None
) -> pd.DataFrame:
    if reference is None:
        raise ValueError(
            "This model holds no summary of its training columns: it was not fitted on a table, or "
            "outfold 0.1 saved it. Fit it again, or train its recipe."
        )
    view, encoded = view_of(predictor.members, reference.originals), predictor.members.encode(X)
    inputs = view.inputs(encoded)
    if count_rows(inputs) > _MOST_NEW_ROWS:
        inputs = view.take(inputs, sample_rows(count_rows(inputs), _MOST_NEW_ROWS))
        encoded = view.encoded(inputs, encoded)
    outputs = predictor.outputs_of_encoded(encoded, predictor.method, n_jobs)
    before, n_columns = reference.columns.counts, len(reference.columns.counts)
    numbers = view.as_numbers(inputs) if n_columns else np.empty((0, 0))
    after = reference.columns.count(numbers)
    # The members that predict have seen every training row. Held-out predictions came from other
    # models, so a shift counts only as far as it is one from both.
    known = reference.predictions
    counts = known.count(np.tile(_as_number(outputs), len(known.counts)))
    nearer = stability(known.counts, counts)[0].argmin()
    before, after = np.vstack([before, known.counts[nearer]]), np.vstack([after, counts[nearer]])
    psi, p_values = stability(before, after)

    last = "(prediction)" if "prediction" in view.names else "prediction"
    names, kinds = [*view.names[:n_columns], last], [*view.kinds[:n_columns], _kind_of(outputs)]
    rows = zip(names, has_drifted(psi, p_values), before, after, kinds, strict=True)
    far = predictor.members.drift(encoded)  # such as new levels among many, which share one bin
    if isinstance(predictor.members, UserMembers):  # which hold no ranges of their own
        places = {names[at]: at for at in range(n_columns) if kinds[at] == "number"}
        far = find_far_out(
            {name: reference.typical[:, at] for name, at in places.items()},
            {name: numbers[:, at] for name, at in places.items()},
        )
    changes = [
        describe_change(old, new, kind) if drifted else far.get(name, "")
        for name, drifted, old, new, kind in rows
    ]
    columns = {"psi": psi, "drifted": list(map(bool, changes)), "change": changes}
    return pd.DataFrame(columns, pd.Index(names, name="column"))
