import copy
import json
import os
import pickle
import random
import re
import zipfile
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import Column, classes, shop, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor

from outfold import (
    AutoStackRegressor,
    Average,
    BlendClassifier,
    StackClassifier,
    StackRegressor,
    Vote,
    load,
)
from outfold.files.archive import Archive
from outfold.learners import tree_text
from outfold.persistence.stored import MODEL_FILE

pytestmark = pytest.mark.xdist_group("model_file")  # so that its fixtures are fitted once
SMALL = Path(__file__).parents[1] / "fixtures" / "format_1" / "values.outfold"


@pytest.fixture(scope="module")
def fitted():
    columns, y = shop(200)
    return AutoStackRegressor(None, max_models=5).fit(pd.DataFrame(columns), y).recombine(Average())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.outfold"


def manifest_of(path):
    return json.loads(zipfile.Path(path, "manifest.json").read_text())


def test_every_family_and_column_kind_survives(fitted, path):
    new = pd.DataFrame(shop(40, seed=1)[0])
    fitted.save(path)
    load(path).save(path)  # a loaded model is whole enough to be saved again

    loaded = load(path)

    assert_array_equal(loaded.predict_interval(new), fitted.predict_interval(new))
    assert (loaded.estimate_, loaded.recipe()) == (fitted.estimate_, fitted.recipe())
    pd.testing.assert_frame_equal(loaded.leaderboard(), fitted.leaderboard())
    pd.testing.assert_frame_equal(loaded.frontier(), fitted.frontier())
    manifest = manifest_of(path)
    assert (manifest["metric"], manifest["columns"]) == ("rmse", fitted.column_kinds_)
    assert manifest["libraries"]["lightgbm"] == lightgbm.__version__


def test_it_holds_only_members_and_no_path_and_can_be_moved(tmp_path):
    X, y = values()
    model = AutoStackRegressor(None, max_models=6, store=tmp_path / "secret").fit(X, y)
    weights = dict.fromkeys(model.weights_, 0) | {"linear": 3, "lightgbm": 1}
    model = model.recombine(Average(weights))
    model.save(tmp_path / "a.outfold")
    path = (tmp_path / "a.outfold").rename(tmp_path / "b")

    archive = MODEL_FILE.read(path)

    assert archive.manifest["members"] == {"linear": 0.75, "lightgbm": 0.25}
    assert not any(word in str(archive) for word in ("ForestModel", "KernelModel", "secret"))
    assert_array_equal(load(path).predict(X), model.predict(X))


def test_weights_stay_with_their_names_through_refit_pruning_and_the_file(path):
    X, y = values()
    members = {
        "zebra": Ridge(50),
        "unused": Ridge(),
        "apple": KNeighborsRegressor(),
        "mango": DecisionTreeRegressor(random_state=0),
    }
    weights = {"mango": 0.2, "apple": 0.3, "unused": 0, "zebra": 0.5}
    StackRegressor(list(members.items()), Average(weights), refit=True).fit(X, y).save(path)

    loaded = load(path)

    by_name = sum(
        weight * members[name].fit(X, y).predict(X + 1) for name, weight in weights.items()
    )
    assert_allclose(loaded.predict(X + 1), by_name)
    assert list(loaded.named_estimators_) == ["zebra", "apple", "mango"]
    with pytest.raises(ValueError, match="needs every member"):
        loaded.transform(X)


LINEAR, NEAR = ("linear", LogisticRegression()), ("near", KNeighborsClassifier())
BOOSTED = [
    ("a", GradientBoostingClassifier(n_estimators=3)),
    ("b", HistGradientBoostingClassifier(max_iter=3)),
]


@pytest.mark.parametrize(
    "model",
    [
        StackClassifier([BOOSTED, [LINEAR, ("svm", SVC())]], cv=2, passthrough=True),
        StackClassifier(
            [NEAR, ("lightgbm", lightgbm.LGBMClassifier(n_estimators=3, verbose=-1))], SVC(), cv=2
        ),
        BlendClassifier([LINEAR, NEAR], Vote()),
    ],
    ids=["layers", "no probabilities", "vote"],
)
def test_a_hand_built_ensemble_survives_with_nothing_named_as_trusted(model, path):
    X, y = classes(80, 3)
    X = pd.DataFrame(X).add_prefix("x")
    model.fit(X, np.array(["c", "a", "b"])[y]).save(path)

    loaded = load(path)

    assert type(loaded) is type(model) and loaded.estimate_ == model.estimate_
    assert hasattr(loaded, "predict_proba") == hasattr(model, "predict_proba")
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert len(clone(loaded).fit(X, y).predict(X)) == len(X)
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(X.iloc[:, ::-1])


def test_the_command_line_gives_a_hand_built_stack_its_columns_as_in_training(outfold, path):
    X = pd.DataFrame({"code": pd.Categorical([1, 2, 3] * 20), "area": ["NA", "EU"] * 30})
    y = X["code"].astype(int) ** 2 + 10 * (X["area"] == "NA")
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), list(X)))
    StackRegressor([("ridge", make_pipeline(encoder, Ridge(1e-6)))]).fit(X, y).save(path)
    Path("new.csv").write_text("area,code\nNA,3\nEU,2\n")

    lines = outfold("predict", path, "new.csv")[1].split()

    assert_allclose(list(map(float, lines[1:])), [19, 4], atol=0.01)
    assert "whole training rows: ridge" in outfold("show", path)[1]
    assert "needs an automatic stack" in outfold("recipe", path)[2]


def test_a_meta_learner_of_an_automatic_stack_survives(fitted, path):
    model, new = fitted.recombine(Ridge()), pd.DataFrame(shop(5, seed=1)[0])
    model.save(path)
    assert_array_equal(load(path).predict(new), model.predict(new))


def test_a_users_own_type_loads_only_when_it_is_named(path):
    X, y = values()
    StackRegressor([("mine", Column())], Average()).fit(X, y).save(path)
    with pytest.raises(ValueError, match=r"allow-list: helpers\.Column"):
        load(path)
    assert_allclose(load(path, trusted=["helpers.Column"]).predict(X), X[:, 0])


def test_a_lambda_is_refused_when_saving_not_when_loading(path):
    member = make_pipeline(FunctionTransformer(lambda X: X), Ridge())
    with pytest.raises(ValueError, match="lambda"):
        StackRegressor([("mine", member)]).fit(*values()).save(path)
    assert not path.exists()


def test_another_version_matters_only_if_a_member_answers_differently(path, monkeypatch):
    X, y = values()
    model = StackRegressor([("ridge", Ridge())]).fit(X, y)
    model.save(path)
    saved_with = sklearn.__version__
    monkeypatch.setattr(sklearn, "__version__", "9.9")
    assert_array_equal(load(path).predict(X), model.predict(X))

    monkeypatch.setattr(Ridge, "predict", lambda self, X: X @ self.coef_)
    with pytest.raises(
        ValueError, match=rf"'ridge' no longer .* sklearn {saved_with} \(here 9.9\)"
    ):
        load(path)


def test_a_file_says_what_data_it_holds_and_rows_can_be_left_out(fitted, path):
    fitted.save(path)
    held = " ".join(manifest_of(path)["training_data"])
    assert all(
        word in held for word in ('rows have: store, "code"', "made-up points", "short hashes")
    )

    columns, y = shop(200)
    AutoStackRegressor(None, max_models=4, keep_rows=False).fit(pd.DataFrame(columns), y).save(path)

    held, archive = " ".join(manifest_of(path)["training_data"]), MODEL_FILE.read(path)
    assert not any(word in held for word in ("landmarks", "hashes", "leaves"))
    assert not any(word in str(archive) for word in ("Cell", "ForestModel", "id17"))
    with pytest.raises(ValueError, match="keeps training rows"):
        AutoStackRegressor(include=["kernel_ridge"], keep_rows=False).fit(*values())


def test_a_failed_save_leaves_the_old_file(fitted, path, monkeypatch):
    def fail(*_, **__):
        raise OSError("the disk is full")

    monkeypatch.setattr(os, "fsync", fail)
    path.write_text("old")
    with pytest.raises(OSError, match="disk is full"):
        fitted.save(path)
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def repack(path, **changes):
    with zipfile.ZipFile(SMALL) as source, zipfile.ZipFile(path, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, changes.get(name.partition(".")[0], bytes)(source.read(name)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format_version": 1', b'"format_version": 99', "version 99.*Upgrade outfold"),
        (b'"rmse"', b'"mae"', "changed after it was written"),
        (b'"array_bytes": ', b'"array_bytes": 9999999', "unpacks to over 8,192 MiB"),
        (b'"format": "outfold"', b'"format": "other"', "not an outfold model"),
    ],
)
def test_an_altered_newer_or_huge_file_is_refused(path, old, new, message):
    repack(path, manifest=lambda content: content.replace(old, new))
    with pytest.raises(ValueError, match=message):
        load(path)


def test_a_pickle_is_not_run(path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (path.with_name("touched"),)

    path.write_bytes(pickle.dumps(Touches()))
    with pytest.raises(ValueError, match="not an outfold model"):
        load(path)
    assert not path.with_name("touched").exists()


def test_damaged_bytes_give_a_clear_error_or_change_nothing(path):
    content, chance, state = SMALL.read_bytes(), random.Random(0), MODEL_FILE.read(SMALL)
    for _ in range(400):
        # Most structure is at the ends.
        at = chance.choice([chance.randrange(len(content)), chance.randrange(-400, 400)]) % len(
            content
        )
        rest = chance.choice([b"", content[at:], content[at + 1 :], content[at + 9 :]])
        path.write_bytes(content[:at] + chance.randbytes(chance.randrange(3)) + rest)
        try:
            load(path)
        except ValueError as error:
            assert "is not an outfold model, or it is damaged" in str(error)
        else:
            assert MODEL_FILE.read(path) == state


def test_a_forged_state_with_a_right_checksum_loads_or_gives_a_clear_error(path):
    archive, chance = MODEL_FILE.read(SMALL), random.Random(0)
    odd = [
        None,
        -1,
        10**12,
        "x",
        [],
        {},
        {"os": {}},
        {"array": ["O", [1], 0]},
        {"estimator": [0, 9]},
    ]
    n_refused = 0
    for _ in range(120):
        state = parent = copy.deepcopy(archive.state)
        while True:
            key = chance.choice(list(parent if isinstance(parent, dict) else range(len(parent))))
            if not (isinstance(parent[key], dict | list) and parent[key]) or chance.random() < 0.1:
                break
            parent = parent[key]
        parent[key] = chance.choice(odd)
        MODEL_FILE.write(path, Archive(archive.manifest, state, archive.arrays))
        try:
            load(path)
        except ValueError as error:
            # Under other versions than the file's, the check rows notice some changes first.
            assert re.search("is not an outfold model, or it is damaged|no longer", str(error))
            n_refused += 1
    assert n_refused > 30


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("left_child", "0"),
        ("right_child", "-99"),
        ("split_feature", "2"),
        ("num_leaves", "99"),
        ("threshold", "7"),
        ("cat_boundaries", "50"),
        ("leaf_value", "1 2"),
    ],
)
def test_trees_that_would_lead_lightgbm_outside_its_memory_are_refused(line, value):
    X = np.column_stack([np.arange(400) % 10, np.arange(400) % 7])
    rows = lightgbm.Dataset(X, 9 * (X[:, 0] % 3) + X[:, 1], categorical_feature=[0])
    booster = lightgbm.train(
        {"objective": "regression", "verbose": -1, "min_data_per_group": 5}, rows, 2
    )
    text = tree_text.stripped(booster.model_to_string())
    tree_text.Trees(text)
    assert_allclose(lightgbm.Booster(model_str=text).predict(X), booster.predict(X), rtol=1e-4)

    before, after = text.split(f"\n{line}=", 1)
    first = after.split(maxsplit=1)[0]
    with pytest.raises(ValueError, match="malformed"):
        tree_text.Trees(f"{before}\n{line}={value}{after.removeprefix(first)}")


def test_nothing_of_an_ignored_or_group_column_is_in_the_file(path):
    X, y = values()
    X = pd.DataFrame(
        {"x": X[:, 0], "note": "secret", "mail": [f"secret{n % 3}" for n in range(120)]}
    )
    X["account"] = 987654321 + np.arange(120) % 2
    settings = {"column_kinds": {"account": "ignored"}, "group_column": "mail"}
    AutoStackRegressor(None, max_models=1, **settings).fit(X, y).save(path)
    archive = MODEL_FILE.read(path)
    assert "secret" not in str(archive) and "98765432" not in str(archive)
    assert archive.state["Stored"]["check_rows"]


@pytest.mark.parametrize("is_automatic", [True, False])
def test_values_that_name_someone_stay_out_of_the_file_and_the_report(path, is_automatic):
    X, y = values(200)
    X, y = pd.DataFrame(X).add_prefix("x"), y + 500 * (np.arange(200) % 2)
    X["mail"] = [None, None, *(f"person{row % 196}@example.org" for row in range(198))]
    X["note"] = [f"Client {row % 100} of Elm Street, {'ab'[row % 2] * 3}" for row in range(200)]
    numbers = make_pipeline(make_column_transformer(("passthrough", ["x0"])), Ridge())
    model = (
        AutoStackRegressor(None, max_models=1) if is_automatic else StackRegressor([("r", numbers)])
    )

    model.fit(X, y).save(path)

    archive = MODEL_FILE.read(path)
    held = json.dumps(archive.state) + bytes(archive.arrays).decode("latin-1") + model.report().html
    assert len(set(re.findall(r"person\d+@", held))) <= 2 and "of Elm Street" not in held


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_a_private_file_stays_private_when_it_is_replaced(path):
    path.touch(0o600)
    load(SMALL).save(path)
    assert path.stat().st_mode & 0o777 == 0o600
