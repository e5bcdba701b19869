"""An exported graph gives the model's answers, on real rows that its own check never saw."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import with_boosters
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    BlendRegressor,
    StackClassifier,
    StackRegressor,
    Vote,
    load,
)
from outfold.extras import onnx_session
from outfold.learners.link import Link

onnx = pytest.importorskip("onnx")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FEW = {"most_rounds": 30}
MEMBERS = {
    "linear": {"n_ramps": 4, "target_power": 0.5},
    "linear ridge": {"method": "ridge", "logs": True, "target_power": 0},
    "lightgbm": FEW | {"arithmetic": 8, "crosses": 6, "grids": 4},
    "lightgbm residual": FEW | {"starts_linear": True},
    "mlp": {"width": 8, "n_ramps": 4, "epochs": 5},
    "kernel_ridge": {"cell_rows": 150, "n_steps": 3},
    "kernel_ridge full": {"n_steps": 3, "n_metric_steps": 3},
    "extra_trees": {"n_trees": 4},
    "prototypes": {},
    "quadratic": {},
    "xgboost": FEW,
    "catboost": FEW,
}


def table(n_rows, seed):
    random = np.random.default_rng(seed)
    size, count = random.lognormal(size=n_rows), random.integers(-2, 4, size=n_rows)
    shop, colour = random.zipf(1.3, n_rows) % 400, random.integers(12, size=n_rows)
    seconds = random.integers(-(10**9), 5 * 10**9, size=n_rows)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.1, np.nan, size),
            "count": count,
            "shop": [f"shop-number-{each}" for each in shop],
            "colour": [None if each == 3 else f"c{each}" for each in colour],
            "when": pd.to_datetime(seconds, unit="s").where(random.random(n_rows) > 0.05),
        }
    )
    month = X["when"].dt.month.fillna(0)
    return X, (np.log1p(size) + shop % 3 + 2 * (colour * count % 2) + month / 4).to_numpy()


def answers(path, X):
    session = onnx_session(Path(path).read_bytes(), "onnx")
    feed = {}
    for each in session.get_inputs():
        column = X[each.name]
        if column.dtype.kind == "M":
            column = (column - pd.Timestamp(0)).dt.total_seconds()
        is_text = each.type == "tensor(string)"
        feed[each.name] = (
            column.fillna("").to_numpy(object) if is_text else column.to_numpy(float)
        )[:, None]
    return session.run(None, feed)


def assert_exports(model, X, path):
    model.to_onnx(path)
    onnx.checker.check_model(path)
    prediction, *probabilities = answers(path, X)
    if probabilities:
        assert_allclose(probabilities[0], model.predict_proba(X), atol=1e-5)
    if hasattr(model, "classes_"):
        assert_array_equal(prediction[:, 0], model.predict(X))
    else:
        assert_allclose(prediction[:, 0], model.predict(X), rtol=1e-5, atol=1e-5)


def of_members(names, width, **header):
    members = [
        {
            "name": n,
            "family": n.split()[0],
            "weight": 1 / len(names),
            "refits": 2,
            "settings": MEMBERS[n],
        }
        for n in names
    ]
    task, kind = (
        ("classification", AutoStackClassifier) if width else ("regression", AutoStackRegressor)
    )
    recipe = {"format": "outfold-recipe", "format_version": 2, "task": task, "folds": 1}
    return kind(from_recipe=recipe | {"combiner": "blend", "members": members} | header, n_jobs=1)


def labels(y, width):
    return np.array(["a", "b", "c"])[pd.qcut(y, width, labels=False)] if width else y


@pytest.mark.parametrize("width", [0, 2, 3])
@pytest.mark.parametrize("name", [with_boosters(n) if "boost" in n else n for n in MEMBERS])
def test_each_family_with_blanks_dates_and_rare_and_unseen_levels(name, width, tmp_path):
    if name == "quadratic" and not width:
        pytest.skip("for classes only")
    (X, y), (new, _) = table(600, 0), table(300, 1)
    new.loc[::5, "colour"], new.loc[1, "colour"] = new["colour"].str.upper(), "Größe 色"
    assert_exports(of_members([name], width).fit(X, labels(y, width)), new, tmp_path / "m.onnx")
    nodes = onnx.load(tmp_path / "m.onnx").graph.node
    listed = {each.decode() for node in nodes for part in node.attribute for each in part.strings}
    assert listed.isdisjoint(X["shop"].drop_duplicates(keep=False))


def test_letters_that_are_not_ascii_may_be_in_either_case(tmp_path):
    X = pd.DataFrame({"town": ["Zürich", "Leeds", "São Paulo", "Москва"] * 30})
    model = of_members(["linear"], 0).fit(X, np.arange(120) % 4 + np.arange(120) / 100)
    new = pd.DataFrame({"town": ["zÜrich", "ZüRICH", "sÃo pAULO", "МОСКВА", "москва", "lEEds"]})
    assert_exports(model, new, tmp_path / "m.onnx")


@pytest.mark.parametrize("name", [with_boosters(n) if "boost" in n else n for n in MEMBERS])
def test_no_rows_get_no_answers(name, tmp_path):
    X, y = table(200, 0)
    of_members([name], 3).fit(X, labels(y, 3)).to_onnx(tmp_path / "m.onnx")
    assert [each.shape for each in answers(tmp_path / "m.onnx", X[:0])] == [(0, 1), (0, 3)]


@pytest.mark.parametrize("metric", ["rmsle", "poisson", "pinball:0.9", "f1"])
def test_each_scale_of_the_blend_and_a_threshold(metric, tmp_path):
    (X, y), width = table(400, 0), 2 * (metric == "f1")
    model = of_members(["linear", "lightgbm"], width, metric=metric).fit(X, y > 6 if width else y)
    assert_exports(model, table(300, 1)[0], tmp_path / "m.onnx")


@pytest.mark.parametrize("width", [0, 2, 3])
def test_a_second_layer(width, tmp_path):
    X = table(6000, 0)[0][["size", "count", "colour"]]
    y = labels(X["count"] * np.where(X["colour"] < "c4", 1, -1) + X["size"].fillna(0) / 9, width)
    model = of_members(["linear"], width, correction="second layer").fit(X, y)
    assert model.correction_ == "second layer"
    assert_exports(model, table(300, 1)[0], tmp_path / "m.onnx")


def test_hand_built_stacks_go_through_skl2onnx_also_from_a_file(tmp_path):
    X, y = table(300, 0)
    X, path = (
        X[["size", "count", "colour"]].fillna({"size": 0, "colour": "c3"}),
        tmp_path / "m.onnx",
    )
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["colour"]), remainder=StandardScaler()
    )
    mixed = [("linear", make_pipeline(steps, LogisticRegression()))]
    StackClassifier(mixed, LogisticRegression()).fit(X, labels(y, 3)).save(tmp_path / "model")
    assert_exports(load(tmp_path / "model"), X, path)
    X = X[["size", "count"]]
    members = [("forest", RandomForestClassifier(5, random_state=0)), ("bayes", GaussianNB())]
    assert_exports(StackClassifier(members, Vote()).fit(X, y > 4), X, path)
    layers = [
        [("ridge", Ridge()), ("tree", DecisionTreeRegressor(max_depth=3))],
        [("top", Ridge())],
    ]
    assert_exports(StackRegressor(layers, passthrough=True).fit(X, y), X, path)


def test_a_released_model_file_exports_from_the_command_line(outfold):
    source = Path(__file__).parents[1] / "fixtures/format_1"
    assert outfold("export", source / "second_layer.outfold")[0] == 0
    rows = pd.read_csv(source / "rows.csv")
    expected = json.loads((source / "expected.json").read_text())["second_layer"]["predict"]
    assert_allclose(answers("second_layer.onnx", rows)[0][:, 0], expected, atol=1e-6)


def test_what_cannot_be_exported_is_named_and_nothing_is_written(tmp_path, monkeypatch):
    (X, y), path = table(200, 0), tmp_path / "m.onnx"
    prose = X.assign(note=[f"a long remark on topic {row % 7} by {row}" for row in range(200)])
    with pytest.raises(ValueError, match=r"words of 'note'.*outfold serve"):
        of_members(["linear"], 0).fit(prose, y).to_onnx(path)
    own = make_pipeline(FunctionTransformer(np.tanh), Ridge())
    with pytest.raises(ValueError, match="'own' cannot be exported"):
        BlendRegressor([("own", own)]).fit(X[["count"]], y).to_onnx(path)
    monkeypatch.setattr(
        Link, "apply_in_graph", lambda link, scores: link.rescale_in_graph(scores * 1.01)
    )
    with pytest.raises(ValueError, match="differ from the model's"):
        of_members(["linear"], 0).fit(X, y).to_onnx(path)
    assert not list(tmp_path.iterdir())
