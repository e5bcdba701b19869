import json
import pickle
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

from outfold import (
    AutoStackClassifier,
    AutoStackRegressor,
    Average,
    BlendClassifier,
    BlendRegressor,
    StackClassifier,
    StackRegressor,
    load,
)
from outfold.estimators.automatic.searching import TargetSearch

pytestmark = pytest.mark.xdist_group("several targets")  # so that its fixtures are fitted once
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(400, 3)), np.arange(400)[::-1], ["a", "b", "c"])
Y = pd.DataFrame({"price": 1000 * X["a"], "days": X["b"] - X["c"]}) + RANDOM.normal(
    0, 0.1, (400, 2)
)
GAPS = Y.assign(price=Y["price"].mask(X.index % 2 == 0), days=Y["days"].mask(X.index % 5 == 0))
LABELS = make_multilabel_classification(150, n_classes=3, random_state=0)
NEAR = [("ridge", Ridge()), ("near", KNeighborsRegressor())]  # which takes no weights


@pytest.fixture(scope="module")
def auto():
    return AutoStackRegressor(None, max_models=2).fit(X, GAPS)


def test_each_target_gets_the_stack_that_it_would_alone():
    folds = KFold(4, shuffle=True, random_state=1)
    model = StackRegressor(NEAR, cv=folds).fit(X, Y)
    alone = [StackRegressor(NEAR, cv=folds).fit(X, Y[name]) for name in Y]
    assert_allclose(model.predict(X).T, [each.predict(X) for each in alone])
    assert list(model.estimate_.values()) == [each.estimate_ for each in alone]
    assert list(model.get_feature_names_out()) == [
        "ridge_price",
        "ridge_days",
        "near_price",
        "near_days",
    ]
    assert_allclose(model.transform(X)[:, 1], alone[1].transform(X)[:, 0])


@pytest.mark.parametrize("model", [StackRegressor(NEAR), BlendRegressor(NEAR), None])
def test_a_blank_leaves_the_row_in_for_the_other_targets_on_the_same_folds(model, auto):
    model = model.fit(X, GAPS) if model else auto
    assert (np.abs(model.predict(X) - Y).mean() / Y.std() < 0.15).all()
    held_out = {}
    for name, stack in model.targets_.items():
        is_scored = stack.cross_val_predictions_.notna()
        assert is_scored.index.equals(X.index) and not (is_scored & GAPS[name].isna()).any()
        assert stack.assessment_.contents.n_rows == GAPS[name].count()
        rows = stack.folds_[0][1] if hasattr(stack, "folds_") else stack.holdout_rows_
        held_out[name] = {row for row in rows if GAPS.iloc[row].notna().all()}
    assert held_out["price"] == held_out["days"] != set()
    assert model.evaluate(X, GAPS[["days", "price"]])["price"].rows == 200


def test_the_targets_share_one_budget(monkeypatch):
    budgets, search = [], TargetSearch.run

    def noted(self, started, budget, *others):
        budgets.append((started, budget))
        return search(self, started, budget, *others)

    monkeypatch.setattr(TargetSearch, "run", noted)
    start = time.perf_counter()
    AutoStackRegressor(2, n_jobs=1).fit(X, Y)
    assert budgets[0][1] == pytest.approx(1) and sum(budgets[1]) - start == pytest.approx(
        2, abs=0.05
    )


def test_one_file_pickle_and_recipe_hold_them_all(auto, tmp_path):
    auto.save(tmp_path / "model")
    for again in (load(tmp_path / "model"), pickle.loads(pickle.dumps(auto))):
        assert_allclose(again.predict(X), auto.predict(X), rtol=1e-6)
        assert again.predict_quantiles(X[:4], [0.1, 0.5, 0.9]).shape == (4, 2, 3)
        assert list(again.feature_names_in_) == list(X)
    retrained = AutoStackRegressor(from_recipe=load(tmp_path / "model").recipe()).fit(X, Y)
    assert retrained.weights_["days"].items() <= auto.weights_["days"].items()
    with pytest.raises(ValueError, match="for the targets"):
        AutoStackRegressor(from_recipe=auto.recipe()).fit(X, Y["days"])


def test_explanations_the_report_and_drift_follow(auto):
    found = auto.explain(X[:20])
    assert [np.abs(each.values).mean(axis=0).argmax() > 0 for each in found.values()] == [
        False,
        True,
    ]
    page = auto.report(test=(X[:50] + 0.01, GAPS[:50]))
    assert page.html.count("<h1>") == 2 and "days: Importance" in page.charts
    assert auto.drift(X.assign(a=X["a"] + 2))["drifted"].xs(
        "prediction", level="column"
    ).tolist() == [True, False]
    assert auto.recombine(Average()).leaderboard().index.names == ["target", "name"]


def test_one_graph_and_one_service_give_every_target(auto, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    auto.to_onnx(tmp_path / "model.onnx")
    feed = {name: X[[name]].to_numpy() for name in X}
    found = runtime.InferenceSession(tmp_path / "model.onnx").run(
        ["price_prediction", "days_prediction"], feed
    )
    assert_allclose(np.hstack(found) / Y.std().values, auto.predict(X) / Y.std().values, atol=1e-4)

    from starlette.testclient import TestClient

    from outfold.persistence.loading import read_models
    from outfold.shipping.service import make_app

    auto.save(tmp_path / "model")
    client = TestClient(make_app(read_models(tmp_path / "model", [], None), 10**6))
    answer = client.post("/predict?quantiles=0.1,0.9", json=X.iloc[0].to_dict()).json()
    assert_allclose([answer[name]["prediction"] for name in Y], auto.predict(X[:1])[0], rtol=1e-6)
    assert_allclose(
        answer["days"]["quantiles"], auto.predict_quantiles(X[:1], [0.1, 0.9])[0, 1], rtol=1e-6
    )


class Counted(RandomForestClassifier):
    calls = 0

    def fit(self, X, y):
        type(self).calls += 1
        return super().fit(X, y)

    def predict_proba(self, X):
        type(self).calls += 1
        return super().predict_proba(X)


def test_a_member_that_learns_every_label_is_fitted_asked_and_saved_once(tmp_path):
    (rows, labels), folds, forest = LABELS, KFold(3), Counted(10, random_state=0)
    expected = cross_val_predict(forest, rows, labels, cv=folds, method="predict_proba")
    members = [
        ("forest", forest),
        ("line", LogisticRegression()),
        ("few", make_pipeline(SelectKBest(k=5), RandomForestClassifier(5))),
    ]
    Counted.calls = 0

    model = StackClassifier(members, cv=folds).fit(rows, labels)

    assert Counted.calls == 6 and model.predict_proba(rows).shape == (150, 3) and Counted.calls == 9
    assert_allclose([each["forest"] for each in model.oof_predictions_.values()], expected)
    model.recombine(Average()).save(tmp_path / "model")
    again = load(
        tmp_path / "model",
        trusted=[
            f"{__name__}.Counted",
            "sklearn.feature_selection._univariate_selection.f_classif",
        ],
    )
    assert len({id(each.forest[0]) for each in again.named_estimators_.values()}) == 1
    assert_array_equal(again.predict(rows), model.recombine(Average()).predict(rows))


def test_shared_fits_are_stored_and_explained(tmp_path):
    rows, labels = LABELS
    one, other = (
        StackClassifier([("forest", RandomForestClassifier(5))], cv=2, store=tmp_path).fit(
            rows, labels
        )
        for _ in range(2)
    )
    assert_array_equal(one.predict_proba(rows), other.predict_proba(rows))
    assert one.explain(rows[:2])["1"].values.shape == (2, 20)


@pytest.mark.parametrize(
    "model",
    [BlendClassifier([("line", LogisticRegression())]), AutoStackClassifier(None, max_models=1)],
)
def test_targets_keep_their_own_labels(model):
    y = pd.DataFrame(
        {"size": pd.cut(X["a"], [-9, -0.5, 0.5, 9], labels=["S", "M", "L"]), "late": X["b"] > 0}
    )
    model.fit(X, y.mask(GAPS.isna().to_numpy()))
    assert [each.tolist() for each in model.classes_] == [["L", "M", "S"], [False, True]]
    assert [each.shape[1] for each in model.predict_proba(X)] == [3, 2]
    assert (model.predict(X) == y.to_numpy()).mean(axis=0).min() > 0.9
    late = model.targets_["late"].with_decision(threshold=0.99)
    assert_array_equal(model.with_targets({"late": late}).predict(X)[:, 1], late.predict(X))


def test_a_bad_target_is_named_before_any_fit():
    with pytest.raises(ValueError, match="In the target 'days': It is blank"):
        AutoStackRegressor().fit(X, Y.assign(days=np.nan))
    with pytest.raises(ValueError, match="In the target '1': y has only one class"):
        StackClassifier([("line", LogisticRegression())]).fit(
            X, np.column_stack([X["a"] > 0, X["a"] > 9])
        )


def test_the_commands_take_several_targets(outfold):
    rows = X.join(GAPS).assign(
        kind=np.where(X["a"] > 0, "up", "down"), flag=(X["b"] > 0).astype("Int64").mask(X.index < 9)
    )
    rows[:300].to_csv("train.csv", index=False), rows[300:].to_csv("test.csv", index=False)
    fit = ["fit", "train.csv", "--max-models", "1", "--target"]
    code, out, _ = outfold(*fit, "price", "--target", "Days", "--test", "test.csv", "--json")
    assert code == 0 and json.loads(out)["targets"]["price"]["test"]["rows"] == 50
    outfold("predict", "train.outfold", "test.csv", "--quantiles", "0.1", "--out", "out.csv")
    found = pd.read_csv("out.csv")
    assert list(found) == [
        "price_prediction",
        "price_quantile_0.1",
        "days_prediction",
        "days_quantile_0.1",
    ]
    assert_allclose(found["days_prediction"], Y["days"][300:], atol=0.5)
    for command in ("show", "evaluate test.csv", "drift test.csv"):
        name, *more = command.split()
        assert "days" in outfold(name, "train.outfold", *more)[1]
    assert outfold("report", "train.outfold", "--test", "test.csv")[0] == 0
    assert (
        "'kind' holds classes, 'days' holds values" in outfold(*fit, "kind", "--target", "days")[2]
    )
    assert outfold(*fit, "kind", "--target", "flag", "--validation", "test.csv")[0] == 0
    assert outfold("predict", "train.outfold", "test.csv")[1].startswith(
        "kind_prediction,kind_probability_down"
    )
