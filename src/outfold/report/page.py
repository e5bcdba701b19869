"""The report as one HTML page that needs no network and runs no script, and its parts alone."""

import html
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any, Self

import jinja2
import pandas as pd

from outfold import __version__
from outfold.assessment.estimate import Estimate
from outfold.assessment.evaluation import Evaluation
from outfold.assessment.verdict import Verdict
from outfold.figures import aligned, number
from outfold.files.atomic import replacing
from outfold.report import charts
from outfold.report.contents import Contents

_NOT_SCORES = ("weight", "family", "fits", "fit_seconds", "predict_ms", "state", "reason", "layer")


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("outfold.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    templates.globals |= {"charts": charts, "zip": zip, "version": __version__}
    return templates


def filled(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def _write(path: str | PathLike[str], text: str) -> None:
    with replacing(Path(path)) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="backslashreplace")


@dataclass(frozen=True)
class Chart:
    """One chart. A notebook shows it inline."""

    title: str
    _card: charts.Card = field(repr=False)

    @classmethod
    def of(cls, card: charts.Card) -> Self:
        return cls(card.title, card)

    def save(self, path: str | PathLike[str]) -> None:
        """As an HTML page of its own."""
        _write(path, filled("page.html", title=self.title, body=self._repr_html_()))

    def _repr_html_(self) -> str:
        return filled("chart.html", it=self._card)


@dataclass(frozen=True, repr=False)
class Report:
    """`html` is the page, and `charts` has each of its charts by title."""

    html: str
    charts: dict[str, Chart]
    body: str

    @classmethod
    def of(cls, title: str, body: str, cards: dict[str, Chart]) -> Self:
        return cls(filled("page.html", title=title, body=body), cards, body)

    def save(self, path: str | PathLike[str]) -> None:
        _write(path, self.html)

    def __repr__(self) -> str:
        return f"An outfold report, with the charts {list(self.charts)}."

    def _repr_html_(self) -> str:
        """In a frame, so that it scrolls on its own."""
        style = "width: 100%; height: 80vh; border: 0"
        page = html.escape(self.html)
        return f'<iframe sandbox title="outfold report" style="{style}" srcdoc="{page}"></iframe>'


def joined(reports: Mapping[str, Report], path: str | PathLike[str] | None) -> Report:
    """One page for several targets. Each one's anchors get its number."""
    bodies = [
        re.sub(r'(?<= id=")|(?<= href="#)', f"target{at}-", each.body)
        for at, each in enumerate(reports.values(), 1)
    ]
    body = filled("targets.html", names=list(reports)) + "".join(bodies)
    cards = {
        f"{name}: {title}": chart
        for name, each in reports.items()
        for title, chart in each.charts.items()
    }
    report = Report.of(f"outfold report: {', '.join(reports)}", body, cards)
    if path is not None:
        report.save(path)
    return report


def render(
    contents: Contents,
    estimate: Estimate,
    verdict: Verdict,
    board: pd.DataFrame,
    frontier: pd.DataFrame | None,
    warnings: Sequence[str],
    evaluation: Evaluation | None = None,
    drift: pd.DataFrame | None = None,
) -> Report:
    is_dropped = board["state"] == "dropped"
    # Down a column, the best score sets the decimals.
    scores = {
        name: dict(zip(board.index, aligned(board[name], 4, abs(board[name].iloc[0])), strict=True))
        for name in board
        if name not in _NOT_SCORES
    }
    cards = {
        "drivers": list(charts.drivers(contents)),
        "test": [] if drift is None else [charts.drift(drift)],
        "errors": list(charts.errors(contents)),
        "workings": list(charts.workings(contents)),
    }
    body = filled(
        "report.html",
        it=contents,
        estimate=estimate,
        verdict=verdict,
        board=board[~is_dropped],
        scores=scores,
        frontier=None if frontier is None else frontier.to_numpy().tolist(),
        n_dropped=int(is_dropped.sum()),
        warnings=warnings,
        evaluation=evaluation,
        sections=cards,
    )
    by_title = {card.title: Chart.of(card) for section in cards.values() for card in section}
    return Report.of(
        f"outfold report{': ' * bool(contents.target)}{contents.target}", body, by_title
    )
