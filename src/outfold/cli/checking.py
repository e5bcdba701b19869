"""`outfold evaluate` and `outfold drift`: how a model fares on a later file."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.assessment.evaluation import Evaluation
from outfold.cli.display import by_target, print_json, print_table, under_headings
from outfold.cli.inputs import read_with_truth
from outfold.columns.formats import Options
from outfold.estimators.base import Ensemble
from outfold.figures import inert
from outfold.files.frames import find_name
from outfold.report.page import Report, joined
from outfold.several_targets import stacks_of


def read_labelled(
    model: Ensemble, file: Path, target: str | None, by: str | None, options: Options
) -> tuple[Any, pd.Series, pd.Series | None]:
    """X, y, and any column to group by."""
    if not (target := target or model.assessment_.target_name):
        raise ValueError("The model does not know its target's name. Give it with --target.")
    expected, groups = model.predictor_.expected(), None
    X, y = read_with_truth(file, options, expected, target, with_others=by is not None)
    if by is not None:
        columns = {**X, str(y.name): y}
        groups = columns[find_name(by, list(columns), where=str(file))]
        typed = [name for name, kind in expected.kinds.items() if kind != "ignored"]
        if groups.name not in typed:
            with suppress(ValueError, TypeError):
                groups = pd.to_numeric(groups)
        X = X[typed + [name for name in expected.for_scoring if name in X and name not in typed]]
    return model.predictor_.members.from_file(X), y, groups


def evaluation_as_plain(evaluation: Evaluation) -> dict[str, Any]:
    groups = evaluation.subgroups
    records = None if groups is None else groups.reset_index(names="subgroup").to_dict("records")
    return asdict(replace(evaluation, subgroups=None)) | {"subgroups": records}


def _labelled(
    model: Ensemble, file: Path, target: str | None, by: str | None, options: Options
) -> Iterator[tuple[Any, ...]]:
    """Each target's name and stack, and the rows that have it."""
    stacks = stacks_of(model)
    if len(stacks) > 1 and target is not None:
        name = find_name(target, list(stacks), where="The model, among its targets,")
        stacks = {name: stacks[name]}
    if len(stacks) > 1 and str(file) == "-":
        raise ValueError("Several targets are scored from a file. Or name one with --target.")
    for name, stack in stacks.items():
        yield name, stack, *read_labelled(stack, file, target, by, options)


def report_on_file(
    model: Ensemble, file: Path, target: str | None, by: str | None, options: Options
) -> Report:
    parts = _labelled(model, file, target, by, options)
    reports = {name: stack.report(test=(X, y), by=groups) for name, stack, X, y, groups in parts}
    return joined(reports, None) if len(reports) > 1 else next(iter(reports.values()))


def evaluate_file(
    model: Ensemble, file: Path, target: str | None, by: str | None, options: Options, as_json: bool
) -> None:
    parts = _labelled(model, file, target, by, options)
    found = {name: (stack, stack.evaluate(X, y, by=groups)) for name, stack, X, y, groups in parts}
    if as_json:
        print_json(
            by_target({name: evaluation_as_plain(each) for name, (_, each) in found.items()})
        )
        return
    for stack, evaluation in under_headings(found):
        lines = [*evaluation.sentences, f"Expected from training: {stack.estimate_}."]
        print(*map(inert, lines), sep="\n")
        if evaluation.subgroups is not None:
            print_table(evaluation.subgroups_in_words.reset_index(allow_duplicates=True), {})


def print_drift(found: pd.DataFrame, as_json: bool) -> bool:
    """Returns whether anything has drifted."""
    count, found = int(found["drifted"].sum()), found.reset_index()
    if as_json:
        print_json({"drifted": bool(count), "columns": found.to_dict("records")})
    else:
        found = found.sort_values(["drifted", "psi"], ascending=False)
        styles = ["bold" if each else "dim" for each in found.pop("drifted")]
        print_table(found, {"psi": "{:.3f}"}, styles)
        print(f"{count} of {len(found)} have drifted." if count else "Nothing has drifted.")
    return bool(count)
