"""`outfold predict`. It reads, predicts and writes one batch at a time."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa

from outfold.assessment.drift import describe_drift, find_drift
from outfold.cli.inputs import noting
from outfold.cli.paths import check_output
from outfold.cli.terminal import inert, say
from outfold.columns.table import Table
from outfold.estimators.auto import AutoStackClassifier, AutoStackRegressor
from outfold.estimators.loading import load
from outfold.files.atomic import replacing
from outfold.files.formats import Options, match_names
from outfold.files.frames import find_name
from outfold.files.later import read_later
from outfold.files.writing import write_csv, write_parquet

_MOST_ESCAPES_NAMED = 10
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".jsonl", ".gz", ".zip")


@dataclass
class PredictJob:
    model: Path
    file: Path
    out: Path | None = None
    keep: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    coverage: float | None = None
    exact: bool = False
    options: Options = field(default_factory=Options)
    trusted: list[str] = field(default_factory=list)


def predict_file(job: PredictJob) -> None:
    if job.out is not None:
        check_output(job.out, job.model, job.file)
        if job.out.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(
                f"Predictions are not written as {job.out.suffix}. Use .csv or .parquet."
            )
    if job.keep and job.columns:
        raise ValueError("Give --keep or --columns, not both: --columns can name kept columns too.")
    model = load(job.model, trusted=job.trusted)
    counts: list[int] = []
    escaped: list[str] = []
    with noting() as notes:
        batches = _batches(model, job, notes, counts)
        batches = chain([next(batches)], batches)  # most faults show before anything is written
        if job.out is None:
            escaped = write_csv(
                map(_for_terminal, batches) if sys.stdout.isatty() else batches,
                sys.stdout,
                job.exact,
            )
        elif job.out.suffix.lower() in (".parquet", ".pq"):
            with replacing(job.out) as scratch:
                write_parquet(batches, scratch)
        else:
            with (
                replacing(job.out) as scratch,
                open(scratch, "w", encoding="utf-8", newline="") as text,
            ):
                escaped = write_csv(batches, text, job.exact)
    if job.out is not None:
        say(f"Wrote {sum(counts):,} predictions to {job.out}.")
    if escaped:
        named = ", ".join(repr(text[:40]) for text in escaped[:_MOST_ESCAPES_NAMED])
        more = f" and {len(escaped) - _MOST_ESCAPES_NAMED:,} more" * (
            len(escaped) > _MOST_ESCAPES_NAMED
        )
        say(f"Put an apostrophe before {named}{more} to keep it text; --exact leaves it out.")


def _batches(
    model: AutoStackClassifier | AutoStackRegressor,
    job: PredictJob,
    notes: list[str],
    counts: list[int],
) -> Iterator[pd.DataFrame]:
    drift: dict[str, str] = {}
    for frame, raw in read_later(job.file, job.options, model._expected(), notes):
        table = model._encode(model._in_training_order(frame))
        drift = find_drift(model._schema, table) | drift
        counts.append(len(table))
        yield _select(_outputs(model, table, job.coverage), raw, job)
    notes += [f"Warning: {message}" for message in describe_drift(drift)]


def _outputs(
    model: AutoStackClassifier | AutoStackRegressor, table: Table, coverage: float | None
) -> pd.DataFrame:
    if isinstance(model, AutoStackRegressor):
        values = model._predict_encoded(table, "predict")[:, 0]
        outputs = pd.DataFrame({"prediction": values})
        if coverage is not None:
            outputs[["low", "high"]] = model._conformal().intervals(values, coverage)
        return outputs
    probabilities = model._predict_encoded(table, "predict_proba")
    outputs = pd.DataFrame(
        probabilities, columns=[f"probability_{label}" for label in model.classes_]
    )
    outputs.insert(0, "prediction", model._decide(probabilities))
    if coverage is not None:
        outputs["set"] = [
            " | ".join(map(str, each)) for each in model._sets(probabilities, coverage)
        ]
    return outputs


def _select(outputs: pd.DataFrame, raw: pa.Table, job: PredictJob) -> pd.DataFrame:
    """The wanted columns. Those of the input are copied as they were written."""

    def of_input(name: str) -> pd.Series:
        return raw[name].to_pandas(types_mapper=pd.ArrowDtype)

    if not job.columns:
        kept = dict.fromkeys(find_name(name, raw.column_names) for name in job.keep)
        if clashes := [name for name in kept if name in outputs]:
            raise ValueError(f"{clashes[0]!r} is also an output. Rename it with --columns.")
        return pd.concat([pd.DataFrame({name: of_input(name) for name in kept}), outputs], axis=1)
    selected = {}
    for item in job.columns:
        name, _, source = (part.strip() for part in item.partition("="))
        source = source or name
        if name in selected:
            raise ValueError(f"--columns names {name!r} twice.")
        if found := match_names([source], list(outputs)):
            selected[name] = outputs[found[source]]
        else:
            selected[name] = of_input(find_name(source, [*raw.column_names, *outputs]))
    return pd.DataFrame(selected)


def _for_terminal(frame: pd.DataFrame) -> pd.DataFrame:
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype(object).map(inert, na_action="ignore")
    return frame.rename(columns=inert)
