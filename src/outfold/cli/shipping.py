"""`outfold export` and `outfold serve`. The work is imported inside each, as in `app.py`."""

import gc
import warnings
from pathlib import Path
from typing import Annotated

import typer

from outfold.cli import options as given
from outfold.deferred import import_all
from outfold.extras import import_extra, require_extra

_USUAL_OBJECTS_BETWEEN_COLLECTIONS = 2000
_LOOPBACK = ["127.0.0.1", "localhost", "::1", "[::1]"]


def export(
    model: given.Model,
    out: Annotated[
        Path | None, typer.Option(help="Default: MODEL's name with .onnx, here.")
    ] = None,
    trust: given.Trust = None,
) -> None:
    """Write a model as one ONNX graph, from raw columns to the answer."""
    from outfold.cli.paths import check_output
    from outfold.cli.terminal import say
    from outfold.estimators.loading import load

    out = out or Path(f"{model.stem}.onnx")
    check_output(out, model)
    load(model, trusted=trust or []).to_onnx(out)
    say(f"Wrote {out}, which gave the model's answers on made-up rows.")


def serve(
    model: given.Model,
    host: Annotated[str, typer.Option(help="Any other lets other machines ask.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    max_request_mb: Annotated[float, typer.Option(min=0.001, help="Larger ones are refused.")] = 10,
    trust: given.Trust = None,
    text_encoder: given.TextEncoder = None,
) -> None:
    """Answer JSON records over HTTP: POST /predict, GET /health and GET /openapi.json."""
    uvicorn = import_extra("uvicorn", "serve")
    require_extra("starlette", "serve")
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    from outfold.persistence.loading import read_models
    from outfold.shipping.service import make_app

    import_all()
    gc.set_threshold(_USUAL_OBJECTS_BETWEEN_COLLECTIONS)  # `run` put it off
    app = make_app(read_models(model, trust or [], text_encoder), int(max_request_mb * 1e6))
    if host in _LOOPBACK:  # or a web page could reach it, under a name that it points here
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=_LOOPBACK)
    warnings.simplefilter("ignore")  # they can quote cells
    uvicorn.run(app, host=host, port=port, access_log=False)
