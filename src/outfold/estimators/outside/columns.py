"""Other people's predictions: which columns hold them, and which row each is for."""

import re
from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.figures import some_of
from outfold.files.names import loose_name, match_names
from outfold.target import Target

_FOLD_NAMES = ("fold", "kfold", "foldid", "cvfold")
_ROUNDING_OF_A_COPY = 0.005  # of the target's spread
_ROWS_TO_CHECK = 50_000
_ROWS_TO_FIND_ERRORS = 2000
_CLEARLY_BACKWARD = 0.1
_MOST_ROUNDING = 0.02  # in a row's sum of probabilities


@dataclass(frozen=True)
class Predictions:
    """One table's candidates, with a row for each of the wanted ids."""

    outputs: dict[str, Array]
    folds: Array | None


def is_counter(name: str) -> bool:
    """As pandas and R write their row numbers."""
    return bool(re.fullmatch(r"column 1|Unnamed: \d+|index|level_0", name))


def is_whole(column: pd.Series | pd.Index) -> bool:
    return column.dtype.kind in "iu" or (column.dtype.kind == "f" and (column % 1 == 0).all())


def as_ids(column: pd.Series | pd.Index) -> pd.Index:
    """Whole numbers if that loses nothing, so that 7, 7.0 and "7" are one id; or else text."""
    if is_whole(column):
        return pd.Index(np.asarray(column, np.int64))
    texts = pd.Index(column.astype(str))
    return texts.astype(np.int64) if texts.str.fullmatch(r"0|-?[1-9]\d{0,17}").all() else texts


def check_ids(name: str, column: pd.Series | pd.Index) -> pd.Index:
    if n_blank := int(column.isna().sum()):
        raise ValueError(f"{name} has {n_blank:,} rows with no id.")
    ids = as_ids(column)
    if not ids.is_unique:
        raise ValueError(f"{name} repeats {_named(ids[ids.duplicated()].unique())}.")
    return ids


def _named(ids: pd.Index) -> str:
    shown = [repr(each) for each in ids[:5].tolist()] + [""] * (len(ids) - 5)
    return f"the id{'s' * (len(ids) > 1)} {some_of(shown, 5)}"


def align(name: str, given: pd.Series | pd.Index, wanted: pd.Index, source: str) -> Array | slice:
    """For each wanted id, its row. `source` is where the wanted ids are from."""
    if pd.Index(given).equals(wanted):
        return slice(None)
    ids = check_ids(name, given)
    if ids.dtype != wanted.dtype:
        ids, wanted = ids.astype(str), wanted.astype(str)
    rows = np.asarray(ids.get_indexer(wanted))
    faults = [f"lacks {_named(wanted[rows < 0])}"] if (rows < 0).any() else []
    if len(ids) > (rows >= 0).sum():
        faults.append(f"has {_named(ids.difference(wanted))}, which {source} does not")
    if faults:
        raise ValueError(f"{name} {', and '.join(faults)}. Give each the same rows.")
    return rows


def find_predictions(
    name: str, frame: pd.DataFrame, classes: Array | None, truth: Target | None = None
) -> Predictions:
    """`frame` is aligned, and has no id column. Each column of values is a candidate."""
    fold = next((each for each in frame if loose_name(each) in _FOLD_NAMES), None)
    numbers = {
        label: column.to_numpy(float, copy=True, na_value=np.nan)
        for label, column in frame.items()
        if label != fold and column.dtype.kind in "iuf" and not is_counter(label)
    }
    if truth is not None and len(numbers) > 1:
        numbers = {k: each for k, each in numbers.items() if not _is_copy(each, truth)} or numbers
        numbers = _without_errors(numbers, truth) if truth.width <= 2 else numbers
    if not numbers:
        raise ValueError(f"{name} has no column of numbers, of {some_of(list(map(repr, frame)))}.")
    for label, values in numbers.items():
        if np.isinf(values).any():
            raise ValueError(f"The column {label!r} of {name} holds infinity.")
    outputs = {label: each[:, None] for label, each in numbers.items()}
    if classes is not None:
        outputs = _probabilities(name, numbers, list(map(str, classes)))
    named = {name if len(outputs) == 1 else f"{name}:{k}": each for k, each in outputs.items()}
    if truth is not None and truth.width == 2:
        for candidate, values in named.items():
            _check_direction(candidate, values[:, 1], truth)
    return Predictions(named, None if fold is None else pd.factorize(frame[fold])[0])


def _is_copy(values: Array, truth: Target) -> bool:
    """It may be rounded, blank in places, or the classes' numbers."""
    is_known = ~np.isnan(values)
    margin = _ROUNDING_OF_A_COPY * truth.spread() if truth.is_regression else 0
    forms = [each for each in (truth.values, truth.labels) if each.dtype.kind in "biuf"]
    return any((np.abs(values - each)[is_known] <= margin).all() for each in forms)


def _without_errors(numbers: dict[str, Array], truth: Target) -> dict[str, Array]:
    """A column of another's errors holds the target. Of two that sum to it, the further goes."""
    margin = _ROUNDING_OF_A_COPY * (truth.spread() if truth.is_regression else 0.1)
    heads = np.array([each[:_ROWS_TO_FIND_ERRORS] for each in numbers.values()])
    errors = heads - truth.values[:_ROWS_TO_FIND_ERRORS]
    is_kept, is_filled = np.ones(len(heads), dtype=bool), ~np.isnan(heads).all(axis=1)
    for at in np.argsort(np.nansum(errors**2, axis=1)):
        if is_kept[at] and (np.abs(own := errors[at]) > 10 * margin).any():
            for form in (own, -own, np.abs(own), own**2):
                is_kept &= (np.abs(heads - form) > margin).any(axis=1) | ~is_filled
            is_kept[at] = True
    return dict(compress(numbers.items(), is_kept))


def _check_direction(name: str, chances: Array, truth: Target) -> None:
    rows = np.flatnonzero(~np.isnan(chances))[:_ROWS_TO_CHECK]
    if len(rows) < 3 or not (np.ptp(chances[rows]) and np.ptp(truth.values[rows])):
        return
    correlation = np.corrcoef(chances[rows], truth.values[rows])[0, 1]
    if correlation < -max(_CLEARLY_BACKWARD, 4 / np.sqrt(len(rows))):
        assert truth.classes is not None
        first, second = truth.classes.tolist()
        raise ValueError(
            f"{name} was read as the probability of {second!r}, but it falls where that is true. "
            f"If it is that of {first!r}, name its column probability_{first}."
        )


def _probabilities(name: str, numbers: dict[str, Array], classes: list[str]) -> dict[str, Array]:
    found = _class_columns(list(numbers), classes)
    # A column of whole numbers beside probabilities is the class that was named.
    fractions = {
        k: each
        for k, each in numbers.items()
        if k in found.values() or (np.floor(each) < each).any()
    }
    numbers, outputs = fractions or numbers, {}
    if len(found) == len(numbers):
        outputs[", ".join(numbers)] = np.column_stack([numbers[found[each]] for each in classes])
    if len(classes) == 2 and not (outputs and _sum_to_one(*outputs.values())):
        first = re.compile(rf"(?i)(p|prob|proba|probability|class)?[ _.]?{re.escape(classes[0])}")
        outputs = {
            label: np.column_stack([each, 1 - each] if first.fullmatch(label) else [1 - each, each])
            for label, each in numbers.items()
        }
        if any(
            k.startswith("probability_") and k.removeprefix("probability_") not in classes
            for k in numbers
        ):
            outputs = {}
    if not outputs:
        raise ValueError(
            f"The classes are {some_of(classes)}, but {name} has the columns "
            f"{some_of(list(numbers))}. Give it one for each, named CLASS or probability_CLASS."
        )
    for label, values in outputs.items():
        if (values < -1e-6).any() or not _sum_to_one(values):
            raise ValueError(
                f"{name} does not hold probabilities in {label}: they must lie between 0 and 1, "
                "and sum to 1 over the classes. For a quantity, give the task as regression."
            )
        np.clip(values / (values @ np.ones((len(classes), 1))), 0, 1, out=values)
    return outputs


def _sum_to_one(values: Array) -> bool:
    return not (np.abs(values @ np.ones(values.shape[1]) - 1) > _MOST_ROUNDING).any()


def _class_columns(labels: list[str], classes: list[str]) -> dict[str, str]:
    """By class, the column that has its name after a prefix which they all share."""
    ends = [re.fullmatch(f"(?is)(.*){re.escape(classes[0])}(\\.0)?", each) for each in labels]
    for prefix, suffix in sorted({(each[1], each[2] or "") for each in ends if each}):
        wanted = {f"{prefix}{each}{suffix}": each for each in classes}
        if len(found := match_names(list(wanted), labels)) == len(classes):
            return {wanted[ours]: theirs for ours, theirs in found.items()}
    return {}
