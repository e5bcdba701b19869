"""`outfold show`: what a saved model is."""

from collections import Counter
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import pandas as pd

from outfold.cli.display import (
    by_target,
    print_json,
    print_leaderboard,
    print_table,
    under_headings,
)
from outfold.cli.flags import with_flags
from outfold.cli.inputs import task_name
from outfold.ensemble.saved import Model
from outfold.figures import inert

if TYPE_CHECKING:
    from outfold.ensemble.assessment import AnyAssessment
    from outfold.estimators.base import Ensemble

_MOST_LISTED = 40


def describe(model: Model) -> dict[str, Any]:
    classes, found = model.predictor.decision.classes, model.assessment
    return {
        "rows": found.contents.n_rows,
        "target": found.contents.target,
        "task": task_name(classes),
        "classes": None if classes is None else classes.tolist(),
        "columns": {name: kind for name, kind, _ in found.contents.columns},
        "estimate": asdict(found.estimate),
        "verdict": asdict(found.verdict),
        "decision": found.operating_point and asdict(found.operating_point),
        "leaderboard": pd.DataFrame(found.board).to_dict("records"),
        "frontier": pd.DataFrame(found.frontier).to_dict("records"),
        "latency_ms": found.latency_ms,
        "training_data": found.held_data,
        "warnings": list(map(with_flags, model.warnings)),
    }


def print_summary(assessment: AnyAssessment) -> None:
    print_leaderboard(pd.DataFrame(assessment.board).set_index("name"))
    print_verdict(assessment)


def print_verdict(assessment: AnyAssessment) -> None:
    verdict = assessment.verdict
    for line in (
        f"Expected on new rows: {assessment.estimate}.",
        verdict.over_baseline,
        verdict.over_best_single,
        *str(assessment.operating_point or "").splitlines(),
    ):
        print(inert(line))


def show_models(models: dict[str, Model], as_json: bool) -> None:
    if as_json:
        print_json(by_target({name: describe(each) for name, each in models.items()}))
        return
    for each in under_headings(models):
        _show(each)


def _show(model: Model) -> None:
    facts, columns = describe(model), model.assessment.contents.columns
    lines = [
        f"Predicts {facts['target'] or 'y'!r} ({facts['task']}), fitted on {facts['rows']:,} rows."
    ]
    if facts["classes"]:
        lines.append(f"Classes: {', '.join(map(str, facts['classes'][:_MOST_LISTED]))}")
    counts = Counter(facts["columns"].values())
    lines.append(f"Columns: {', '.join(f'{count:,} {kind}' for kind, count in counts.items())}")
    lines += [
        f"  {name}: {kind}{f' ({note})' * bool(note)}"
        for name, kind, note in columns[:_MOST_LISTED]
    ]
    if len(columns) > _MOST_LISTED:
        lines.append(f"  and {len(columns) - _MOST_LISTED:,} more, which --json lists")
    print(*map(inert, lines), sep="\n")
    print_summary(model.assessment)
    if facts["frontier"]:
        print(f"\nOne row took {facts['latency_ms']:.2g} ms. A latency limit chooses among:")
        print_table(pd.DataFrame(facts["frontier"]), {"latency_ms": "{:.2f}"})
    print("Of the training data, this file holds:")
    print(*(f"  {inert(each)}" for each in facts["training_data"]), sep="\n")
    if model.kind.startswith("Auto"):
        print("To keep still less, fit with --no-rows. To leave out a column, --ignore it.")
    for warning in facts["warnings"]:
        print(inert(f"Warning: {warning}"))


def automatic(model: Ensemble, command: str) -> Any:
    if not hasattr(model, "recipe"):
        raise ValueError(
            f"{command} needs an automatic stack, and this is a {type(model).__name__}."
        )
    return model
