"""The options for reading a file, which every command that reads one takes."""

import inspect
from collections.abc import Callable
from typing import Any

from outfold.cli import options as given
from outfold.columns.formats import Options


def _options(
    *,
    separator: given.Separator = None,
    encoding: given.Encoding = None,
    quote: given.Quote = '"',
    sheet: given.Sheet = None,
    header: given.Header = None,
    decimal: given.Decimal = None,
    day_first: given.DayFirst = None,
    missing: given.Missing = None,
) -> Options:
    return Options(separator, encoding, quote, sheet, header, decimal, day_first, missing or ())


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows them to Typer in place of the command's first parameter, which then gets them."""
    added = inspect.signature(_options).parameters
    parameters = [*list(inspect.signature(command).parameters.values())[1:], *added.values()]

    def run(**arguments: Any) -> None:
        command(_options(**{name: arguments.pop(name) for name in added}), **arguments)

    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run
