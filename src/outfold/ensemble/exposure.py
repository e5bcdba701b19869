"""What of the training data a model file holds."""

import re
from collections.abc import Collection, Mapping

from outfold.columns.copies import Fingerprints
from outfold.columns.schema import Schema
from outfold.columns.text import Terms
from outfold.columns.words import is_hidden
from outfold.figures import some_of
from outfold.learners.contract import Model
from outfold.learners.custom import CustomModel
from outfold.learners.family import IN_ESTIMATORS
from outfold.learners.mean import first_of
from outfold.learners.registry import FAMILIES
from outfold.learners.residual import ResidualModel
from outfold.learners.ridge import RidgeModel
from outfold.oof import Bag

ALWAYS = "column names, and typical and extreme values of the columns and the target"
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1).)*)\1""")
_FAMILY_OF = {stored.kind: each for each in FAMILIES.values() for stored in each.stored_types}


def held_by(
    schema: Schema, bags: Mapping[str, Bag], fingerprints: Fingerprints, keeps_rows: bool
) -> list[str]:
    firsts = {name: first_of(bag.models[0]) for name, bag in bags.items()}
    common = "" if keeps_rows else " that five or more rows have"
    hashed = [name for name, each in schema.categories.items() if any(map(is_hidden, each.names))]
    terms = [(e.column, e.encoder) for e in schema.encoders if isinstance(e.encoder, Terms)]
    hashed = list(dict.fromkeys(hashed + [name for name, each in terms if len(each.buckets)]))
    holders = {
        f"the levels{common}": list(schema.categories),
        f"words, pairs and parts of words{common or ' that repeat'}": list(dict(terms)),
        "hashes of rarer levels or words, against which a guess can be tested": hashed,
        "the target's mean by level": [name for name in firsts if _fits_levels(firsts[name])],
    }
    for name, model in firsts.items():
        if what := _kept_by(model, keeps_rows):
            holders.setdefault(what, []).append(name)
    held = [f"{what}: {some_of(names)}" for what, names in holders.items() if names]
    if fingerprints.n_slots:
        held.append("short hashes of rows, which show if a table was trained on, but not one row")
    elif len(fingerprints.keys):
        held.append(f"hashes of {len(fingerprints.keys):,} rows, which show if one was trained on")
    return [ALWAYS, *held]


def _kept_by(model: Model, keeps_rows: bool) -> str:
    if (family := _FAMILY_OF.get(type(model))) is None or isinstance(model, CustomModel):
        return IN_ESTIMATORS
    return family.keeps_of_rows if keeps_rows or family.needs_rows else family.keeps_instead


def without_cells(message: str, known: Collection[str]) -> str:
    """A message may quote a cell, so only the `known` names stay in its quotation marks."""
    return _QUOTED.sub(lambda found: found[0] if found[2] in known else "'…'", message)


def _fits_levels(model: Model) -> bool:
    if isinstance(model, ResidualModel):
        return _fits_levels(model.start) or _fits_levels(model.rest)
    if isinstance(model, RidgeModel):
        return bool(len(model.of_levels))
    return bool(getattr(getattr(model, "inputs", None), "encodings", None))
