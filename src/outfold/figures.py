"""Numbers and lists as people read them."""

import difflib
import math
from collections.abc import Hashable, Iterable, Sequence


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


def some_of(texts: Sequence[str], most: int = 10, separator: str = ", ") -> str:
    """The first few, and a count of the rest.

    Examples
    --------
    >>> some_of(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return separator.join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def near_match(name: str, names: Iterable[Hashable]) -> str:
    folded = {str(each).casefold(): each for each in names}
    matches = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" (did you mean {folded[matches[0]]!r}?)" if matches else ""
