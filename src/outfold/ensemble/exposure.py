"""What of the training data a model file holds."""

from collections.abc import Mapping

from outfold.columns.copies import Fingerprints
from outfold.columns.schema import Schema
from outfold.figures import some_of
from outfold.learners.contract import Model
from outfold.learners.custom import CustomModel
from outfold.learners.family import IN_ESTIMATORS
from outfold.learners.registry import FAMILIES
from outfold.learners.residual import ResidualModel
from outfold.learners.ridge import RidgeModel
from outfold.oof import Bag

ALWAYS = "column names, and typical and extreme values of the columns and the target"
_BY_MODEL: dict[type, str] = {CustomModel: IN_ESTIMATORS} | {
    stored.kind: family.keeps_of_rows
    for family in FAMILIES.values()
    for stored in family.stored_types
    if family.keeps_of_rows
}


def held_by(schema: Schema, bags: Mapping[str, Bag], fingerprints: Fingerprints) -> list[str]:
    firsts = {name: bag.models[0] for name, bag in bags.items()}
    holders = {
        "every level": list(schema.categories),
        "words and word pairs that repeat": list(schema.texts),
        "the target's mean by level": [name for name in firsts if _fits_levels(firsts[name])],
    }
    for name, model in firsts.items():
        if type(model) in _BY_MODEL:
            holders.setdefault(_BY_MODEL[type(model)], []).append(name)
    held = [f"{what}: {some_of(names)}" for what, names in holders.items() if names]
    if len(fingerprints.keys):
        held.append(f"hashes of {len(fingerprints.keys):,} rows, which show if one was trained on")
    return [ALWAYS, *held]


def _fits_levels(model: Model) -> bool:
    if isinstance(model, ResidualModel):
        return _fits_levels(model.start) or _fits_levels(model.rest)
    if isinstance(model, RidgeModel):
        return bool(len(model.of_levels))
    return bool(getattr(getattr(model, "inputs", None), "encodings", None))
