"""What decides how a user's own class or function behaves.

Everything that the code names counts, whatever it does with it. That takes in too much, such as
a counter, but the cost is only that a fit is made again.
"""

import contextlib
import importlib.metadata
import importlib.util
import sys
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_DEEPEST_MODULE = 4


def package_version(module: str | None) -> str | None:
    """None for a user's own module, whose code can change with no new version."""
    package = (module or "builtins").partition(".")[0]
    if package in sys.stdlib_module_names:
        return ""
    loaded = sys.modules.get(package)
    place = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), "")
    if package == "__main__" or not _is_installed(package, place):
        return None
    if version := getattr(loaded, "__version__", None):
        return str(version)
    return " ".join(map(importlib.metadata.version, _distributions().get(package, ())))


def _is_installed(package: str, place: str) -> bool:
    folders = {*Path(place).parts}
    return package == "outfold" or not folders.isdisjoint({"site-packages", "dist-packages"})


@cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def behaviour(code: Any) -> list[Any]:
    """Its code, and the values and modules that this names."""
    if isinstance(code, FunctionType):
        names, scope = _names(code.__code__), code.__globals__
        values = {name: scope[name] for name in sorted(names & scope.keys())} | closed_over(code)
        modules = _own_modules(names - values.keys(), scope.get("__package__"), {})
        named = [{k: _in_use(v, names) for k, v in each.items()} for each in (values, modules)]
        return [code.__code__, code.__defaults__, code.__kwdefaults__, named]
    values = {
        name: _functions(value) or value
        for name, value in sorted(vars(code).items())
        if name != "__annotate_func__"
        and (_functions(value) or not name.startswith(("__", "_abc_")))
    }
    return [code.__bases__, values]


def _names(code: CodeType) -> set[str]:
    inner = [_names(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)


def _own_modules(names: set[str], package: str | None, found: dict[str, Any]) -> dict[str, Any]:
    """The user's modules that code with these names could import for itself.

    One that is not loaded counts by its code, as importing it would run it.
    """
    within = {f"{package}.{name}" for name in names} if package else set()
    for name in sorted(names | within):
        top = name.partition(".")[0]
        if name in found or top in sys.stdlib_module_names:
            continue
        if name in sys.modules:
            if package_version(name) is None:
                found[name] = sys.modules[name]
            continue
        with contextlib.suppress(Exception):  # most names are not those of modules
            spec: Any = importlib.util.find_spec(name)
            if spec and not _is_installed(top, spec.origin or ""):
                found[name] = code = spec.loader.get_code(name) if spec.origin else None
                inner = _names(code) if code else set()
                _own_modules(inner | names if spec.parent == name else inner, spec.parent, found)
    return found


def _in_use(value: Any, names: set[str], depth: int = 0) -> Any:
    """Of a user's own module, the attributes that have one of these names."""
    if not isinstance(value, ModuleType) or package_version(value.__name__) is not None:
        return value
    used = sorted(names & vars(value).keys()) if depth < _DEEPEST_MODULE else []
    return {name: _in_use(vars(value)[name], names, depth + 1) for name in used} or value


def closed_over(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # it has no value yet
            values[name] = cell.cell_contents
    return values


def _functions(attribute: Any) -> list[FunctionType]:
    if isinstance(attribute, staticmethod | classmethod):
        attribute = attribute.__func__
    elif isinstance(attribute, property):
        attribute = attribute.fget
    elif isinstance(attribute, cached_property):
        attribute = attribute.func
    return [attribute] if isinstance(attribute, FunctionType) else []
