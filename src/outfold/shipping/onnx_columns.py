"""From a graph's inputs, one for each of the user's columns, to a table."""

import numpy as np

from outfold.columns import level_hashes
from outfold.columns.formats import MISSING
from outfold.columns.in_graph import GraphTable
from outfold.columns.kinds import SECONDS_PER_DAY
from outfold.columns.schema import Schema
from outfold.columns.table import LARGEST
from outfold.columns.words import is_hidden
from outfold.figures import some_of
from outfold.graph import Graph, NotExportable, Value, side_by_side


def table_of(schema: Schema, graph: Graph) -> GraphTable:
    _refuse_text(schema)
    assert schema.profile is not None
    used = set(schema.used)
    inputs = {
        name: graph.input(name, object if name in schema.categories else float)
        for name in schema.names
        if name in used
    }
    first = graph.inputs[0]
    no_columns = (first.position_in([""], 0) if first.dtype == object else first).columns([])
    blocks = [no_columns.cast(float)]
    if schema.numbers:
        numbers = side_by_side(inputs[name] for name in schema.numbers)
        for marker in schema.numbers_for_missing:
            numbers = numbers.replaced(numbers.equals(marker), np.nan)
        blocks = [((numbers - schema.offsets) * schema.factors).at_least(-LARGEST).at_most(LARGEST)]
    for name, kept in schema.dates.items():
        blocks.append(_date_parts(inputs[name] / SECONDS_PER_DAY).columns(kept))
    precise = side_by_side(blocks)
    rounded = precise.cast(np.float32)
    codes = side_by_side(_codes(schema, inputs) or [no_columns], np.int64)
    return GraphTable(
        rounded, codes, precise if schema.is_precise else rounded.cast(float), schema.profile
    )


def _refuse_text(schema: Schema) -> None:
    names = dict.fromkeys(repr(each.column) for each in schema.encoders)
    if names:
        raise NotExportable(
            f"ONNX cannot read the words of {some_of(list(names))} as the model does. Fit again "
            "with each one's kind given as 'category' or 'ignored', or use `outfold serve`."
        )


def _date_parts(days: Value) -> Value:
    """As `kinds.date_parts`, by Howard Hinnant's algorithm, whose years start in March."""

    def floor(values: Value, divisor: float = 1) -> Value:
        return (values / divisor).apply("Floor")

    def modulo(values: Value, divisor: float) -> Value:
        return values - floor(values, divisor) * divisor

    whole = floor(days)
    of_era = modulo(whole + 719468, 146097)
    year = floor(of_era - floor(of_era, 1460) + floor(of_era, 36524) - floor(of_era, 146096), 365)
    of_year = of_era - (year * 365 + floor(year, 4) - floor(year, 100))
    month = floor(of_year * 5 + 2, 153)
    every_4, every_100, every_400 = (modulo(year, n).equals(0).cast(float) for n in (4, 100, 400))
    from_january = (of_year + 59 + every_4 - every_100 + every_400).replaced(
        month > 9, of_year - 306
    )
    hour = ((days - whole) * 24 * 1e4).apply("Round") / 1e4
    of_month = of_year - floor(month * 153 + 2, 5)
    parts = [modulo(month + 2, 12), of_month, modulo(whole + 3, 7), from_january, hour]
    return side_by_side([days, whole, *parts])


def _codes(schema: Schema, inputs: dict[str, Value]) -> list[Value]:
    hidden = {name: _hashes(name, each.names) for name, each in schema.categories.items()}
    hashed = [name for name in hidden if hidden[name]]
    if hashed:  # all at once, as it takes hundreds of operators
        n_words = max(int(each[0]) for name in hashed for each in hidden[name])
        hashes = level_hashes.level_hashes_in_graph(
            side_by_side(map(inputs.__getitem__, hashed)), n_words
        )
    found = []
    for name, (levels, matcher) in zip(schema.categories, schema.matched_levels, strict=True):
        shown = [each for each in levels.names if not is_hidden(each)]
        listed, unseen = [*shown, *schema.reading.missing], len(levels.names)
        # ONNX can lower ASCII letters, so other cases of any other level are listed.
        listed += [
            case(s) for s in shown if not s.isascii() for case in (str.lower, str.upper, str.title)
        ]
        lowered = [*MISSING]
        if not schema.reading.keep_case:
            lowered += [case(each) for each in listed for case in (str.lower, _ascii_lower)]
        codes = inputs[name].graph.constant(unseen)
        for cells, spellings in ((_lowered(inputs[name]), lowered), (inputs[name], ["", *listed])):
            known = {each: levels.code(each, matcher) for each in spellings}
            exact = cells.position_in(list(known), -1, list(known.values()))
            codes = exact.replaced(exact < 0, codes)
        if hidden[name]:
            keys = np.array([int(each[1:], 16) for each in hidden[name]])
            column = hashes.columns([hashed.index(name)])
            rare = column.position_in(keys, unseen, list(hidden[name].values()))
            codes = codes.replaced(rare < unseen, rare)
        found.append(codes)
    return found


def _ascii_lower(text: str) -> str:
    return text.encode().lower().decode()


def _lowered(cells: Value) -> Value:
    """StringNormalizer refuses an empty tensor, so it is given one more cell."""
    flat = cells.apply("Reshape", np.array([-1]))
    padded = flat.apply("Concat", np.array(["a"], object), axis=0)
    lowered = padded.apply("StringNormalizer", case_change_action="LOWER", locale="C")
    return lowered.apply("Slice", np.array([0]), np.array([-1])).apply("Unsqueeze", np.array([1]))


def _hashes(name: str, levels: list[str]) -> dict[str, int]:
    """The codes of the levels that are known by a hash."""
    found = {each[-level_hashes.LENGTH :]: at for at, each in enumerate(levels) if is_hidden(each)}
    if any(each.startswith("x") for each in found):
        raise NotExportable(
            f"{name!r} has rare levels that are long or not ASCII, whose hashes ONNX cannot work "
            "out. Fit again with `keep_rows=False` to drop them, or `keep_rows=True` to list them."
        )
    return found
