"""Scores for each subgroup of labelled rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from outfold.assessment.estimate import CrossFit, estimate_score
from outfold.assessment.operating_point import OperatingPoint, with_figures
from outfold.columns.cells import as_text
from outfold.columns.frames import as_frame, column_names, has_names
from outfold.ensemble.predictor import Predictor
from outfold.figures import near_match, plain_number, plain_time
from outfold.metrics.contract import Metric

_MOST_NUMBERS_AS_GROUPS, _N_RANGES, _MOST_GROUPS = 12, 4, 100
_BLANK, _OTHERS = "(blank)", "(others)"


def split_off(X: Any, by: Any, predictor: Predictor) -> tuple[Any, pd.Series]:
    """X, without the column `by` unless it was a training column, and that column."""
    if not pd.api.types.is_scalar(by):
        if np.ndim(by) != 1:
            raise ValueError("`by` must be a column's name, or one label for each row.")
        return X, pd.Series(by).reset_index(drop=True)
    frame = as_frame(X)
    names = column_names(frame) if isinstance(frame, pd.DataFrame) else []
    if str(by) not in names:
        raise ValueError(f"The rows have no column {by!r} to group by{near_match(str(by), names)}.")
    column = frame.iloc[:, names.index(str(by))].reset_index(drop=True).rename(str(by))
    known = [name for name, _, _ in predictor.members.column_notes()]
    # A model that was fitted on an array reads a frame of that width by position.
    if has_names(X) and str(by) not in known and len(names) != len(known):
        X = frame.drop(columns=frame.columns[names.index(str(by))])
    return X, column


def by_subgroup(
    fit: CrossFit, column: pd.Series, metrics: Sequence[Metric], positive: int
) -> pd.DataFrame:
    """The first metric gets an interval, as do the figures of a decision between two classes."""
    groups, rows = _grouped(column), {}
    for code, name in enumerate(groups.categories):
        if not len((part := fit.within(groups.codes == code)).rows):
            continue
        score = estimate_score(part, metrics[0])
        row = {
            "rows": len(part.rows),
            score.metric: score.value,
            "low": score.low,
            "high": score.high,
        }
        rows[name] = row = row | {each.name: part.score(each) for each in metrics[1:]}
        if part.target.width == 2:
            point = with_figures(OperatingPoint(""), part, positive, None)
            for figure in ("precision", "recall", "flagged"):
                for end, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
                    row[figure + suffix] = getattr(getattr(point, figure), end, np.nan)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis(column.name or "subgroup")


def _grouped(column: pd.Series) -> pd.Categorical:
    """Many numbers or dates go into ranges, and the rarest of many levels into one group."""
    if column.dtype.kind in "iufM" and column.nunique() > _MOST_NUMBERS_AS_GROUPS:
        ranges = _ranges(column)
        ends = column.groupby(ranges).agg(["min", "max"]).map(_shown)
        names = ends["min"] + (" to " + ends["max"]).where(ends["min"] != ends["max"], "")
        groups = pd.Categorical(ranges.map(names), names.unique())
    else:
        groups = pd.Categorical(column).remove_unused_categories()
        if len(groups.categories) > _MOST_GROUPS:
            common = column.isin(column.value_counts().index[: _MOST_GROUPS - 1]) | column.isna()
            groups = pd.Categorical(column.map(as_text, na_action="ignore").where(common, _OTHERS))
    if groups.isna().any() and _BLANK not in groups.categories:
        groups = groups.add_categories([_BLANK])
    return groups.fillna(_BLANK) if groups.isna().any() else groups


def _ranges(column: pd.Series) -> pd.Series:
    """Cut at the quartiles. A value that spans two of them, such as 0, gets a range of its own."""
    ranks = column.rank(method="dense").astype(float)
    edges = ranks.quantile(np.linspace(0, 1, _N_RANGES + 1))
    cuts = np.union1d(edges.iloc[1:-1], edges[edges.duplicated()] - 0.5)
    return pd.Series(cuts.searchsorted(ranks), column.index).where(ranks.notna())


def _shown(value: Any) -> str:
    return plain_time(value) if isinstance(value, pd.Timestamp) else plain_number(value)
