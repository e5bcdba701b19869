"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Sequence


def tidy_name(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).replace("\ufeff", "").split())


def loose_name(name: str) -> str:
    """What "Sale Price", "sale_price" and "SalePrice" share."""
    return re.sub(r"[\s_.\-]", "", unicodedata.normalize("NFKC", name).casefold())


def match_names(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """For each wanted name that is there, its spelling in the file, if only one can be meant."""
    exact = set(present)
    loose: dict[str, list[str]] = {}
    for name in exact - set(wanted):
        loose.setdefault(loose_name(name), []).append(name)
    found = {}
    for name in wanted:
        options = [name] if name in exact else loose.pop(loose_name(name), [])
        if len(options) == 1:
            found[name] = options[0]
    return found
