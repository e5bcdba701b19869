"""`outfold predict` and `explain`. They read, predict and write one batch at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from outfold.assessment.drift import describe_drift
from outfold.cli.inputs import noting, read_rows
from outfold.cli.paths import check_output
from outfold.cli.terminal import say
from outfold.columns.formats import Options
from outfold.combiners.rules import Rule
from outfold.ensemble.answers import answer
from outfold.ensemble.deciding import decided_without_rows
from outfold.ensemble.saved import Model, SavedAssessment, by_prefix
from outfold.figures import inert
from outfold.files.frames import find_name
from outfold.files.like_training import read_like_training
from outfold.files.names import match_names
from outfold.files.writing import (
    check_format,
    describe_escapes,
    prediction_frame,
    with_python_cells,
    write_csv,
    write_table,
)
from outfold.persistence.loading import read_models
from outfold.sharing import sharing


@dataclass
class PredictJob:
    model: Path
    file: Path
    out: Path | None = None
    keep: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    exact: bool = False
    options: Options = field(default_factory=Options)
    trusted: list[str] = field(default_factory=list)
    text_encoder: str | None = None
    coverage: float | None = None
    levels: list[float] = field(default_factory=list)
    threshold: float | None = None
    reasons: int | None = None
    has_contributions: bool = False
    toward: str | None = None
    background: Path | None = None


def predict_file(job: PredictJob) -> None:
    if job.out is not None:
        check_output(job.out, job.model, job.file, *filter(None, [job.background]))
        check_format(job.out)
    if job.keep and job.columns:
        raise ValueError("Give --keep or --columns, not both: --columns can name kept columns too.")
    models = by_prefix(read_models(job.model, job.trusted, job.text_encoder))
    if job.threshold is not None:
        models = {name: _with_threshold(each, job.threshold) for name, each in models.items()}
    counts: list[int] = []
    with noting() as notes:
        batches = _batches(models, job, notes, counts)
        batches = chain([next(batches)], batches)  # most faults show before anything is written
        escaped = _write(batches, job.out, job.exact)
    report_written(job.out, sum(counts), escaped)


def _with_threshold(model: Model, threshold: float) -> Model:
    decision = model.predictor.decision
    if decision.classes is None:
        raise ValueError("--threshold is for classes, and this model predicts a value.")
    assert isinstance(model.assessment, SavedAssessment)
    rule = Rule.checked(
        decision.classes, decision.rule and decision.rule.positive, threshold=threshold
    )
    predictor, assessment = decided_without_rows(model.predictor, model.assessment, rule)
    return replace(model, predictor=predictor, assessment=assessment)


def _write(batches: Iterable[pd.DataFrame], out: Path | None, exact: bool) -> list[str]:
    if out is not None:
        return write_table(batches, out, exact)
    return write_csv(
        map(_for_terminal, batches) if sys.stdout.isatty() else batches, sys.stdout, exact
    )


def report_written(out: Path | None, count: int, escaped: list[str]) -> None:
    if out is not None:
        say(f"Wrote {count:,} predictions to {out}.")
    if escaped:
        say(f"{describe_escapes(escaped)}; --exact leaves it out.")


def _batches(
    models: dict[str, Model], job: PredictJob, notes: list[str], counts: list[int]
) -> Iterator[pd.DataFrame]:
    """`models` is by the prefix of each target's outputs."""
    drift: dict[str, str] = {}
    predictor = next(iter(models.values())).predictor
    is_explained = job.reasons or job.has_contributions
    explainers = {prefix: _explainer(each, job) for prefix, each in models.items() if is_explained}
    for frame, raw in read_like_training(job.file, job.options, predictor.expected(), notes):
        rows = predictor.members.from_file(frame)
        with sharing():
            parts = {prefix: _outputs(each, rows, job) for prefix, each in models.items()}
            drift = predictor.members.drift(predictor.members.encode(rows)) | drift
        for prefix, explain in explainers.items():
            parts[prefix] = parts[prefix].join(explain(rows).reset_index(drop=True))
        outputs = pd.concat([each.add_prefix(prefix) for prefix, each in parts.items()], axis=1)
        counts.append(len(frame))
        yield select_columns(outputs, raw, job.keep, job.columns)
    notes += [f"Warning: {message}" for message in describe_drift(drift)]


def _explainer(model: Model, job: PredictJob) -> Callable[[Any], pd.DataFrame]:
    from outfold.explaining.explain import Explainer

    background = job.background and read_rows(model.predictor, job.background, job.options)
    explain = Explainer(
        model.predictor, model.assessment, background, None, model.settings.get("n_jobs")
    ).explain
    if job.reasons:
        return lambda rows: explain(rows).reasons(job.reasons or 0, job.toward)
    return lambda rows: explain(rows).frame(job.toward)


def _outputs(model: Model, rows: Any, job: PredictJob) -> pd.DataFrame:
    encoded = model.predictor.members.encode(rows)
    found = answer(model, encoded, job.coverage, job.levels, model.settings.get("n_jobs"))
    outputs = pd.DataFrame({"prediction": found.predictions})
    if found.probabilities is not None:
        outputs = prediction_frame(
            found.probabilities, model.predictor.decision.classes, found.predictions
        )
    if found.sets is not None:
        outputs["set"] = [" | ".join(map(str, each)) for each in found.sets]
    if found.intervals is not None:
        outputs[["low", "high"]] = found.intervals
    if found.quantiles is not None:
        outputs[[f"quantile_{level:g}" for level in job.levels]] = found.quantiles
    return outputs


def select_columns(
    outputs: pd.DataFrame, raw: pa.Table, keep: list[str], columns: list[str]
) -> pd.DataFrame:
    """The wanted columns. Those of the input are copied as they were written."""

    def of_input(name: str) -> pd.Series:
        return raw[name].to_pandas(types_mapper=pd.ArrowDtype)

    if not columns:
        kept = dict.fromkeys(find_name(name, raw.column_names) for name in keep)
        if clashes := [name for name in kept if name in outputs]:
            raise ValueError(f"{clashes[0]!r} is also an output. Rename it with --columns.")
        return pd.concat([pd.DataFrame({name: of_input(name) for name in kept}), outputs], axis=1)
    selected = {}
    for item in columns:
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
    frame = with_python_cells(frame)
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].astype(object).map(inert, na_action="ignore")
    return frame.rename(columns=inert)
