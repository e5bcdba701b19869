"""What decides how a user's own class or function behaves."""

import contextlib
import dis
import importlib.metadata
import sys
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_STORES = {"STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF", "STORE_SUBSCR"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR", "IMPORT_FROM"}
_NAMING = _ATTRIBUTES | {"LOAD_GLOBAL", "STORE_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "STORE_DEREF"}
_DEEPEST_MODULE = 4
_MUTATORS = {"append", "extend", "add", "update", "setdefault", "put", "write"}


def package_version(module: str | None) -> str | None:
    """None for a user's own module, whose code can change with no new version."""
    package = (module or "builtins").partition(".")[0]
    if package in sys.stdlib_module_names:
        return ""
    loaded = sys.modules.get(package)
    place = getattr(loaded, "__file__", None) or next(iter(getattr(loaded, "__path__", ())), "")
    is_installed = package == "outfold" or {"site-packages", "dist-packages"} & {*Path(place).parts}
    if not is_installed or package == "__main__":
        return None
    if version := getattr(loaded, "__version__", None):
        return str(version)
    return " ".join(map(importlib.metadata.version, _distributions().get(package, ())))


@cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()


def behaviour(code: Any) -> list[Any]:
    """Its code and the values that this reads. One that it only writes to is just a log."""
    if isinstance(code, FunctionType):
        steps = list(_instructions(code.__code__))
        read = {each.argval for each in steps if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: code.__globals__[name] for name in sorted(read & code.__globals__.keys())}
        values |= closed_over(code) | _imported(steps, code.__globals__.get("__package__"))
        variables, attributes = _only_written([code])
        names = {each.argval for each in steps if each.opname in _ATTRIBUTES} - attributes
        values = {k: _in_use(v, names) for k, v in values.items() if k not in variables}
        return [code.__code__, code.__defaults__, code.__kwdefaults__, values]
    own = [each for each in code.__mro__ if package_version(each.__module__) is None]
    methods = [each for base in own for v in vars(base).values() for each in _functions(v)]
    written = _only_written(methods)[1]
    values = {
        name: _functions(value) or value
        for name, value in sorted(vars(code).items())
        if _functions(value) or not (name in written or name.startswith(("__", "_abc_")))
    }
    return [code.__bases__, values]


def _imported(steps: list[dis.Instruction], package: str | None) -> dict[str, ModuleType]:
    """The modules that a function imports for itself."""
    modules = {}
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            level, names = (each.argval for each in steps[at - 2 : at])
            with contextlib.suppress(Exception):  # the function may expect that
                scope = {"__package__": package}
                modules[f"import {at}"] = __import__(step.argval, scope, None, names, level)
    return modules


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


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)


def _only_written(functions: list[FunctionType]) -> tuple[set[str], set[str]]:
    """The variables and the attributes that these write to or change, and never use otherwise."""
    uses = {use for function in functions for use in _uses(function)}
    variables, attributes = set[str](), set[str]()
    for name, is_attribute, _ in uses:
        if (name, is_attribute, False) not in uses:
            (attributes if is_attribute else variables).add(name)
    return variables, attributes


def _uses(function: FunctionType) -> Iterator[tuple[str, bool, bool]]:
    """Each name, whether it is an attribute, and whether it is written to or changed in place."""

    def start(step: dis.Instruction) -> Any:
        return step.positions and (step.positions.lineno, step.positions.col_offset)

    steps = list(_instructions(function.__code__))
    named = [each for each in steps if each.opname in _NAMING]
    writes = {start(each) for each in steps if each.opname in _STORES}
    writes |= {start(each) for each in named if each.argval in _MUTATORS}
    for step, after in zip(named, [*named[1:], None], strict=False):
        # In ``config.calls.append(x)`` it is `calls` that changes, and `config` is still read.
        is_passed = (
            after is not None
            and start(after) == start(step)
            and after.opname in _ATTRIBUTES
            and after.argval not in (*_MUTATORS, step.argval)
        )
        yield step.argval, step.opname in _ATTRIBUTES, start(step) in writes and not is_passed
