"""A model's scores on labelled rows that the user brings."""

import html
from dataclasses import dataclass, field

import pandas as pd

from outfold.assessment.estimate import Estimate
from outfold.assessment.operating_point import OperatingPoint
from outfold.figures import aligned, inert, plain_number

_SHARES = ("precision", "recall", "flagged")


@dataclass(frozen=True, repr=False)
class Evaluation:
    """`score` is the model's own metric with its interval; `rows_seen` were used in training.

    `decision` has a classifier's precision, recall, share flagged and cost on these rows.
    `subgroups` has a row for each value of `by`.
    """

    rows: int
    score: Estimate
    scores: dict[str, float]
    rows_seen: int | None
    drift: dict[str, str]
    decision: OperatingPoint | None = None
    subgroups: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def summary(self) -> str:
        others = [f"{name} {plain_number(value)}" for name, value in self.scores.items()][1:]
        return f"On {self.rows:,} rows: {', '.join([str(self.score), *others])}."

    @property
    def subgroups_in_words(self) -> pd.DataFrame:
        """With each interval beside its figure."""
        assert self.subgroups is not None
        found, metric = self.subgroups, self.score.metric
        shown = {"rows": found["rows"].map("{:,}".format)}
        for name in self.scores:
            shown[name] = pd.Series(aligned(found[name], 3), found.index)
        ends = [
            pd.Series(aligned(found[end], 3, found[metric].abs().max()), found.index)
            for end in ("low", "high")
        ]
        shown[metric] += (" (" + ends[0] + " to " + ends[1] + ")").where(ends[0] != "", "")
        for name in filter(found.__contains__, _SHARES):
            figures = found[[name, f"{name}_low", f"{name}_high"]].dropna()
            texts = ["{:.0%} ({:.0%} to {:.0%})".format(*row) for row in figures.to_numpy()]
            shown[name] = pd.Series(texts, figures.index, str).reindex(found.index, fill_value="")
        return pd.DataFrame(shown)

    @property
    def sentences(self) -> list[str]:
        figures = self.decision.figures if self.decision else {}
        listed = ", ".join(f"{name} {text}" for name, text in figures.items())
        return [self.summary, *[f"Its decisions: {listed}."] * bool(listed)]

    def _repr_html_(self) -> str:
        table = "" if self.subgroups is None else self.subgroups_in_words.to_html()
        return "".join(f"<p>{html.escape(each)}</p>" for each in self.sentences) + table

    def __repr__(self) -> str:
        lines = list(map(inert, self.sentences))
        if self.subgroups is not None:
            table = self.subgroups_in_words.rename(index=inert)
            lines.append(table.rename_axis(inert(table.index.name)).to_string())
        return "\n".join(lines)
