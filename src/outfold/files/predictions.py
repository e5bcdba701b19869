"""Other people's predictions: which columns hold them, and which row each is for."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.figures import some_of
from outfold.files.formats import loose_name, match_names

_FOLD_NAMES = ("fold", "kfold", "foldid", "cvfold")
_MOST_ROUNDING = 0.02  # in a row's sum of probabilities


@dataclass(frozen=True)
class Predictions:
    """One table's candidates, with a row for each of the wanted ids."""

    outputs: dict[str, Array]
    folds: Array | None


def as_ids(column: pd.Series | pd.Index) -> pd.Index:
    """Whole numbers if that loses nothing, so that 7, 7.0 and "7" are one id; or else text."""
    if column.dtype.kind in "iu" or (column.dtype.kind == "f" and (column % 1 == 0).all()):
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
    name: str, frame: pd.DataFrame, classes: Array | None, truth: Array | None = None
) -> Predictions:
    """`frame` is aligned, and has no id column. Each column of values is a candidate."""
    fold = next((each for each in frame if loose_name(each) in _FOLD_NAMES), None)
    numbers = {
        label: column.to_numpy(float, copy=True, na_value=np.nan)
        for label, column in frame.items()
        if label != fold and column.dtype.kind in "iuf"
    }
    if truth is not None and truth.dtype.kind in "biuf":
        others = {
            label: each for label, each in numbers.items() if not np.allclose(each, truth, 1e-6, 0)
        }
        numbers = others or numbers
    if not numbers:
        raise ValueError(f"{name} has no column of numbers, of {some_of(list(map(repr, frame)))}.")
    for label, values in numbers.items():
        if np.isinf(values).any():
            raise ValueError(f"The column {label!r} of {name} holds infinity.")
    outputs = {label: each[:, None] for label, each in numbers.items()}
    if classes is not None:
        outputs = _probabilities(name, numbers, list(map(str, classes)))
    named = {name if len(outputs) == 1 else f"{name}:{k}": each for k, each in outputs.items()}
    return Predictions(named, None if fold is None else pd.factorize(frame[fold])[0])


def _probabilities(name: str, numbers: dict[str, Array], classes: list[str]) -> dict[str, Array]:
    if any(label.startswith("probability_") for label in numbers):
        numbers.pop("prediction", None)  # the class that was named
    found = _class_columns(list(numbers), classes)
    if len(found) == len(numbers) == len(classes):
        outputs = {"": np.column_stack([numbers[found[each]] for each in classes])}
    elif len(classes) == 2 and all(_may_be_alone(each, classes) for each in numbers):
        firsts = (classes[0], f"probability_{classes[0]}")
        outputs = {
            label: np.column_stack([each, 1 - each] if label in firsts else [1 - each, each])
            for label, each in numbers.items()
        }
    else:
        raise ValueError(
            f"The classes are {some_of(classes)}, but {name} has the columns "
            f"{some_of(list(numbers))}. Give it one for each, named CLASS or probability_CLASS."
        )
    for values in outputs.values():
        sums = values.sum(axis=1, keepdims=True)
        if (values < -1e-6).any() or (np.abs(sums - 1) > _MOST_ROUNDING).any():
            raise ValueError(
                f"{name} does not hold probabilities: they must lie between 0 and 1, and sum to 1 "
                "over the classes. If the target is a quantity, say that the task is regression."
            )
        np.clip(values / sums, 0, 1, out=values)
    return outputs


def _class_columns(labels: list[str], classes: list[str]) -> dict[str, str]:
    """By class, the column that has its name after a prefix which they all share."""
    ends = [re.fullmatch(f"(?is)(.*){re.escape(classes[0])}(\\.0)?", each) for each in labels]
    for prefix, suffix in sorted({(each[1], each[2] or "") for each in ends if each}):
        wanted = {f"{prefix}{each}{suffix}": each for each in classes}
        if len(found := match_names(list(wanted), labels)) == len(classes):
            return {wanted[ours]: theirs for ours, theirs in found.items()}
    return {}


def _may_be_alone(label: str, classes: list[str]) -> bool:
    return not label.startswith("probability_") or label.removeprefix("probability_") in classes
