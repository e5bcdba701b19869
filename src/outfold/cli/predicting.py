"""`outfold predict`."""

import sys
from pathlib import Path
from typing import Any

import pandas as pd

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
) -> None:
    if out is not None:
        check_output(out, model_path, file)
    model = load(model_path, trusted=trusted)
    X = read_table(file, kinds=model.column_kinds_, **reading)
    if X.empty:
        raise ValueError(f"{file} has no rows to predict.")
    if isinstance(model, AutoStackClassifier):
        probabilities = model.predict_proba(X)
        table = pd.DataFrame(probabilities, columns=[f"probability_{c}" for c in model.classes_])
        table.insert(0, "prediction", model._decide(probabilities))
    else:
        table = pd.DataFrame({"prediction": model.predict(X)})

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
