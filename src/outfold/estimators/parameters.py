"""Checking the parameters that every kind of stack has."""

import math
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from outfold.store.folder import Store


def limit(name: str, value: Any, unit: str) -> float:
    """A positive number, or infinity for None."""
    if value is None:
        return math.inf
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name} must be a positive number of {unit}, not {value!r}.")
    return float(value)


def seed_of(random_state: Any, store: Any) -> int:
    if random_state is None and store is not None:
        return 0  # with new folds, nothing in the store would match
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def open_store(folder: Any) -> Store | None:
    if folder is None:
        return None
    store = Store(folder)
    store.open(create=True)
    return store
