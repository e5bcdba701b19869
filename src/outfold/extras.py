"""Optional packages, and the versions of all."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

EXTRAS = ("xgboost", "catboost")
_CORE = ("outfold", "numpy", "scipy", "pandas", "sklearn", "lightgbm")


class MissingExtraError(ImportError, ValueError):
    pass


def is_installed(name: str) -> bool:
    return find_spec(name) is not None


def require_extra(name: str, extra: str | None = None) -> None:
    if not is_installed(name):
        raise MissingExtraError(
            f"This needs {name}, which is not installed. Run: pip install {name} "
            f'(or, in a clone of outfold: pip install ".[{extra or name}]")'
        )


def import_extra(name: str, extra: str | None = None) -> Any:
    require_extra(name, extra)
    return import_module(name)


def onnx_session(model: bytes, extra: str) -> Any:
    """On one thread, as outfold shares out the cores itself."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # which is on unless this is set
    runtime = import_extra("onnxruntime", extra)
    options = runtime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4  # errors are raised too
    return runtime.InferenceSession(model, options, ["CPUExecutionProvider"])


def installed_version(package: str) -> str | None:
    """Of a package that is in use or is an extra. No name from a file is ever imported."""
    if package in EXTRAS and is_installed(package):
        import_module(package)
    version = getattr(sys.modules.get(package), "__version__", None)
    return version if isinstance(version, str) and package not in sys.stdlib_module_names else None


def core_versions() -> dict[str, str]:
    """Of the packages that decide what a fit gives."""
    return {name: import_module(name).__version__ for name in _CORE}
