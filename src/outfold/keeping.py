"""How much a model may keep of its training rows."""

import enum
from typing import Any

FEWEST_TO_NAME = 5  # rows; a word that fewer have could name someone
FEWEST_IN_A_MEAN = 3  # rows, where the mean's place would otherwise give a row away


class Keep(enum.Enum):
    ROWS = enum.auto()
    SUMMARIES = enum.auto()  # of several rows each, and hashes of rare words
    LEAST = enum.auto()

    @classmethod
    def of(cls, keep_rows: Any) -> Keep:
        if keep_rows not in (None, True, False):
            raise ValueError(f"keep_rows must be None, True or False, not {keep_rows!r}.")
        return cls.SUMMARIES if keep_rows is None else cls.ROWS if keep_rows else cls.LEAST
