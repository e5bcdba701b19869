"""Deciding what a column of text cells means."""

import pandas as pd

from outfold.columns.kinds import to_numbers

# Among numbers or dates these mean missing. Among words, "NA" and "None" may be real levels.
MISSING = ("", "na", "n/a", "nan", "null", "none", "?", "#n/a")
_LEADING_ZERO = r"0\d+$"
_ISO_DATE = r"\d{4}-\d\d-\d\d"


def type_column(cells: pd.Series, kind: str | None = None) -> pd.Series:
    """The cells as numbers, instants or words: as `kind` says, or else as all of them allow."""
    cells = cells.str.strip()
    words = cells.mask(cells == "")
    if kind not in (None, "number", "datetime"):
        return words
    # Each distinct spelling is judged once.
    codes, spellings = pd.factorize(cells)
    values = pd.Series(spellings, name=cells.name)
    values = values.mask(values.str.lower().isin(MISSING))
    known = values.dropna()
    if kind == "number":
        values = pd.Series(to_numbers(values))
    elif kind is None and len(known) and _are_numbers(known):
        values = pd.to_numeric(values)
    elif kind is None:
        if not (len(known) and known.str.match(_ISO_DATE).all()):
            return words
        values = pd.to_datetime(values, format="ISO8601", utc=True, errors="coerce")
        if values.count() < len(known):
            return words
    return values.iloc[codes].set_axis(cells.index).rename(cells.name)


def _are_numbers(known: pd.Series) -> bool:
    """Digits with a leading zero, such as 007, are codes."""
    are_read = pd.to_numeric(known, errors="coerce").notna().all()
    return bool(are_read and not known.str.match(_LEADING_ZERO).any())
