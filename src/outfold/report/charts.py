"""The report's charts, from what the model found."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from outfold.arrays import Array
from outfold.assessment.diversity import Diversity
from outfold.assessment.explanation import Dependence
from outfold.assessment.stability import LEAST_PSI
from outfold.figures import aligned, number, plain_number
from outfold.report.contents import Contents, Timeline
from outfold.report.plots import Plot

_MOST_BARS, _MOST_MEMBERS, _MOST_CLASSES_IN_A_COLUMN = 15, 8, 4


@dataclass(frozen=True)
class Heat:
    """A table whose cells are shaded. With `is_keyed`, its columns are headed by numbers."""

    labels: list[str]
    texts: list[list[str]]
    shades: list[list[float]]
    is_keyed: bool = False


@dataclass(frozen=True)
class Card:
    """One chart, with its title and a sentence on how to read it."""

    title: str
    subject: str
    plot: Plot | None = None
    bars: list[dict[str, Any]] | None = None
    heat: Heat | None = None
    notes: list[str] = field(default_factory=list)
    anchor: str = ""
    is_wide: bool = False


def bars(
    labels: Any, values: Any, starts: Any = 0, intervals: Array | None = None
) -> list[dict[str, Any]]:
    """Each bar's start and width in per cent, so that values below 0 run to the left."""
    values = np.nan_to_num(np.asarray(values, dtype=float))
    spans = np.sort([starts + 0 * values, starts + values], axis=0).T
    ranges = spans if intervals is None else np.nan_to_num(intervals)
    low, high = (
        min(spans.min(initial=np.inf), ranges.min(initial=np.inf)),
        max(spans.max(initial=-np.inf), ranges.max(initial=-np.inf)),
    )

    def placed(ends: Array) -> list[float]:
        return list(
            (np.array([ends[0] - low, ends[1] - ends[0]]) * 100 / ((high - low) or 1))
            .round(1)
            .tolist()
        )

    largest = np.abs(values).max(initial=0)
    return [
        {
            "label": label,
            "is_below": value < 0,
            "text": text,
            "span": placed(span),
            "whisker": None if intervals is None else placed(ends),
            "interval": "" if intervals is None else " to ".join(aligned(ends, 3, largest)),
        }
        for label, value, text, span, ends in zip(
            labels, values, aligned(values, 3), spans, ranges, strict=True
        )
    ]


def waterfall(base: float, steps: list[tuple[str, float]], scale: str, subject: str | None) -> Card:
    ends = base + np.cumsum([0, *(size for _, size in steps)])
    sizes, labels = (
        [0, *np.diff(ends), 0],
        ["Base value", *(label for label, _ in steps), "This row"],
    )
    rows = bars(labels, sizes, np.append(base, ends))
    for row in rows[1:-1]:
        row["text"] = "+" * (not row["is_below"]) + row["text"]
    for row, value in ((rows[0], base), (rows[-1], ends[-1])):
        chance = f" ({np.exp(-np.logaddexp(0, -value)):.1%})" if scale == "log-odds" else ""
        row |= {"text": number(value, 3) + chance, "is_total": True}
    what = "the prediction" if subject is None else f"the {scale} of “{subject}”"
    return Card("Why this prediction", f"How each column moves {what}.", bars=rows)


def drivers(contents: Contents) -> Iterator[Card]:
    if (found := contents.explanation) is None:
        return
    subject = (
        f"How much worse {found.metric} gets on {found.n_rows:,} held-out rows when one column is "
        "shuffled, with a 90% interval."
    )
    if found.n_unmeasured:
        subject += (
            f" {found.n_unmeasured:,} columns that hardly follow the prediction were not tried."
        )
    top = found.importances[:_MOST_BARS]
    shown = bars(found.columns[:_MOST_BARS], top[:, 0], intervals=top[:, 1:])
    yield Card("Importance", subject, bars=shown, anchor="importance", is_wide=True)
    kinds = {name: kind for name, kind, _ in contents.columns}
    for each in found.dependences:
        yield _dependence(each, contents, kinds.get(each.column) == "datetime")


def _dependence(dependence: Dependence, contents: Contents, is_date: bool) -> Card:
    values, means, outputs = dependence.values, dependence.means, dependence.outputs
    if (
        len(contents.classes) == 2
        and contents.decision
        and contents.decision.positive not in (None, *outputs)
    ):
        means, outputs = 1 - means, contents.classes[:1]
    if is_date and isinstance(values[0], str):
        with suppress(ValueError):
            values = (
                pd.to_datetime(values, format="ISO8601").to_numpy("M8[D]").astype(float).tolist()
            )
    if isinstance(values[0], str):
        at = means.std(axis=0).argmax()
        order = np.argsort(-means[:, at], kind="stable")
        what = f"chance of “{outputs[at]}”" if contents.classes else "prediction"
        shown = bars([values[each] for each in order], means[order, at])
        return Card(
            dependence.column, f"The mean {what} with every row set to each value.", bars=shown
        )
    order, label = np.argsort(values), "mean probability" if contents.classes else "mean prediction"
    plot = Plot.spanning("", values, label, means, is_date)
    for at, name in enumerate(outputs):
        plot.add(
            "path",
            np.take(values, order),
            means[order, at],
            style=f"s{at}",
            label=name if contents.classes else "",
        )
    return Card(dependence.column, "The mean prediction with every row set to each value.", plot)


def errors(contents: Contents) -> Iterator[Card]:
    curves, classes = contents.curves, contents.classes
    if "confusion" in curves:
        yield _confusion(
            curves["confusion"], [classes[at] for at in curves["confusion_classes"]], len(classes)
        )
    if "precision_recall" in curves and (point := contents.decision):
        plot = Plot.spanning("recall", [0, 1], "precision", [0, 1])
        plot.add("line", *curves["precision_recall"], label="every threshold")
        if point.precision and point.recall:
            plot.add(
                "dots",
                [point.recall.value],
                [point.precision.value],
                style="s1",
                label="the decision rule",
            )
        subject = (
            f"For “{point.positive}”. A lower threshold finds more of them, and flags more "
            "in error."
        )
        yield Card("Precision against recall", subject, plot)
    if "calibration" in curves:
        points = curves["calibration"]
        labels = ("predicted chance", "observed share") if classes else ("prediction", "mean truth")
        plot = Plot.spanning(labels[0], points, labels[1], points).diagonal("perfect")
        subject = "Rows in groups of like prediction."
        if classes:
            chance = f"“{classes[1]}”" if len(classes) == 2 else "the likeliest class"
            subject = f"Rows grouped by the predicted chance of {chance}."
        yield Card("Calibration", subject, plot.add("path", *points, label="the stack"))
    if "roc" in curves:
        plot = Plot.spanning("false positive rate", [0, 1], "true positive rate", [0, 1])
        subject = f"For “{classes[1]}”." if len(classes) == 2 else "The mean over classes."
        area = np.trapezoid(curves["roc"][1], curves["roc"][0])
        plot.diagonal("chance").add("line", *curves["roc"], label="the stack")
        yield Card("ROC curve", f"{subject} The area under it is {area:.2f}.", plot)
    if "residuals" in curves:
        yield Card("Residuals", "Truth minus prediction.", _residual_band(curves["residuals"]))
        middles, counts = curves["residual_counts"]
        plot = Plot.spanning("residual", middles, "rows", np.append(counts, 0))
        outline = np.r_[middles[0], middles, middles[-1]], np.r_[0, counts, 0]
        plot.add("area", *outline).add("line", middles, counts)
        yield Card("Spread of residuals", "The most extreme 1% are piled at the ends.", plot)


def _confusion(counts: Array, labels: list[str], n_classes: int) -> Card:
    subject = "Rows are true classes, and columns predicted ones."
    subject += f" These are the {len(labels)} commonest." * (len(labels) < n_classes)
    shades = counts / counts.sum(axis=1, keepdims=True).clip(1)
    heat = Heat(labels, [[f"{each:,.0f}" for each in row] for row in counts], shades.tolist())
    return Card(
        "Confusion matrix",
        subject,
        heat=heat,
        anchor="confusion",
        is_wide=len(labels) > _MOST_CLASSES_IN_A_COLUMN,
    )


def _residual_band(residuals: Array) -> Plot:
    predicted, low, middle, high = residuals
    plot = Plot.spanning("prediction", predicted, "residual", np.append(residuals[1:], 0))
    plot.add("area", np.r_[predicted, predicted[::-1]], np.r_[low, high[::-1]], label="80% of rows")
    plot.add("line", predicted[[0, -1]], [0, 0], style="guide")
    return plot.add("path", predicted, middle, label="median")


def drift(found: pd.DataFrame) -> Card:
    top = found.sort_values(["drifted", "psi"], ascending=False).head(_MOST_BARS)
    changed = found["change"][found["drifted"]]
    notes = [f"{name} has drifted: {change}." for name, change in changed.items()]
    subject = "The population stability index against training."
    shown = bars(["A shift that matters", *top.index], [LEAST_PSI, *top["psi"]])
    shown[0]["is_total"] = True
    return Card(
        "Drift", subject, bars=shown, notes=notes or ["Nothing has drifted."], anchor="drift"
    )


def workings(contents: Contents) -> Iterator[Card]:
    if (diversity := contents.diversity) is None:
        return
    adds = diversity.contributions.sort_values(ascending=False).head(_MOST_BARS)
    metric = contents.timeline.metric if contents.timeline else "the score"
    subject = f"How much worse {metric} gets when the stack is combined again without it."
    yield Card("What each member adds", subject, bars=bars(adds.index, adds))
    if contents.timeline is not None:
        subject = "On a sample of the held-out rows. Candidates far behind are left out."
        yield Card("Score against time", subject, _score_against_time(contents.timeline))
    yield _correlations(diversity, contents.weights)
    yield _decomposition(diversity)


def _score_against_time(timeline: Timeline) -> Plot:
    singles, stacks = timeline.singles, timeline.stacks
    # A few poor candidates would flatten everything else.
    middle = np.median(singles[1])
    is_near = np.abs(singles[1] - middle) <= 4 * np.abs(middle - stacks[1, -1]) + 1e-12
    shown = singles[:, is_near] if len(is_near) > 6 else singles
    seconds = np.concatenate([[0], singles[0]])
    plot = Plot.spanning(
        "seconds", seconds, timeline.metric, np.append(shown[1], stacks[1, len(stacks[1]) > 2 :])
    )
    inside = (stacks[1] >= plot.y.low) & (stacks[1] <= plot.y.high)
    plot.add("dots", *shown, style="s1", label="one candidate")
    return plot.add("path", *stacks[:, inside], label="the stack so far")


def _correlations(diversity: Diversity, weights: dict[str, float]) -> Card:
    names = sorted(diversity.members, key=lambda name: -weights.get(name, 0))[:_MOST_MEMBERS]
    subject = "The lower, the more two members help each other."
    subject += f" These are the {len(names)} heaviest." * (len(names) < len(diversity.members))
    matrix = diversity.correlation.loc[names, names].to_numpy()
    # Members' errors all correlate highly, so the shades start just under the lowest.
    low = min(float(matrix.min()), 0.9)
    heat = Heat(
        names,
        [[f"{each:.2f}" for each in row] for row in matrix],
        ((matrix - low) / (1 - low)).tolist(),
        True,
    )
    notes = [f"{one} and {other} are near-duplicates." for one, other in diversity.near_duplicates]
    return Card("Correlation of members' errors", subject, heat=heat, notes=notes)


def _decomposition(diversity: Diversity) -> Card:
    parts, variance = diversity.decomposition, diversity.variance
    subject = (
        f"In {parts.loss}. Members that err differently cancel part of each other's loss: that "
        "part is the diversity."
    )
    labels = ["Mean member loss", "Diversity", "Fitted combiner", "The stack's loss"]
    sizes = [parts.mean_member_loss, -parts.diversity, parts.combiner_effect, parts.ensemble_loss]
    squared, formula, observed = (
        plain_number(each, 3)
        for each in (variance.sigma_squared, variance.predicted, variance.observed)
    )
    note = (
        f"The errors of the M = {variance.n_members} members have variance σ² = {squared} and "
        f"correlation ρ = {variance.rho:.2f}. For their plain mean, ρσ² + (1 − ρ)σ²/M gives "
        f"{formula}, and {observed} is observed."
    )
    return Card("Where the loss goes", subject, bars=bars(labels, sizes), notes=[note])
