"""Writing a stack as ONNX, once its graph is seen to give the same answers."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pandas as pd

from outfold.arrays import Array
from outfold.columns.frames import as_frame, column_names, find_columns, has_names
from outfold.columns.kinds import SECONDS_PER_DAY, to_days
from outfold.columns.levels import level_name
from outfold.ensemble.assessment import AnyAssessment
from outfold.ensemble.predictor import Predictor
from outfold.ensemble.saved import Model, by_prefix
from outfold.ensemble.search_members import SearchMembers
from outfold.files.atomic import replacing
from outfold.graph import Graph, NotExportable
from outfold.shipping import trial_rows
from outfold.shipping.onnx_file import TOLERANCE, agree, as_feed, onnx_model, run
from outfold.shipping.onnx_stack import labels_of, outputs_in


def write_onnx(path: Path, models: Mapping[str, Model]) -> None:
    graph, outputs, widths, properties = Graph(), {}, {}, {}
    first = next(iter(models.values()))
    with warnings.catch_warnings(action="ignore"):  # of the odd cells in made-up rows
        rows = _trial_rows(first.predictor, first.assessment)
        for prefix, each in by_prefix(models).items():
            classes = each.predictor.decision.classes
            for name, value in outputs_in(graph, each.predictor, rows).items():
                outputs[prefix + name] = value
                widths[prefix + name] = (
                    1 if name == "prediction" or classes is None else len(classes)
                )
            if classes is not None:
                properties[f"{prefix}classes"] = json.dumps(labels_of(classes).tolist())
        if clashes := sorted(outputs.keys() & {each.name for each in graph.inputs}):
            raise NotExportable(f"The column {clashes[0]!r} has the name of an output. Rename it.")
        model = onnx_model(graph, outputs, widths)
        onnx.helper.set_model_props(model, properties)
        found = dict(zip(outputs, _answers(model, graph, first.predictor, rows), strict=True))
        for prefix, each in by_prefix(models).items():
            _check(
                found.get(f"{prefix}probabilities", found[f"{prefix}prediction"]),
                each.predictor,
                rows,
            )
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _trial_rows(predictor: Predictor, assessment: AnyAssessment) -> Any:
    members = predictor.members
    if isinstance(members, SearchMembers):
        if members.schema.is_sparse:
            raise NotExportable("A model of sparse input has no ONNX graph. Use `outfold serve`.")
        return trial_rows.rows_for_schema(members.schema)
    if assessment.stack is not None and assessment.stack.candidates.held_out is not None:
        return assessment.stack.candidates.held_out[0]
    if (checks := assessment.checks[0]) is None:
        raise NotExportable("The model has no rows on which an export could be checked.")
    return members.from_file(trial_rows.rows_like(checks))


def feed_of(graph_inputs: dict[str, Any], names: list[str], rows: Any) -> dict[str, Array]:
    """The graph's inputs, given as their types by name, from rows of these columns."""
    frame = as_frame(rows)
    positions = find_columns(list(graph_inputs), column_names(frame) if has_names(rows) else names)
    feed = {}
    for (name, dtype), at in zip(graph_inputs.items(), positions, strict=True):
        column = frame.iloc[:, at]
        if column.dtype.kind == "M":
            column = pd.Series(np.round(to_days(column) * SECONDS_PER_DAY, 3))
        feed[name] = as_feed(column.map(level_name) if dtype == np.dtype(object) else column, dtype)
    return feed


def _answers(model: Any, graph: Graph, predictor: Predictor, rows: Any) -> list[Array]:
    names = [name for name, _, _ in predictor.members.column_notes()]
    feed = feed_of({each.name: each.dtype for each in graph.inputs}, names, rows)
    try:
        return run(model, feed)
    except Exception as error:  # ONNX Runtime's have no common class
        raise NotExportable(
            f"ONNX Runtime cannot run these members together, so nothing is written: {error}"
        ) from error


def _check(found: Array, predictor: Predictor, rows: Any) -> None:
    expected = predictor.outputs(rows, predictor.method)
    if (classes := predictor.decision.classes) is not None and predictor.method == "predict":
        expected = labels_of(classes)[expected.argmax(axis=1), None]
    if not agree(found, expected):
        raise NotExportable(
            f"The ONNX graph's answers differ from the model's by over {TOLERANCE:g} of their "
            "spread, so nothing is written. Use `outfold serve`."
        )
