"""`outfold evaluate`: a saved model's scores on a labelled file."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from outfold.cli.display import print_json
from outfold.cli.fitting import read_labelled
from outfold.estimators.loading import load


def evaluate_file(
    model_path: Path,
    file: Path,
    target: str | None,
    reading: dict[str, Any],
    trusted: list[str],
    as_json: bool,
) -> None:
    model = load(model_path, trusted=trusted)
    target = target or model._contents().target
    task = "classification" if hasattr(model, "classes_") else "regression"
    X, y, _ = read_labelled(file, target, task, model.column_kinds_, reading)
    evaluation = model.evaluate(X, y)
    if as_json:
        print_json(asdict(evaluation))
    else:
        print(evaluation)
        print(f"Expected from training: {model.estimate_}.")
