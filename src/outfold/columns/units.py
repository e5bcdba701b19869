"""Units of measure that can be turned into one another."""

_HOUR, _DAY = 3600, 86400
# Each group is one dimension: the spellings of a unit, and its size.
_DIMENSIONS: list[dict[str, float]] = [
    {
        "µg μg ug mcg": 1e-6,
        "mg milligram": 1e-3,
        "g gm gms gram": 1,
        "kg kgs kilogram": 1e3,
    }
    | {"tonne": 1e6, "oz": 28.349523125, "lb lbs": 453.59237},
    {"mm millimetre millimeter": 1e-3, "cm centimetre centimeter": 1e-2, "m metre meter": 1}
    | {"km kms kilometre kilometer": 1e3}
    | {"in inch inche": 0.0254, "ft feet": 0.3048, "yd": 0.9144, "mi mile": 1609.344},
    {"ml": 1e-3, "cl": 1e-2, "dl": 0.1, "l litre liter": 1},
    {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12},
    {"ms": 1e-3, "s sec second": 1, "min minute": 60, "h hr hrs hour": _HOUR, "d day": _DAY}
    | {"week": 7 * _DAY, "month": 365.25 / 12 * _DAY, "yr yrs year": 365.25 * _DAY},
]
_UNITS = {
    name: (dimension, size)
    for dimension, sizes in enumerate(_DIMENSIONS)
    for names, size in sizes.items()
    for name in names.split()
}


def singular(unit: str) -> str:
    return unit.removesuffix("s") if len(unit) > 3 else unit


def is_unit(text: str) -> bool:
    return singular(text.lower()) in _UNITS


def conversion(unit: str, into: str) -> float | None:
    """The factor from one to the other, if there is one."""
    if unit == into:
        return 1.0
    ours, theirs = _UNITS.get(unit.lower()), _UNITS.get(into.lower())
    return ours[1] / theirs[1] if ours and theirs and ours[0] == theirs[0] else None
