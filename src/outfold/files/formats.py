"""How to read a file: what the user says, and what a model remembers of its training file."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

# Among numbers or dates these mean missing, in any letter case. Among words they may be levels.
MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "nil", "missing", "<na>", "\\n"),
    *("?", ".", "-", "--", "–", "—"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
ATTRIBUTE = "outfold_reading"


@dataclass(frozen=True)
class Options:
    """What is not given is found from the file."""

    separator: str | None = None
    encoding: str | None = None
    quote: str = '"'
    sheet: str | int | None = None
    header: bool | None = None
    decimal: str | None = None
    day_first: bool | None = None
    missing: Sequence[str] = ()
    keep_case: bool = False
    kinds: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")


@dataclass(frozen=True)
class Format:
    """How one column's cells were read. `kind` is "number", "datetime" or "category"."""

    kind: str
    decimal: str | None = None  # None where no cell had a mark
    unit: str = ""
    sizes: list[float] | None = None  # the usual smallest and largest, apart from 0
    day_first: bool | None = None
    is_dotted: bool = False

    def note(self) -> str:
        notes = {
            "decimal commas": self.decimal == ",",
            "per cent, as a share of 1": self.unit == "%",
            f"in {self.unit}": self.unit not in ("", "%"),
            "day first": self.day_first is True,
            "month first": self.day_first is False,
        }
        return ", ".join(note for note, applies in notes.items() if applies)


@dataclass(frozen=True)
class Reading:
    """`names` is every column of the training file in its order, the target included."""

    formats: dict[str, Format]  # of those that were text
    names: list[str]
    target: str | None = None
    has_header: bool = True
    separator: str | None = None
    missing: list[str] = field(default_factory=list)
    keep_case: bool = False

    def to_text(self) -> str:
        """A frame carries it as text, because pandas copies and serialises its attributes."""
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> Self:
        content = json.loads(text)
        return cls(**content | {"formats": {k: Format(**v) for k, v in content["formats"].items()}})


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
