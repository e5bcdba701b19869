"""Numbers that only name a row. New rows get new ones, so nothing learnt from them lasts."""

import re

import numpy as np

from outfold.arrays import Array

COUNTS_ROWS = "it only counts the rows"
_FEWEST_ROWS_IF_NAMED = 10
_FEWEST_ROWS = 50
_LOOSEST_COUNTER = 2  # its range over its rows, so that a counter is still known after a split
_IDENTIFIER_WORDS = {"id", "idx", "serial", "uid", "unnamed"}
_DOUBTFUL_WORDS = {"index", "key", "no", "nr", "row"}  # a price index is a quantity
# A counter with one of these names is a real quantity.
_TIME_WORDS = re.compile(r"t|(age|date|day|hour|minute|month|period|quarter|step|time|week|year)s?")


def words_of(name: str) -> list[str]:
    return [each.lower() for each in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)]


def find_identifiers(block: Array, names: list[str]) -> dict[str, str]:
    """By name, with the reason: distinct whole numbers named like ids, or counting the rows."""
    found: dict[str, str] = {}
    head = np.sort(block[:100], axis=0)
    if len(block) < _FEWEST_ROWS_IF_NAMED:
        return found
    are_plausible = (head == np.round(head)).all(axis=0) & (head[1:] > head[:-1]).all(axis=0)
    for position in np.flatnonzero(are_plausible):
        column = np.sort(block[:, position])
        if (column == np.round(column)).all() and (column[1:] > column[:-1]).all():
            words, steps = words_of(names[position]), np.diff(block[:, position])
            is_counter = (
                np.ptp(column) < _LOOSEST_COUNTER * len(column) and len(column) >= _FEWEST_ROWS
            )
            is_time = any(map(_TIME_WORDS.fullmatch, words))
            is_named = bool(words) and (words[-1] in _IDENTIFIER_WORDS or words[0] == "id")
            if words and words[-1] in _DOUBTFUL_WORDS:
                is_named |= len(words) == 1 or bool(is_counter)
            if is_named or (is_counter and not is_time and (steps > 0).all()):
                found[names[position]] = "it identifies rows" if is_named else COUNTS_ROWS
    return found
