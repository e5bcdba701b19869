"""The OpenAPI description of a model's service."""

from collections.abc import Mapping
from typing import Any

from outfold import __version__
from outfold.ensemble.saved import Model

_NUMBER = {"type": "number"}
_CELLS: dict[str, dict[str, Any]] = {
    "number": {"type": ["number", "boolean", "null"]},
    "category": {"type": ["string", "number", "boolean", "null"]},
    "datetime": {"type": ["string", "null"], "examples": ["2027-01-31T12:00:00Z"]},
    "text": {"type": ["string", "null"]},
}
_ERRORS = {"400": "The body is not JSON.", "413": "It is too large.", "422": "A record is bad."}


def _answer_schema(model: Model) -> dict[str, Any]:
    numbers = {"type": "array", "items": _NUMBER}
    parts: dict[str, Any] = {"prediction": _NUMBER, "interval": numbers, "quantiles": numbers}
    if model.predictor.decision.classes is not None:
        label = {"type": ["string", "number", "boolean"]}
        chances = {"type": "object", "additionalProperties": _NUMBER}
        parts = {
            "prediction": label,
            "probabilities": chances,
            "set": {"type": "array", "items": label},
        }
    return {"type": "object", "properties": parts, "required": ["prediction"]}


def openapi_schema(models: Mapping[str, Model], kinds: Mapping[str, str]) -> dict[str, Any]:
    answer, *others = answers = [_answer_schema(each) for each in models.values()]
    if others:
        by_target = dict(zip(models, answers, strict=True))
        answer = {"type": "object", "properties": by_target, "required": list(models)}
    cells = {name: _CELLS[kind] for name, kind in kinds.items()}
    schemas = {
        "Record": {"type": "object", "properties": cells, "required": list(cells)},
        "Answer": answer,
    }
    coverage = {
        "name": "coverage",
        "in": "query",
        "description": "Adds an interval, or a set of classes, that holds this share of truths.",
        "schema": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    }
    quantiles = {
        "name": "quantiles",
        "in": "query",
        "description": "Adds a value's quantiles at these levels, such as 0.1,0.5,0.9.",
        "schema": {"type": "string"},
    }
    responses = {
        "200": {"description": "An answer for each record.", "content": _one_or_more("Answer")}
    }
    predict = {
        "parameters": [coverage, quantiles],
        "requestBody": {"required": True, "content": _one_or_more("Record")},
        "responses": responses | {code: {"description": text} for code, text in _ERRORS.items()},
    }
    health = {"responses": {"200": {"description": "The model is loaded."}}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"Predicts {', '.join(models) or 'y'}",
            "version": __version__,
        },
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}},
        "components": {"schemas": schemas},
    }


def _one_or_more(name: str) -> dict[str, Any]:
    one = {"$ref": f"#/components/schemas/{name}"}
    return {"application/json": {"schema": {"oneOf": [one, {"type": "array", "items": one}]}}}
