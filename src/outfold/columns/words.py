"""Levels and labels: spellings that mean the same, in one file and between two."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from outfold.arrays import Array
from outfold.columns.cells import LONGEST_VALUE, Cells, matching
from outfold.columns.formats import MISSING
from outfold.columns.level_hashes import LENGTH, level_hash, sha

MOST_LEVELS_TO_MERGE = 2000
_MOST_MERGES_OF_CODES = 4
_REAL_IF_OVER = 0.25  # of the rows, for a label such as NA
# Any sign for missing can stand for a level such as "?", but not for one of these.
_MAY_BE_REAL = {"na", "none", "nil", "missing", "-", "--", "."}
_NUMBER = re.compile(r"(-?)0*(\d+?)(?:[.,](?=\d)(\d*?)0*)?")
_TRUTH = {"true": "1", "false": "0"}
_HIDDEN = "\0"  # starts a level that is known by its hashes alone
_DOUBLED_LETTERS = re.compile(r"(?:([a-z])(?:[/|]?\1)+[ /|]?)+\d*[-+]?", re.I)


def _loosely(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def may_merge(texts: Sequence[str]) -> bool:
    return len(set(map(_loosely, texts))) < len(texts)


def read_words(
    cells: Cells, keep_case: bool, notes: list[str], is_target: bool = False
) -> pd.Series:
    """Spellings that differ only by case become the commonest of them. Blank is missing."""
    spellings = cells.spellings
    if len(spellings) > MOST_LEVELS_TO_MERGE:
        return _as_series(cells, spellings)
    texts = spellings.to_pylist()
    if not is_target and not may_merge(texts):
        return _as_series(cells, spellings)
    counts = (
        pd.Series(cells.counts).groupby(texts).sum().sort_values(ascending=False, kind="stable")
    )
    meant = {} if keep_case else _merges(counts.index.tolist())
    if meant:
        examples = ", ".join(f"{text[:30]!r} as {meant[text][:30]!r}" for text in list(meant)[:3])
        notes.append(
            f"In {cells.name!r}, {counts[list(meant)].sum():,} cells differ from a commoner "
            f"spelling only by case, spaces or a full stop, and are read as that: {examples}."
            + ("" if cells.is_of_frame else " `keep_case=True` keeps them apart.")
        )
    if is_target:
        meant |= dict.fromkeys(_missing_labels(counts), "")
    return _as_series(cells, pa.array([meant.get(text, text) for text in texts], pa.large_string()))


def _merges(commonest_first: list[str]) -> dict[str, str]:
    first: dict[str, str] = {}
    meant = {text: first.setdefault(_loosely(text), text) for text in commonest_first}
    apart = {usual for text, usual in meant.items() if _case_matters(text)}
    merges = {text: usual for text, usual in meant.items() if text != usual and usual not in apart}
    # Many short pairs, as in an alphabet of both cases, are codes whose case matters.
    are_codes = sum(len(text) <= 2 for text in merges) > _MOST_MERGES_OF_CODES
    return {} if are_codes else merges


def _case_matters(text: str) -> bool:
    """As in the genotype Aa, the rating AAA or the unit mW."""
    is_odd_pair = len(text) == 2 and text[0].islower() and text[1].isupper()
    return is_odd_pair or (len(text) <= 12 and bool(_DOUBLED_LETTERS.fullmatch(text)))


def _missing_labels(counts: pd.Series) -> list[str]:
    """A marker is a real class if it is common, a sign, a word like "None", or one of its kind."""
    markers = [text for text in counts.index if text.lower() in MISSING]
    others = [text for text in counts.index if text not in markers]
    real = {"none", "nil", "missing"} | ({"-"} if "+" in others else set())
    if len(others) > 1 and all(re.fullmatch("[A-Z]{2}", text) for text in others):
        real.add("na")  # beside EU and AS
    are_common = counts > _REAL_IF_OVER * counts.sum()
    return [
        each
        for each in markers
        if each.lower() not in real and not (each == "NA" and are_common[each])
    ]


def is_hidden(level: str) -> bool:
    return level.startswith(_HIDDEN)


class LevelMatcher:
    """A spelling that training never had becomes the one level that it can stand for, if any."""

    def __init__(self, levels: Sequence[str], keep_case: bool, missing: Sequence[str]) -> None:
        self._levels, self._keep_case = levels, keep_case
        self._own_markers = {each.strip().lower() for each in missing}

    @cached_property
    def _blanks(self) -> set[str]:
        return {*MISSING} - ({each.strip().lower() for each in self._levels} & _MAY_BE_REAL)

    def _key(self, text: str) -> str:
        """What all the ways of writing a level share."""
        text = text.strip().removesuffix(" 00:00:00")
        if (lowered := text.lower()) in self._blanks:
            return ""
        # A spreadsheet turns 007 into 7.
        if len(text) <= LONGEST_VALUE and (number := _NUMBER.fullmatch(text)):
            return f"{number[1]}{number[2]}.{number[3] or ''}".rstrip(".")
        if text.startswith(("[", "{")):  # each library prints a list in its own way
            text = re.sub(r"""['",\s]+""", " ", text)
        return _TRUTH.get(lowered) or (text if self._keep_case else _loosely(text))

    @cached_property
    def _options(self) -> dict[str, list[str]]:
        options = defaultdict(list)
        for level in self._levels:
            options[level[:-LENGTH] if is_hidden(level) else self._key(level)].append(level)
        return options | {"": options[""] if len(options[""]) == 1 else [""]}

    def hidden(self, level: str) -> str:
        """A name that does not show the level, by which any spelling of it is still known."""
        if level.strip().lower() in MISSING:
            return level
        return _HIDDEN + sha(self._key(level)) + level_hash(level)

    @cached_property
    def _hidden_levels(self) -> dict[str, str]:
        return {level[-LENGTH:]: level for level in filter(is_hidden, self._levels)}

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self._levels, pa.large_string())

    def read(self, cells: Cells, is_target: bool) -> tuple[pd.Series, Array]:
        """The column, and a mask of the spellings that stand for no level."""
        spellings = cells.spellings
        is_new = pc.invert(pc.is_in(spellings, self._known))
        is_unseen = np.zeros(len(spellings), dtype=bool)
        if new := spellings.filter(is_new).to_pylist():
            meant = [self.meant(text, is_target) for text in new]
            is_known = pc.is_in(pa.array(meant, spellings.type), self._known)
            is_unseen[is_new.to_numpy(zero_copy_only=False)] = pc.invert(is_known)
            shown = [
                old if is_hidden(level) else level for old, level in zip(new, meant, strict=True)
            ]
            spellings = pc.replace_with_mask(spellings, is_new, pa.array(shown, spellings.type))
        return _as_series(cells, spellings), is_unseen & matching(spellings, "(?s:.+)")

    def meant(self, text: str, is_target: bool = False) -> str:
        """For a text that is not itself a level."""
        if self._hidden_levels and (level := self._hidden_levels.get(level_hash(text))):
            return level
        key = self._key(text)
        if (is_target and not key) or text.strip().lower() in self._own_markers:
            return ""
        found = self._options.get(key, [])
        if self._hidden_levels:
            found = found + self._options.get(_HIDDEN + sha(key), [])
        return found[0] if len(found) == 1 else text


def _as_series(cells: Cells, spellings: pa.Array) -> pd.Series:
    own = pa.array(["", *(each.strip().lower() for each in cells.own_markers)], pa.large_string())
    words = pc.if_else(
        pc.is_in(pc.utf8_lower(spellings) if cells.own_markers else spellings, own), None, spellings
    )
    is_unchanged = words.equals(cells.as_written)
    return (cells.column if is_unchanged else words.take(cells.codes)).to_pandas().rename(None)
