"""By default, what is shipped holds nobody's row."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from outfold import AutoStackRegressor, BlendRegressor, StackRegressor, load
from outfold.columns.schema import learn_schema
from outfold.folds import Fold
from outfold.learners.contract import Allowance, Dataset
from outfold.learners.forest import Forest
from outfold.learners.kernel import Kernel
from outfold.learners.prototypes import Prototypes
from outfold.persistence.stored import MODEL_FILE
from outfold.target import read_target

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def people(n_rows=400, seed=0):
    """Every secret has "zq" in it."""
    random = np.random.default_rng(seed)
    rows = np.arange(n_rows)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    X["email"] = [f"zqmail{row % 7}@example.org" for row in rows]
    X["town"] = [f"zqonce{row}" if row % 5 == 0 else f"town {row % 3}" for row in rows]
    X["doctor"] = [f"Dr zqfew{row // 3}" for row in rows]
    X["note"] = [f"seen today by the nurse called zqword{row // 2} at home" for row in rows]
    X["dose"] = [str(row % 9) + ".5" if row != 4 else "zqunreadable" for row in rows]
    X.index = [f"zqindex{row}" for row in rows]
    return X, X["a"] + 2 * random.normal(size=n_rows)[rows // 3] + 0.1 * random.normal(size=n_rows)


def fit(keep_rows=None):
    kinds = {"email": "ignored", "doctor": "category", "note": "text"}
    model = AutoStackRegressor(None, max_models=5, column_kinds=kinds, keep_rows=keep_rows)
    return model.fit(*people())


@pytest.fixture(scope="module")
def model():
    return fit()


def secrets_in(content):
    X, y = people()
    words = ("mail", "once", "few", "word", "unreadable", "index")
    found = [word for word in words if f"zq{word}".encode() in content]
    for name, values in (("rows", X["b"].to_numpy()), ("targets", y.to_numpy())):
        # Quantiles of each column are kept, so a few of its values are there.
        shares = [np.mean([v.tobytes() in content for v in values.astype(t)]) for t in "df"]
        found += [name] * int(max(shares) > 0.5)
    return found


def test_a_file_and_a_pickle_hold_no_rare_string_ignored_column_or_row(model, tmp_path):
    model.save(tmp_path / "model")
    archive = MODEL_FILE.read(tmp_path / "model")
    assert "zqunreadable" in " ".join(model.warnings_)
    assert secrets_in(f"{archive.manifest}{archive.state}".encode() + bytes(archive.arrays)) == []
    assert secrets_in(pickle.dumps(model)) == []
    assert len(secrets_in(pickle.dumps(fit(keep_rows=True)))) == 8


def test_a_pickle_predicts_and_explains_and_a_copy_keeps_everything(model):
    again, X = pickle.loads(pickle.dumps(model)), people()[0]
    assert_array_equal(again.predict(X), model.predict(X))
    assert again.estimate_ == model.estimate_ and again.importance().index[0] == "doctor"
    with pytest.raises(ValueError, match="keep_rows=True"):
        again.recombine()
    assert copy.deepcopy(model).oof_predictions_.keys() == model.oof_predictions_.keys()


@pytest.mark.parametrize("kind", [StackRegressor, BlendRegressor])
def test_a_hand_built_pickle_holds_only_what_its_members_keep(kind):
    member = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    X, y = people()
    model = kind([("ridge", member)]).fit(X.drop(columns="email"), y)
    assert secrets_in(pickle.dumps(model)) == []
    assert pickle.loads(pickle.dumps(model.set_params(keep_rows=True))).oof_predictions_


def test_a_rare_level_that_recurs_still_counts_in_any_spelling_and_a_one_off_does_not(model):
    X, y = people()
    assert np.corrcoef(model.predict(X), y)[0, 1] > 0.9  # the doctor is most of it
    assert_array_equal(model.predict(X.assign(doctor=X["doctor"].str.upper())), model.predict(X))
    row = X.iloc[0].to_dict()
    assert_allclose(model.predict(row), model.predict(X[:1]))
    assert model.predict(row) == model.predict(row | {"town": "never seen"})
    assert fit(keep_rows=False).column_kinds_["doctor"] == "ignored"


def test_overlap_is_found_for_a_table_but_not_for_one_row(model):
    (X, y), (new, truth) = people(), people(1000, seed=1)
    assert model.evaluate(X, y).rows_seen == 400
    assert model.evaluate(new, truth).rows_seen == 0
    mixed = model.evaluate(pd.concat([X[:200], new[:300]]), pd.concat([y[:200], truth[:300]]))
    assert mixed.rows_seen == pytest.approx(200, abs=45)
    assert model.evaluate(X[:1], y[:1]).rows_seen == 0
    # Nor by reading the hashes: many strangers have one of them too.
    prints = model.predictor_.members.fingerprints
    assert len(prints.keys) / prints.n_slots > 0.25


def fitted_on_half(learner, X, y, may_keep_rows=False):
    table, half = learn_schema(pd.DataFrame(X))[1], len(y) // 2
    data = Dataset(table, read_target(y, len(y), classify=False), may_keep_rows=may_keep_rows)
    model = learner.fit(data, Fold(np.arange(half), np.arange(half, len(y))), Allowance()).model
    return model, *np.split(model.inputs.encode(table), [half])


@pytest.mark.parametrize("width", [2, 10, 60])
@pytest.mark.parametrize("learner", [Kernel(), Prototypes()])
def test_stored_points_are_no_nearer_to_training_rows_than_fresh_rows_are(learner, width):
    X = np.random.default_rng(0).normal(size=(4000 if width == 2 else 800, width))
    X, y = load_diabetes(return_X_y=True) if width == 10 else (X, np.sin(X[:, 0]) + X[:, 1])

    def nearness(may_keep_rows):
        model, rows, fresh = fitted_on_half(learner, X, y, may_keep_rows)
        cell = getattr(model, "root", None)
        points = model.points if cell is None else (cell.points + cell.centre) / model.scales
        ours, theirs = (cdist(each, rows).min(axis=1) for each in (points, fresh))
        return (np.quantile(ours, [0.1, 0.5]) / np.quantile(theirs, [0.1, 0.5])).min()

    assert nearness(False) > 0.88  # within the sampling error of these quantiles
    assert nearness(True) < 0.8


def test_no_leaf_of_a_forest_holds_one_rows_target():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 4)), random.normal(size=600)
    shares = []
    for may_keep_rows in (False, True):
        model = fitted_on_half(Forest(n_trees=3), X, y, may_keep_rows)[0]
        gaps = np.abs(model.link.rescale(model.leaves.astype(float)) - y[:300]).min(axis=0)
        shares.append(np.mean(gaps < 1e-6))
    assert shares[0] < 0.01 and shares[1] == 1


def test_to_name_a_family_that_needs_rows_allows_them_and_says_so():
    X, y = load_diabetes(return_X_y=True)
    model = AutoStackRegressor(None, max_models=1, include=["knn"])
    assert "knn, whose models can hold training rows" in model.fit(X, y).warnings_[0]
    assert not model.set_params(keep_rows=True).fit(X, y).warnings_
    with pytest.raises(ValueError, match="keep_rows must be"):
        model.set_params(keep_rows="no").fit(X, y)


def _bad_child(model):
    model.estimators_[0].tree_.children_left[0] = 10**8


def _bad_column(model):
    model.estimators_[0].tree_.feature[0] = 10**8


def _loop(model):
    model._predictors[0][0].nodes["left"][0] = 0


def _bad_row(model):
    model._tree.get_arrays()[1][0] = 10**8


@pytest.mark.parametrize(
    ("member", "damage"),
    [
        (RandomForestRegressor(2), _bad_child),
        (RandomForestRegressor(2), _bad_column),
        (HistGradientBoostingRegressor(max_iter=2), _loop),
        (KNeighborsRegressor(algorithm="kd_tree"), _bad_row),
    ],
)
def test_a_tree_that_points_outside_its_arrays_is_refused(member, damage, tmp_path):
    model = BlendRegressor([("trees", member)]).fit(*load_diabetes(return_X_y=True))
    model.save(tmp_path / "model")
    load(tmp_path / "model")
    damage(model.named_estimators_["trees"][0])
    model.save(tmp_path / "model")
    with pytest.raises(ValueError, match="points outside its arrays"):
        load(tmp_path / "model")
