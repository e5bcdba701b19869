"""Whether a target that was read from a file holds classes."""

import pandas as pd

_MOST_WHOLE_NUMBER_CLASSES = 10


def is_classification(y: pd.Series, task: str | None) -> bool:
    if y.dtype.kind == "M":
        raise ValueError(
            f"The target {y.name!r} holds dates. Name it with `category` to predict them."
        )
    is_number, n_distinct = y.dtype.kind in "iuf", y.nunique()
    if task is not None:
        return task == "classification"
    if is_number:
        are_few = n_distinct <= min(_MOST_WHOLE_NUMBER_CLASSES, len(y) / 3)
        return bool(n_distinct <= 2 or (are_few and (y % 1 == 0).all()))
    if n_distinct > max(2 * _MOST_WHOLE_NUMBER_CLASSES, len(y) / 2):
        raise ValueError(
            f"The target {y.name!r} has {n_distinct:,} different values in {len(y):,} rows, such "
            f"as {str(y.iloc[0])[:40]!r}, and they are not numbers. Check `target`, or pass `task`."
        )
    return True


def as_labels(y: pd.Series) -> pd.Series:
    """A classifier takes no fractions, so those become their text."""
    if y.dtype.kind != "f":
        return y
    if not (y.dropna() % 1 == 0).all():
        return y.map("{:.15g}".format, na_action="ignore")
    return y.astype("Int64" if y.hasnans else "int64")
