"""A model behind HTTP, as an ASGI application."""

import json
import logging
import sys
from collections.abc import Mapping
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from outfold.columns.frames import records_as_frame
from outfold.ensemble.answers import answer
from outfold.ensemble.saved import Model
from outfold.sharing import sharing
from outfold.shipping.openapi import openapi_schema

_FEW_ROWS = 8  # are answered sooner than a thread could be asked
_MOST_LEVELS = 100


def make_app(models: Mapping[str, Model], most_bytes: int) -> Starlette:
    service = _Service(models, most_bytes)
    schema = openapi_schema(models, service.kinds)

    async def health(_: Request) -> JSONResponse:
        return JSONResponse({"status": "ok"})

    async def describe(_: Request) -> JSONResponse:
        return JSONResponse(schema)

    async def refuse(_: Request, error: Any) -> JSONResponse:
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)

    routes = [
        Route("/predict", service.predict, methods=["POST"]),
        Route("/health", health),
        Route("/openapi.json", describe),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: refuse})


class _Service:
    def __init__(self, models: Mapping[str, Model], most_bytes: int) -> None:
        self._models, self._predictor = models, next(iter(models.values())).predictor
        self._most_bytes, self._expected = most_bytes, self._predictor.expected()
        self.kinds = {
            name: kind for name, kind in self._expected.kinds.items() if kind != "ignored"
        }

    async def predict(self, request: Request) -> JSONResponse:
        given = await self._read(request)
        records = given if isinstance(given, list) else [given]
        if not records or not all(isinstance(each, dict) for each in records):
            raise HTTPException(422, "Send a JSON object for one row, or a list of them.")
        try:
            asked = request.query_params.get("coverage")
            coverage = None if asked is None else float(asked)
            listed = ",".join(request.query_params.getlist("quantiles"))
            levels = [float(each) for each in listed.split(",") if each]
        except ValueError:
            raise HTTPException(
                422, "coverage and quantiles must be shares between 0 and 1."
            ) from None
        if len(levels) > _MOST_LEVELS:
            raise HTTPException(422, f"Ask for at most {_MOST_LEVELS} quantiles.")
        try:
            if len(records) <= _FEW_ROWS:
                answers = self._answers(records, coverage, levels)
            else:
                answers = await run_in_threadpool(self._answers, records, coverage, levels)
            return JSONResponse(answers if isinstance(given, list) else answers[0])
        except (ValueError, TypeError) as error:
            raise HTTPException(422, str(error).encode(errors="replace").decode()) from None
        except Exception as error:  # whose message may quote a cell
            logging.getLogger(__name__).error("A prediction raised %s.", type(error).__name__)
            raise HTTPException(500, "The model failed on these rows.") from None

    async def _read(self, request: Request) -> Any:
        too_large = HTTPException(413, f"A request may have at most {self._most_bytes:,} bytes.")
        if int(request.headers.get("content-length", 0)) > self._most_bytes:
            raise too_large
        body = bytearray()
        try:
            async for part in request.stream():
                body += part
                if len(body) > self._most_bytes:
                    raise too_large
            return json.loads(body)
        except ValueError, RecursionError, ClientDisconnect:
            raise HTTPException(400, "The body is not JSON.") from None

    def _rows(self, records: list[dict[str, Any]]) -> Any:
        for record in records:
            for name, kind in self.kinds.items():
                cell = record.get(name)
                if kind != "category" and isinstance(cell, list | dict):
                    raise ValueError(f"{name!r} must be one value, not a list or an object.")
                if isinstance(cell, int) and abs(cell) > sys.float_info.max:
                    raise ValueError(f"{name!r} holds a number that is too large.")
        if self._expected.are_named:
            return records
        return self._predictor.members.from_file(records_as_frame(records, list(self.kinds)))

    def _answers(
        self, records: list[dict[str, Any]], coverage: float | None, levels: list[float]
    ) -> list[Any]:
        rows = self._rows(records)
        with sharing():
            found = {
                name: _of_one_target(each, rows, coverage, levels)
                for name, each in self._models.items()
            }
        return _by_row(found) if len(found) > 1 else next(iter(found.values()))


def _of_one_target(
    model: Model, rows: Any, coverage: float | None, levels: list[float]
) -> list[Any]:
    found = answer(model, model.predictor.members.encode(rows), coverage, levels)
    columns: dict[str, Any] = {"prediction": list(map(_plain, found.predictions.tolist()))}
    if found.probabilities is not None:
        names = model.assessment.contents.classes
        columns["probabilities"] = [
            dict(zip(names, row, strict=True)) for row in found.probabilities.tolist()
        ]
    if found.sets is not None:
        columns["set"] = [list(map(_plain, each)) for each in found.sets]
    for name, values in (("interval", found.intervals), ("quantiles", found.quantiles)):
        columns |= {} if values is None else {name: values.tolist()}
    return _by_row(columns)


def _by_row(columns: dict[str, Any]) -> list[Any]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _plain(label: Any) -> Any:
    return label if isinstance(label, str | int | float) else str(label)
