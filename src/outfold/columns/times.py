"""Times of day and durations, such as 13:08, 1:08 PM and 2h 50m, in seconds."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.cells import matching, replaced

_HALF = r" ?[ap]\.?m\.?"
_CLOCK = rf"(?:-?\d+ days?,? \+?)?\d+:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?:{_HALF})?|\d\d?{_HALF}"
_PART = r"\d+(?:\.\d+)? ?(?:d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
_SEVERAL_PARTS = rf"p?t?{_PART}(?:,? ?t?{_PART})+|pt{_PART}"  # ISO 8601 has the P and the T
TIME = rf"(?i:{_CLOCK}|{_SEVERAL_PARTS})"
_FOR_PANDAS = (
    (r"^pt?|,", ""),
    (r"(\d) ?d(?:ays?)?t?", r"\1 days "),
    (r"(hr|min|sec)s", r"\1"),
    (rf"^(\d+){_HALF}$", r"\1:00"),
    (rf"{_HALF}$", ""),
)


def has_times(texts: pa.Array, is_wanted: bool) -> bool:
    """Alone, 45m would be metres and 2h a number with a unit."""
    has_minutes = matching(texts, r"[\d.]+ ?m").any()
    is_told = has_minutes and (is_wanted or matching(texts, r"[\d.]+ ?h").any())
    return bool(is_told or matching(texts, TIME).any())


def starts_with_minutes(texts: pa.Array) -> bool:
    """Beside 1:02:33, 59:10 is minutes and seconds."""
    has_hours = matching(texts, r"\d+:\d\d:[\d.]+").any()
    return bool(has_hours and matching(texts, r"(?:2[5-9]|[3-5]\d):\d\d").any())


def to_seconds(texts: pa.Array, minutes_first: bool = False) -> Array:
    """NaN for what is no time."""
    distinct = pc.dictionary_encode(pc.utf8_lower(texts).fill_null(""))
    plain = written = distinct.dictionary
    for pattern, replacement in _FOR_PANDAS:
        plain = replaced(plain, pattern, replacement)
    plain = replaced(plain, r"^(\d+:\d\d)$", r"0:\1" if minutes_first else r"\1:00")
    seconds = np.array(pd.to_timedelta(plain.to_pylist(), errors="coerce").total_seconds())
    is_am, is_pm = (matching(written, rf".*\d ?{half}\.?m\.?") for half in "ap")
    seconds[is_am | is_pm] %= 12 * 3600
    return np.asarray((seconds + 12 * 3600 * is_pm)[distinct.indices.to_numpy()])


def written_in_seconds(texts: pa.Array, minutes_first: bool) -> pa.Array:
    """Each time as a number with a unit. It has no point, which would count as a decimal mark."""
    is_time = matching(texts, f"{TIME}|(?i:{_PART})")
    seconds = to_seconds(texts.filter(is_time), minutes_first).tolist()
    written = pa.array([f"{each * 1e6:.0f}e-6 s" for each in seconds], texts.type)
    return pc.replace_with_mask(texts, is_time, written)
