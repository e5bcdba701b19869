"""Made-up rows on which an export is checked: usual, blank, unseen and far out of range."""

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.kinds import SECONDS_PER_DAY
from outfold.columns.originals import CheckRows
from outfold.columns.schema import Schema
from outfold.columns.words import is_hidden

_N_ROWS, _MOST_CELLS = 1000, 1_000_000
_ODD_SHARE = 0.3  # of the rows, for each kind of odd cell


def rows_for_schema(schema: Schema) -> pd.DataFrame:
    assert schema.profile is not None
    random, quantiles = np.random.default_rng(0), schema.profile.quantiles.astype(float)
    count = int(np.clip(_MOST_CELLS // len(schema.used), 100, _N_ROWS))

    def are_odd() -> Array:
        return random.random(count) < _ODD_SHARE / len(schema.used)

    def drawn(at: int) -> Array:
        values = _around(quantiles[:, at], count, random)
        values += are_odd() * np.ptp(values) * random.normal(size=count)
        return np.where(are_odd(), np.nan, values)

    columns: dict[str, Array] = {}
    for at, name in enumerate(schema.numbers):
        columns[name] = drawn(at) / schema.factors[at] + schema.offsets[at]
    for name in schema.dates:
        seconds = np.round(drawn(schema.places[name][0]) * SECONDS_PER_DAY)
        columns[name] = pd.to_datetime(seconds, unit="s")
    for name, levels in schema.categories.items():
        shown = np.array([each for each in levels.names if not is_hidden(each)] or [""], object)
        cells = shown[(len(shown) * random.random(count) ** 3).astype(int)]  # mostly common ones
        cells[are_odd()], cells[are_odd()] = "never seen", None
        columns[name] = cells
    blanks = dict.fromkeys(schema.names, np.full(count, np.nan))
    return pd.DataFrame(blanks | columns)


def rows_like(checks: CheckRows) -> pd.DataFrame:
    """A hand-built model's check rows, mixed into many. Its members may not take blanks."""
    random, columns = np.random.default_rng(0), {}
    for at, cells in enumerate(map(np.array, checks.cells)):
        is_real = cells.dtype.kind == "f"
        columns[at] = (
            _around(np.sort(cells), _N_ROWS, random) if is_real else random.choice(cells, _N_ROWS)
        )
    return pd.DataFrame(columns)


def _around(ordered: Array, count: int, random: np.random.Generator) -> Array:
    """Half are these very values, which tables of levels know, and half lie between them."""
    places = random.uniform(0, len(ordered) - 1, count)
    places[::2] = places[::2].round()
    return np.interp(places, np.arange(len(ordered)), ordered)
