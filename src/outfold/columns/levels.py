"""The levels of a category column, and their codes."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.columns.cells import factorize
from outfold.columns.kinds import NUMBER_CELLS
from outfold.columns.words import LevelMatcher
from outfold.keeping import FEWEST_TO_NAME, Keep

_MISSING_LEVEL = ""
_N_COMMON = 10
# Of new rows, the share that may lose its level. Less where the column has very many.
_SHARE_TO_GIVE_UP, _SHARE_WITH_MANY_LEVELS, _MANY_LEVELS = 0.02, 0.002, 100
_SHARE_THAT_IDENTIFIES, _FEWEST_THAT_IDENTIFY = 0.9, 20


@dataclass
class Levels:
    """Levels, commonest first. Missing is a level, and an unseen one gets the next code.

    Levels that are too rare to be kept count as unseen.
    """

    names: list[str]
    n_repeated: int
    common_shares: list[float]  # of the rows, for the first few levels
    single_share: float  # of the rows, for all levels that occur once or are not kept

    @classmethod
    def of(cls, column: pd.Series, keep: Keep = Keep.ROWS) -> Self:
        counts = count_levels(column)
        sizes, fewest = np.array([*counts.values()]), _fewest_rows(counts, keep)
        names = list(counts)[: np.count_nonzero(sizes >= fewest)]
        is_common = sizes >= max(fewest, 2)
        shares = [counts[name] / len(column) for name in names[:_N_COMMON]]
        return cls(
            names, int(is_common.sum()), shares, float(sizes[~is_common].sum() / len(column))
        )

    def with_more(self, counts: pd.Series, matcher: LevelMatcher) -> Self:
        """With the levels that a sample missed, from the whole table's rows for each value."""
        named = dict.fromkeys(map(level_name, counts.index[counts >= FEWEST_TO_NAME]))
        added = [name for name in named if self.code(name, matcher) == len(self.names)]
        names = [*self.names[: self.n_repeated], *added, *self.names[self.n_repeated :]]
        return replace(self, names=names, n_repeated=self.n_repeated + len(added))

    def with_rare_hidden(self, codes: Array, matcher: LevelMatcher) -> Self:
        """`codes` are those of the training rows."""
        sizes = np.bincount(codes, minlength=len(self.names)).tolist()
        pairs = zip(self.names, sizes, strict=False)
        names = [name if size >= FEWEST_TO_NAME else matcher.hidden(name) for name, size in pairs]
        return replace(self, names=names)

    @property
    def rarely_meets_others(self) -> bool:
        """Whether a level that it does not know is worth a note."""
        return self.has_every_level or self.single_share < 2 * _SHARE_TO_GIVE_UP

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
            cell = level_name(cell.item() if isinstance(cell, np.generic) else cell)
        code = self._code_of.get(cell)
        return self._code_of.get(matcher.meant(cell), len(self.names)) if code is None else code

    def encode(self, column: pd.Series, matcher: LevelMatcher) -> Array:
        codes, names = _named_codes(column)
        found = np.array([self._code_of.get(name, -1) for name in names], np.int32)
        is_used = np.bincount(codes, minlength=len(names)) > 0
        for at in np.flatnonzero((found < 0) & is_used):
            found[at] = self.code(names[at], matcher)
        return found[codes]


def _fewest_rows(counts: dict[str, int], keep: Keep) -> int:
    """That a level needs in order to be kept."""
    if keep is Keep.LEAST:
        return FEWEST_TO_NAME
    sizes = np.array([*counts.values()])
    n_filled = sizes.sum() - counts.get(_MISSING_LEVEL, 0)
    are_names = np.sum(sizes == 1) >= max(_SHARE_THAT_IDENTIFIES * n_filled, _FEWEST_THAT_IDENTIFY)
    fewest = 2 if are_names else 1
    share = _SHARE_TO_GIVE_UP if np.sum(sizes > 1) <= _MANY_LEVELS else _SHARE_WITH_MANY_LEVELS
    # Levels of k rows will meet as many new rows as those of k + 1 have here (Good and Turing).
    while keep is Keep.SUMMARIES and fewest < FEWEST_TO_NAME:
        if sizes[(sizes > 1) & (sizes <= fewest + 1)].sum() > share * sizes.sum():
            break
        fewest += 1
    return fewest


def count_levels(column: pd.Series) -> dict[str, int]:
    """The rows of each level, commonest first, and then by name."""
    codes, names = _named_codes(column)
    counts: Counter[str] = Counter()
    for name, count in zip(names, np.bincount(codes).tolist(), strict=False):
        counts[name] += count
    return dict(sorted((+counts).items(), key=lambda each: (-each[1], each[0])))


def _named_codes(column: pd.Series) -> tuple[Array, list[str]]:
    codes, values = factorize(column)
    return codes, [each if type(each) is str else level_name(each) for each in values]


def level_name(value: Any) -> str:
    # One blank cell turns a column of whole numbers into floats; 1.0 is still the level 1.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return _MISSING_LEVEL if value is None or value != value else str(value)
