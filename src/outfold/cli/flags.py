"""Messages name Python's arguments, in backticks. On the command line they name its options."""

import re

_SWITCHES = {
    "day_first=True": "--day-first",
    "day_first=False": "--month-first",
    "header=True": "--header",
    "header=False": "--no-header",
    "keep_case=True": "--keep-case",
    "cv='shuffle'": "--shuffle",
    "keep_rows=True": "--keep-rows",
    "keep_rows=False": "--no-rows",
    "quote='none'": "--quote none",
}
_ALIKE = (
    *("separator", "encoding", "sheet", "decimal", "missing", "category", "target", "task"),
    *(
        "threshold",
        "costs",
        "precision",
        "recall",
        "toward",
        "by",
        "background",
        "coverage",
        "quantiles",
    ),
    *("include", "exclude", "metric", "text_encoder", "max_megabytes_per_model"),
)
_OPTIONS = {name: "--" + name.replace("_", "-") for name in _ALIKE}
_OPTIONS |= {"trusted": "--trust", "n_jobs": "--jobs", "monotone": "--increasing or --decreasing"}


def with_flags(message: str) -> str:
    """
    Examples
    --------
    >>> with_flags("Pass `decimal=','`, `header=False` or `trusted=['a.B', 'c.D']`.")
    "Pass --decimal ',', --no-header or --trust 'a.B' --trust 'c.D'."
    """
    return re.sub(r"`((\w+)(?:=([^`]*))?)`", _as_flags, message)


def _as_flags(found: re.Match[str]) -> str:
    whole, name, value = found.groups()
    if whole in _SWITCHES or name not in _OPTIONS:
        return _SWITCHES.get(whole, found[0])
    values = value[1:-1].split(", ") if value and value.startswith("[") else [value]
    return " ".join(f"{_OPTIONS[name]} {each}" if each else _OPTIONS[name] for each in values)
