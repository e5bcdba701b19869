"""How cells are written: what the user says, and what a model remembers of its training rows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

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
    minutes_first: bool = False  # in a time such as 59:10
    had_unreadable: bool = False  # some training cells could not be read, and counted as missing
    plain_only: bool = False  # so did bounds, accounting's zeros and other units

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
    """`names` is every column of the training table in its order, and a file's target."""

    formats: dict[str, Format]  # of those that were text
    names: list[str]
    target: str | None = None
    has_header: bool = True
    separator: str | None = None
    missing: list[str] = field(default_factory=list)
    keep_case: bool = False
    encoding: str | None = None

    def for_kinds(self, kinds: Mapping[str, str]) -> Self:
        """With a format for each of these columns: as remembered, or else a plain one."""
        formats = {name: Format(kind) for name, kind in kinds.items()}
        # Numbers can be a model's categories. Other changes of kind were made after the reading.
        formats |= {
            name: self.formats[name]
            for name, kind in kinds.items()
            if name in self.formats
            and self.formats[name].kind in (kind, "number" if kind == "category" else kind)
        }
        return replace(self, formats=formats)

    def to_text(self) -> str:
        """A frame carries it as text, because pandas copies and serialises its attributes."""
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, X: Any) -> Self | None:
        """That of the file from which `read_table` made X, if it did."""
        attributes = getattr(X, "attrs", None)
        text = attributes.get(ATTRIBUTE) if isinstance(attributes, dict) else None
        return None if text is None else cls.from_text(text)

    @classmethod
    def from_text(cls, text: str) -> Self:
        content = json.loads(text)
        return cls(**content | {"formats": {k: Format(**v) for k, v in content["formats"].items()}})
