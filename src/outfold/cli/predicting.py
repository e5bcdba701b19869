"""`outfold predict`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

from outfold.assessment.drift import describe_drift, find_drift
from outfold.cli.paths import check_output
from outfold.cli.terminal import inert, say
from outfold.estimators.auto import AutoStackClassifier
from outfold.estimators.loading import load
from outfold.files.atomic import replacing
from outfold.files.reading import read_table
from outfold.files.writing import write_csv


def predict_file(
    model_path: Path,
    file: Path,
    out: Path | None,
    exact: bool,
    reading: dict[str, Any],
    trusted: list[str],
    coverage: float | None = None,
) -> None:
    if out is not None:
        check_output(out, model_path, file)
    model = load(model_path, trusted=trusted)
    X = read_table(file, kinds=model.column_kinds_, **reading)
    if X.empty:
        raise ValueError(f"{file} has no rows to predict.")
    encoded = model._encode(X)
    for message in describe_drift(find_drift(model._schema, encoded)):
        say(f"Warning: {message}")
    if isinstance(model, AutoStackClassifier):
        probabilities = model._predict_encoded(encoded, "predict_proba")
        table = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in model.classes_])
        table.insert(0, "prediction", model._decide(probabilities))
        if coverage is not None:
            table["set"] = [
                " | ".join(map(str, each)) for each in model._sets(probabilities, coverage)
            ]
    else:
        table = pd.DataFrame({"prediction": model._predict_encoded(encoded, "predict")[:, 0]})
        if coverage is not None:
            table[["low", "high"]] = model._conformal().intervals(
                table["prediction"].to_numpy(), coverage
            )

    if out is None:
        if sys.stdout.isatty():
            table = table.rename(columns=inert).assign(prediction=table["prediction"].map(inert))
        escaped = write_csv(table, sys.stdout, exact)
    else:
        with replacing(out) as scratch, open(scratch, "w", encoding="utf-8", newline="") as text:
            escaped = write_csv(table, text, exact)
        say(f"Wrote {len(table):,} predictions to {out}.")
    for label in escaped:
        say(f"Put an apostrophe before {label!r} to keep it text; --exact leaves it out.")
