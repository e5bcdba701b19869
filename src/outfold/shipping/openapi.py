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


def openapi_schema(model: Model, kinds: Mapping[str, str]) -> dict[str, Any]:
    answer: dict[str, Any] = {
        "prediction": _NUMBER,
        "interval": {"type": "array", "items": _NUMBER},
    }
    if model.predictor.decision.classes is not None:
        label = {"type": ["string", "number", "boolean"]}
        chances = {"type": "object", "additionalProperties": _NUMBER}
        answer = {
            "prediction": label,
            "probabilities": chances,
            "set": {"type": "array", "items": label},
        }
    cells = {name: _CELLS[kind] for name, kind in kinds.items()}
    schemas = {
        "Record": {"type": "object", "properties": cells, "required": list(cells)},
        "Answer": {"type": "object", "properties": answer, "required": ["prediction"]},
    }
    coverage = {
        "name": "coverage",
        "in": "query",
        "description": "Adds an interval, or a set of classes, that holds this share of truths.",
        "schema": {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
    }
    responses = {
        "200": {"description": "An answer for each record.", "content": _one_or_more("Answer")}
    }
    predict = {
        "parameters": [coverage],
        "requestBody": {"required": True, "content": _one_or_more("Record")},
        "responses": responses | {code: {"description": text} for code, text in _ERRORS.items()},
    }
    health = {"responses": {"200": {"description": "The model is loaded."}}}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": f"Predicts {model.assessment.contents.target or 'y'}",
            "version": __version__,
        },
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}},
        "components": {"schemas": schemas},
    }


def _one_or_more(name: str) -> dict[str, Any]:
    one = {"$ref": f"#/components/schemas/{name}"}
    return {"application/json": {"schema": {"oneOf": [one, {"type": "array", "items": one}]}}}
