"""From an assessment to the report, and to a notebook's summary."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from outfold.assessment.evaluation import Evaluation
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.saved import Model
from outfold.report.contents import Contents

if TYPE_CHECKING:
    from outfold.report.page import Report


def contents_of(assessment: AnyAssessment, full_importance: bool) -> Contents:
    contents = assessment.contents
    return replace(contents, explanation=assessment.explanation) if full_importance else contents


def summary_of(model: Model) -> str:
    """As HTML, from what is quick to find out."""
    from outfold.report.page import filled

    found, combination = model.assessment, model.predictor.combination
    return filled(
        "model.html",
        kind=model.kind,
        target=found.target_name,
        estimate=found.estimate,
        verdict=found.verdict,
        point=found.operating_point,
        members=combination.members,
        shares=getattr(combination, "weights_", None),
        warnings=model.warnings,
    )


def report_of(
    assessment: AnyAssessment,
    board: pd.DataFrame,
    notes: list[str],
    path: str | PathLike[str] | None,
    full_importance: bool = False,
    evaluation: Evaluation | None = None,
    drift: pd.DataFrame | None = None,
) -> Report:
    from outfold.report.page import render

    frontier = pd.DataFrame(timed) if (timed := assessment.timings[1]) else None
    contents = contents_of(assessment, full_importance)
    page = render(
        contents, assessment.estimate, assessment.verdict, board, frontier, notes, evaluation, drift
    )
    if path is not None:
        page.save(Path(path))
    return page
