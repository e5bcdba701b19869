"""Writing predictions as CSV."""

import re
from typing import Any, TextIO

import pandas as pd

_FORMULA_START = ("=", "+", "-", "@", "\t", "\r")
_HARMLESS = re.compile(r"[-+=@]|[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def is_formula(cell: Any) -> bool:
    """Whether a spreadsheet would run this cell. Numbers and bare signs are safe."""
    return (
        isinstance(cell, str) and cell.startswith(_FORMULA_START) and not _HARMLESS.fullmatch(cell)
    )


def write_csv(frame: pd.DataFrame, file: TextIO, exact: bool = False) -> list[str]:
    """Write the frame, and return the texts that were given an apostrophe to keep them text."""
    escaped: list[str] = []
    for name in [] if exact else frame.select_dtypes(exclude=["number", "bool"]):
        formulas = {cell: f"'{cell}" for cell in frame[name].unique() if is_formula(cell)}
        frame = frame.assign(**{name: frame[name].replace(formulas)})
        escaped += formulas
    frame.to_csv(file, index=False, lineterminator="\n")
    return escaped
