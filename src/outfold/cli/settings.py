"""From typed options to an automatic stack's parameters."""

from typing import Any

from outfold.combiners.greedy import GreedySelection

_USUAL_SECONDS = 60


def budget(seconds: float | None, max_models: int | None) -> float | None:
    return _USUAL_SECONDS if seconds is None and max_models is None else seconds


def names(given: list[str] | None) -> list[str] | None:
    """An option may be repeated, or list several names with commas."""
    return None if given is None else ",".join(given).replace(",", " ").split()


def combiner(name: str | None, max_members: int | None) -> Any:
    if max_members is not None and name not in (None, "greedy"):
        raise ValueError(f"--max-members needs the greedy combiner, not {str(name)!r}.")
    if name == "greedy" or max_members is not None:
        return GreedySelection(max_members=max_members)
    return "best_of_family" if name == "best-of-family" else None


def monotone(increasing: list[str], decreasing: list[str]) -> dict[str, int] | None:
    if both := sorted(set(increasing) & set(decreasing)):
        raise ValueError(f"{both[0]!r} cannot be both --increasing and --decreasing.")
    return dict.fromkeys(increasing, 1) | dict.fromkeys(decreasing, -1) or None


def decision(
    threshold: float | None,
    costs: str | None,
    precision: float | None,
    recall: float | None,
    positive: str | None,
) -> dict[str, Any]:
    """The arguments of `with_decision` that are given."""
    matrix = None if costs is None else [row.split(",") for row in costs.split(";")]
    wanted = {"threshold": threshold, "costs": matrix, "precision": precision, "recall": recall}
    return {
        name: value
        for name, value in (wanted | {"positive": positive}).items()
        if value is not None
    }


def kinds(**columns: list[str] | None) -> dict[str, str]:
    pairs = [(name, kind) for kind, names in columns.items() for name in names or ()]
    if len(dict(pairs)) < len(set(pairs)):
        twice = next(name for name, kind in pairs if dict(pairs)[name] != kind)
        raise ValueError(f"{twice!r} is given two kinds. Keep one.")
    return dict(pairs)
