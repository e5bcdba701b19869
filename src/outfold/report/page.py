"""The report as one HTML page that needs no network and runs no script."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import pandas as pd

from outfold import __version__
from outfold.assessment.estimate import Estimate
from outfold.assessment.verdict import Verdict
from outfold.figures import aligned, number
from outfold.files.atomic import replacing
from outfold.report import charts
from outfold.report.contents import Contents

_NOT_SCORES = ("weight", "family", "fits", "fit_seconds", "predict_ms", "state", "reason", "layer")


@dataclass(frozen=True)
class Report:
    html: str = field(repr=False)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.html, encoding="utf-8", errors="backslashreplace")

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's leave each other alone."""
        style = "width: 100%; height: 80vh; border: 0"
        page = html.escape(self.html)
        return f'<iframe sandbox title="outfold report" style="{style}" srcdoc="{page}"></iframe>'


def render(
    contents: Contents,
    estimate: Estimate,
    verdict: Verdict,
    board: pd.DataFrame,
    frontier: pd.DataFrame | None,
    warnings: Sequence[str],
) -> Report:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("outfold.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["number"] = number
    templates.globals |= {"charts": charts, "zip": zip}
    is_dropped = board["state"] == "dropped"
    # Down a column, the best score sets the decimals.
    scores = {
        name: dict(zip(board.index, aligned(board[name], 4, abs(board[name].iloc[0])), strict=True))
        for name in board
        if name not in _NOT_SCORES
    }
    page = templates.get_template("report.html").render(
        it=contents,
        estimate=estimate,
        verdict=verdict,
        board=board[~is_dropped],
        scores=scores,
        frontier=None if frontier is None else frontier.to_numpy().tolist(),
        n_dropped=int(is_dropped.sum()),
        warnings=warnings,
        version=__version__,
    )
    return Report(page)
