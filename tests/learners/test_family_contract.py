"""What every family in the registry must do."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from helpers import with_boosters
from numpy.testing import assert_allclose

from outfold.columns.schema import learn_schema
from outfold.files.plain import PlainReader, PlainWriter
from outfold.folds import Fold
from outfold.keeping import Keep
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.costs import Experience, Shape
from outfold.learners.family import Needs
from outfold.learners.registry import FAMILIES
from outfold.persistence.stored import STORED_TYPES
from outfold.search.portfolio import PORTFOLIO
from outfold.target import read_target

pytestmark = pytest.mark.parametrize(
    "name", [with_boosters(name) if each.extra else name for name, each in FAMILIES.items()]
)
N_TRAINING = 293  # a prime, which no array has as a size by chance
FOLD = Fold(np.arange(N_TRAINING), np.arange(N_TRAINING, 400))


@pytest.fixture(scope="module")
def data():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)))
    return Dataset(learn_schema(X)[1], read_target(X[0] + X[1] > 0, 400, classify=True))


def test_it_learns_and_its_stored_model_gives_a_row_the_same_answer(name, data):
    family = FAMILIES[name]
    model = family.learner.fit(data, FOLD, Allowance()).model
    rows, writer = data.features.take(FOLD.held_out), PlainWriter(STORED_TYPES)
    state = json.dumps(writer.write(model))
    loaded = PlainReader(writer.arrays, STORED_TYPES).read(json.loads(state))

    chances = model.predict(rows)
    assert np.mean(chances.argmax(axis=1) == data.target.values[FOLD.held_out]) > 0.8
    assert_allclose(loaded.predict(rows.take(np.array([5]))), chances[[5]], rtol=1e-6, atol=1e-9)
    assert type(model) in [each.kind for each in family.stored_types]
    has_an_array_by_row = f"[{N_TRAINING}," in state or f"[{N_TRAINING}]" in state
    assert family.keeps_of_rows or not (has_an_array_by_row or '"estimator"' in state)
    is_refused = bool(family.objection(Needs(data.target, keep=Keep.LEAST)))
    assert is_refused == bool(family.keeps_of_rows)


def test_it_is_cut_down_to_its_time_on_a_large_table(name, data):
    shape, learner = Shape.of(data, 2_000_000), FAMILIES[name].learner
    whole, cut = (learner.sized_for(shape, each, Experience()) for each in (math.inf, 0.3))
    assert cut.seconds <= 0.4 < whole.seconds
    assert 0 < cut.completeness <= whole.completeness <= 1


def test_it_has_a_starting_entry_and_tunes_only_its_own_settings(name):
    family = FAMILIES[name]
    assert any(entry.family == name for entry in PORTFOLIO)
    assert family.space.keys() <= vars(family.learner).keys()
