"""The report's plots, from what the model found."""

from typing import Any

import numpy as np

from outfold.arrays import Array
from outfold.assessment.explanation import Dependence
from outfold.figures import aligned
from outfold.report.contents import Contents, Timeline
from outfold.report.plots import Plot


def score_against_time(timeline: Timeline) -> Plot:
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


def fit_plots(contents: Contents) -> list[tuple[str, str, Plot]]:
    """Each with its title and a sentence on how to read it."""
    curves, classes, plots = contents.curves, contents.classes, []
    if "calibration" in curves:
        points = curves["calibration"]
        labels = ("predicted chance", "observed share") if classes else ("prediction", "mean truth")
        plot = Plot.spanning(labels[0], points, labels[1], points).diagonal("perfect")
        subject = "Rows in groups of like prediction."
        if classes:
            chance = f"“{classes[1]}”" if len(classes) == 2 else "the likeliest class"
            subject = f"Rows grouped by the predicted chance of {chance}."
        plots.append(("Calibration", subject, plot.add("path", *points, label="the stack")))
    if "roc" in curves:
        plot = Plot.spanning("false positive rate", [0, 1], "true positive rate", [0, 1])
        subject = f"For “{classes[1]}”." if len(classes) == 2 else "The mean over classes."
        area = np.trapezoid(curves["roc"][1], curves["roc"][0])
        plot.diagonal("chance").add("line", *curves["roc"], label="the stack")
        plots.append(("ROC curve", f"{subject} The area under it is {area:.2f}.", plot))
    if "residuals" in curves:
        plots.append(("Residuals", "Truth minus prediction.", _residual_band(curves["residuals"])))
        middles, counts = curves["residual_counts"]
        plot = Plot.spanning("residual", middles, "rows", np.append(counts, 0))
        outline = np.r_[middles[0], middles, middles[-1]], np.r_[0, counts, 0]
        plot.add("area", *outline).add("line", middles, counts)
        plots.append(("Spread of residuals", "The most extreme 1% are piled at the ends.", plot))
    return plots


def _residual_band(residuals: Array) -> Plot:
    predicted, low, middle, high = residuals
    plot = Plot.spanning("prediction", predicted, "residual", np.append(residuals[1:], 0))
    plot.add("area", np.r_[predicted, predicted[::-1]], np.r_[low, high[::-1]], label="80% of rows")
    return plot.add("line", predicted[[0, -1]], [0, 0], style="guide").add(
        "path", predicted, middle, label="median"
    )


def dependence_plot(dependence: Dependence, has_classes: bool) -> Plot | None:
    """None for levels, which the page shows as bars."""
    if isinstance(dependence.values[0], str):
        return None
    label = "mean probability" if has_classes else "mean prediction"
    plot = Plot.spanning("", dependence.values, label, dependence.means)
    for at, name in enumerate(dependence.outputs):
        plot.add(
            "path",
            dependence.values,
            dependence.means[:, at],
            style=f"s{at}",
            label=name if has_classes else "",
        )
    return plot


def bars(labels: Any, values: Any, is_sorted: bool = False) -> list[dict[str, Any]]:
    """Each bar's start and width in per cent, so that values below 0 run to the left."""
    values = np.nan_to_num(np.asarray(values, dtype=float))
    low, high = values.min(initial=0), values.max(initial=0)
    scale = 100 / ((high - low) or 1)
    rows = [
        {
            "label": label,
            "value": value,
            "text": text,
            "start": (min(value, 0) - low) * scale,
            "width": abs(value) * scale,
        }
        for label, value, text in zip(labels, values.tolist(), aligned(values, 3), strict=True)
    ]
    return sorted(rows, key=lambda row: -row["value"]) if is_sorted else rows


def heaviest(members: list[str], weights: dict[str, float], most: int = 8) -> list[str]:
    return sorted(members, key=lambda name: -weights.get(name, 0))[:most]


def shades(correlations: Array) -> list[list[float]]:
    """Members' errors all correlate highly, so the scale starts just under the lowest."""
    low = min(float(correlations.min()), 0.9)
    return list(((correlations - low) / (1 - low)).tolist())
