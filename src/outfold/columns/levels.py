"""The levels of a category column, and their codes."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.cells import factorize
from outfold.columns.kinds import NUMBER_CELLS
from outfold.columns.words import LevelMatcher

_MISSING_LEVEL = ""
_N_COMMON = 10
_SHARE_THAT_IDENTIFIES, _FEWEST_THAT_IDENTIFY = 0.9, 20


@dataclass
class Levels:
    """Levels, commonest first. Missing is a level, and an unseen one gets the next code.

    Where nearly every value occurs once, as e-mail addresses do, those count as unseen.
    """

    names: list[str]
    n_repeated: int
    common_shares: list[float]  # of the rows, for the first few levels
    single_share: float  # of the rows, for all levels that occur once

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        counts = count_levels(column)
        names, n_repeated = list(counts), sum(count > 1 for count in counts.values())
        n_single, n_filled = len(counts) - n_repeated, len(column) - counts.get(_MISSING_LEVEL, 0)
        if n_single >= max(_SHARE_THAT_IDENTIFIES * n_filled, _FEWEST_THAT_IDENTIFY):
            names = names[:n_repeated]
        shares = [counts[name] / len(column) for name in names[:_N_COMMON]]
        return cls(names, n_repeated, shares, n_single / len(column))

    @property
    def has_every_level(self) -> bool:
        return not self.single_share or len(self.names) > self.n_repeated

    @property
    def n_codes(self) -> int:
        """That the training rows have."""
        return len(self.names) + (not self.has_every_level)

    @cached_property
    def _code_of(self) -> dict[str, int]:
        return {name: code for code, name in enumerate(self.names)}

    @property
    def are_lists(self) -> bool:
        return any(name.startswith(("[", "{")) for name in self.names[:_N_COMMON])

    def code(self, cell: Any, matcher: LevelMatcher) -> int:
        if type(cell) is not str:
            if type(cell) not in NUMBER_CELLS:
                raise TypeError("this needs `encode`")
            cell = _level_name(cell.item() if isinstance(cell, np.generic) else cell)
        code = self._code_of.get(cell)
        return self._code_of.get(matcher.meant(cell), len(self.names)) if code is None else code

    def encode(self, column: pd.Series, matcher: LevelMatcher) -> Array:
        codes, names = _named_codes(column)
        found = np.array([self._code_of.get(name, -1) for name in names], np.int32)
        is_used = np.bincount(codes, minlength=len(names)) > 0
        for at in np.flatnonzero((found < 0) & is_used):
            found[at] = self.code(names[at], matcher)
        return found[codes]


def count_levels(column: pd.Series) -> dict[str, int]:
    """The rows of each level, commonest first, and then by name."""
    codes, names = _named_codes(column)
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes).tolist(), strict=False):
        counts[name] += count
    return dict(sorted((+counts).items(), key=lambda each: (-each[1], each[0])))


def _named_codes(column: pd.Series) -> tuple[Array, list[str]]:
    codes, values = factorize(column)
    return codes, [each if type(each) is str else _level_name(each) for each in values]


def _level_name(value: Any) -> str:
    # One blank cell turns a column of whole numbers into floats; 1.0 is still the level 1.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return _MISSING_LEVEL if value is None or value != value else str(value)
