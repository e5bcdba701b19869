"""Numbers, lists and users' text as people read them."""

import difflib
import math
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from datetime import datetime
from typing import Any

_BIDI = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"


def aligned(values: Iterable[float], digits: int = 4, largest: float | None = None) -> list[str]:
    """With the same decimals: enough to give the largest, or else `largest`, that many digits.

    Examples
    --------
    >>> aligned([3430.2, -21.7], 3), aligned([0.000614, -4.98e-05], 2)
    (['3,430', '-22'], ['0.00061', '-0.00005'])
    """
    values = [math.nan if value is None else value for value in values]
    if not largest or not math.isfinite(largest):
        largest = max((abs(each) for each in values if math.isfinite(each)), default=0) or 1
    decimals = max(digits - 1 - math.floor(math.log10(largest)), 0)
    form = f"z,.{decimals}f" if decimals < 10 and largest < 1e13 else f".{digits}g"
    return [format(value, form) if math.isfinite(value) else "" for value in values]


def number(value: float, digits: int = 4) -> str:
    return aligned([value], digits)[0]


def plain_number(value: Any, digits: int = 5) -> str:
    """With no trailing zeros.

    Examples
    --------
    >>> plain_number(140180.4), plain_number(0.25), plain_number(1 / 3), plain_number(math.nan)
    ('140,180', '0.25', '0.33333', 'nan')
    """
    text = number(float(value), digits) or str(value)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def plain_time(value: datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")


def some_of(texts: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    """The first few, and a count of the rest.

    Examples
    --------
    >>> some_of(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return separator.join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def inert(text: object) -> str:
    """The text with control characters and direction overrides spelt out."""
    return "".join(
        ascii(sign)[1:-1] if unicodedata.category(sign) == "Cc" or sign in _BIDI else sign
        for sign in str(text)
    )


def near_match(name: str, names: Iterable[Hashable]) -> str:
    folded = {str(each).casefold(): each for each in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" (did you mean {folded[matches[0]]!r}?)" if matches else ""
