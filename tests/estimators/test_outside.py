import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import classes, values
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from outfold import (
    AutoStackRegressor,
    Average,
    StackClassifier,
    StackRegressor,
    blend_predictions,
    load,
)

IDS = np.arange(100, 500)


@pytest.fixture
def files(outfold):
    """One model is always 1 too low on even rows, and the other 3 too high."""
    random = np.random.default_rng(0)
    y, error = random.normal(size=400) * 10, random.normal(size=400)
    pd.DataFrame({"Id": IDS, "other": 1, "y": y}).to_csv("truth.csv", index=False)
    for name, predictions in (("low", y - error), ("high", y + 1.1 * error)):
        frame = pd.DataFrame({"id": IDS, "fold": IDS % 5, "y": y, "pred": predictions})
        frame.sample(frac=1, random_state=len(name)).to_csv(f"oof_{name}.csv", index=False)
    Path("test_low.csv").write_text("id,pred\n007,1\n=x,2\n")
    Path("test_high.csv").write_text("id;pred\n=x;4,1\n007;3,1\n")
    return ["blend", "oof_low.csv", "oof_high.csv", "--truth", "truth.csv", "--target", "y"]


def test_files_are_aligned_by_id_and_blended(outfold, files):
    code, out, _ = outfold(
        *files, "--json", "--out", "blend.csv", "--columns", "Id=id,y=prediction"
    )

    result, blend = json.loads(out), pd.read_csv("blend.csv", dtype={"Id": str})
    assert code == 0
    assert result["weights"] == pytest.approx({"low": 1.1 / 2.1, "high": 1 / 2.1}, abs=0.002)
    assert result["estimate"]["value"] < 0.02
    assert result["diversity"]["correlation"]["low"]["high"] == pytest.approx(-1)
    assert blend["Id"].tolist() == ["007", "'=x"]
    assert_allclose(blend["y"], [2, 3], atol=0.01)
    assert "Expected on new rows: rmse" in outfold(*files)[1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: f[f["id"] != 123], "oof_high.csv lacks the id 123"),
        (lambda f: f.replace({"id": {123: 124}}), "oof_high.csv repeats the id 124"),
        (lambda f: f.replace({"id": {123: 999}}), "has the id 999, which the truth does not"),
        (lambda f: f.assign(fold=f["id"] // 100), "folds of 'high' differ from those of 'low'"),
        (lambda f: f.drop(columns="id"), "oof_high.csv has no column 'id'"),
        (lambda f: f.assign(pred=np.inf), "holds infinity"),
    ],
)
def test_a_file_that_does_not_fit_is_named(outfold, files, change, message):
    change(pd.read_csv("oof_high.csv")).to_csv("oof_high.csv", index=False)
    code, _, messages = outfold(*files)
    assert code == 1 and message in messages


def test_an_output_needs_test_files_and_overwrites_none(outfold, files):
    assert "overwrite the input" in outfold(*files, "--out", "test_low.csv")[2]
    Path("test_low.csv").unlink()
    assert "oof_low.csv has none beside it" in outfold(*files, "--out", "blend.csv")[2]


@pytest.mark.parametrize("heading", ["{}", "probability_{}", "Class {}", "p{}"])
def test_class_columns_are_matched_by_name(heading):
    X, codes = classes(200, 3)
    y = pd.Series(np.array([11, 1, 2])[codes])
    chances = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")
    frame = pd.DataFrame(chances, columns=[heading.format(each) for each in (1, 2, 11)])

    blend = blend_predictions({"a": frame.iloc[::-1, ::-1], "b": chances}, y)

    assert blend.weights_["a"] == pytest.approx(blend.weights_["b"])
    with pytest.raises(ValueError, match="The classes are 1, 2, 11, but a has the columns"):
        blend_predictions({"a": frame.iloc[:, :2]}, y)
    with pytest.raises(ValueError, match="does not hold probabilities"):
        blend_predictions({"a": 2 * frame}, y)


def test_an_in_fold_file_is_flagged_and_test_predictions_settle_it():
    random = np.random.default_rng(0)
    X, new = random.normal(size=(2, 600, 3))
    y = X[:, 0] + random.normal(size=600)
    models = {
        "ridge": Ridge(),
        "near": KNeighborsRegressor(20),
        "leaky": DecisionTreeRegressor(max_depth=9),
    }
    oof = {name: cross_val_predict(model, X, y) for name, model in models.items()}
    test = {name: model.fit(X, y).predict(new) for name, model in models.items()}
    assert not blend_predictions(oof, y, test).warnings_
    oof["leaky"], test["leaky"] = 0.3 * oof["ridge"] + 0.7 * y, test["near"]

    with pytest.raises(ValueError, match=r"'leaky' looks in-fold.*trusted=\['leaky'\]"):
        blend_predictions(oof, y)
    with pytest.warns(UserWarning, match="'leaky' looks in-fold.*left out"):
        blend = blend_predictions(oof, y, test)

    assert "leaky" not in blend.weights_ and blend.estimate_.value > 0.9
    assert "in-fold" in blend.report().html
    assert blend_predictions(oof, y, test, trusted=["leaky"]).weights_["leaky"] > 0.5


def test_a_model_that_is_simply_better_is_cleared_by_its_test_predictions():
    X, y = values(600)
    models = {"ridge": Ridge(), "stump": DecisionTreeRegressor(max_depth=1)}
    oof = {name: cross_val_predict(model, X[:400], y[:400]) for name, model in models.items()}
    test = {name: model.fit(X[:400], y[:400]).predict(X[400:]) for name, model in models.items()}
    assert not blend_predictions(oof, y[:400], test).warnings_
    with pytest.warns(UserWarning, match="'ridge' are far smaller.*an honest model's"):
        assert blend_predictions(oof, y[:400]).weights_["ridge"] > 0.9


def test_noise_is_not_blended_into_skill():
    random = np.random.default_rng(0)
    oof = {f"m{n}": random.normal(size=100) for n in range(60)}
    assert not blend_predictions(oof, random.normal(size=100)).estimate_.beats_baseline


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_an_export_blends_back_to_the_same_stack(tmp_path, format):
    X, codes = classes(200, 3)
    X, y = (
        pd.DataFrame(X, index=pd.Index(IDS[:200][::-1], name="key")),
        pd.Series(codes, name="kind"),
    )
    weights = 1 + np.arange(150) % 3
    members = [("a/b", LogisticRegression()), ("bayes", GaussianNB())]
    stack = StackClassifier(members, cv=KFold(3)).fit(X[:150], y[:150], weights)

    paths = stack.export(tmp_path / "out", X[150:], format=format)
    blend = blend_predictions(paths[1:3], paths[0], paths[:2:-1])

    assert blend.weights_ == pytest.approx(stack.weights_)
    assert blend.estimate_.value == pytest.approx(stack.estimate_.value)
    assert blend.test_predictions_.index.equals(X.index[150:])
    assert_allclose(blend.test_predictions_.iloc[:, 1:], stack.predict_proba(X[150:]), rtol=1e-6)


def test_rows_that_were_never_held_out_are_blank_and_left_out(tmp_path):
    stack = StackRegressor([("ridge", Ridge())], cv=TimeSeriesSplit(3)).fit(*values())
    truth, oof = stack.export(tmp_path)
    assert pd.read_parquet(truth)["fold"].tolist() == np.repeat([-1, 0, 1, 2], 30).tolist()
    with pytest.warns(UserWarning, match="Only 90 of 120 rows"):
        blend_predictions([oof], truth)


def test_an_automatic_stacks_folds_serve_a_model_of_ones_own(tmp_path):
    X, y = values()
    weights = np.arange(120) % 10 > 0
    model = AutoStackRegressor(None, max_models=1).fit(X, y, weights)
    folds = pd.read_parquet(model.export(tmp_path)[0]).set_index("row")
    assert_allclose(folds["target"], y[weights])
    for number, (_, held_out) in enumerate(model.folds_):
        assert folds.index[folds["fold"] == number].tolist() == held_out.tolist()


def test_the_command_line_exports_what_it_blends(outfold):
    X, y = values(150)
    table = pd.DataFrame(X).add_prefix("x").assign(Code=[f"{n:04}" for n in range(150)], y=y)
    table[:120].to_csv("train.csv", index=False)
    table[120:].drop(columns="y").to_csv("test.csv", index=False)
    fit = ["fit", "train.csv", "--target", "y", "--max-models", 1, "--store", "runs"]
    assert outfold(*fit, "--export", "out", "--export-test", "test.csv", "--id", "code")[0] == 0

    code = outfold(
        "blend", "out/linear.oof.parquet", "--truth", "train.csv", "--target", "y", "--out", "b.csv"
    )[0]

    blend = pd.read_csv("b.csv", dtype={"Code": str})
    assert (code, blend["Code"].tolist()) == (0, table["Code"][120:].tolist())
    assert_allclose(blend["prediction"], load("train.outfold").predict(table[120:]), rtol=1e-4)


def test_tables_as_pandas_writes_them_are_aligned_by_their_key(tmp_path):
    random = np.random.default_rng(0)
    y, errors = random.normal(size=400), random.normal(size=(2, 400))
    pd.DataFrame({"Key": IDS, "y": y}).to_csv(tmp_path / "truth.csv")
    both = {
        "Key": IDS,
        "y": y.round(3),
        "a_oof": y + 0.5 * errors[0],
        "b_oof": y + 0.55 * errors[1],
    }
    pd.DataFrame(both)[::-1].reset_index(drop=True).to_csv(tmp_path / "oof.csv")
    pd.DataFrame({"Key": [1], "b_pred": [0.0], "a_pred": [1.0]}).to_csv(tmp_path / "sub.csv")

    blend = blend_predictions(*(tmp_path / each for each in ("oof.csv", "truth.csv", "sub.csv")))

    assert list(blend.weights_) == ["oof:a_oof", "oof:b_oof"] and blend.estimate_.value < 0.4
    assert blend.test_predictions_.loc[1, "prediction"] == pytest.approx(
        blend.weights_["oof:a_oof"], abs=0.02
    )


def test_test_files_are_paired_by_name_not_by_order(outfold, files):
    for name in ("low", "high"):
        Path(f"test_{name}.csv").rename(f"final-{name}-preds.csv")
    tests = ["final-high-preds.csv", "final-low-preds.csv"]
    blend = blend_predictions(files[1:3], "truth.csv", tests, target="y")
    assert_allclose(blend.test_predictions_["prediction"], [2, 3], atol=0.01)


@pytest.mark.parametrize(
    "columns", [["yes"], ["proba_no"], ["p_no", "p_yes", "named"], ["oof", "y"]]
)
def test_two_classes_are_read_however_they_are_written(columns):
    X, y = classes(200)
    chances = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")
    written = {"named": chances.argmax(axis=1), "y": y}
    frame = pd.DataFrame({k: written.get(k, chances[:, int("no" not in k)]) for k in columns})
    labels = np.array(["no", "yes"])[y]

    board = blend_predictions({"a": frame}, labels).leaderboard()

    assert board["log_loss"].to_dict() == {"a": pytest.approx(log_loss(y, chances))}
    with pytest.raises(ValueError, match="name its column probability_no"):
        blend_predictions({"a": chances[:, 0]}, labels)


def test_an_export_refuses_wrong_ids_and_stale_test_files(tmp_path):
    X, y = values()
    stack = StackRegressor([("ridge", Ridge())]).fit(X[20:], y[20:])
    with pytest.raises(ValueError, match="120 values for 100 rows"):
        stack.export(tmp_path, ids=range(120))
    stack.export(tmp_path, X[:20])
    with pytest.raises(ValueError, match="from an earlier model"):
        stack.export(tmp_path)


def test_one_odd_name_does_not_mix_up_the_other_test_files(outfold):
    y = np.arange(50.0)
    oof = {"lgbm": y + np.sin(y), "net": y + 1.1 * np.cos(y), "xgboost": y + np.sin(3 * y)}
    for name, value in {"net": 200, "lgbm": 100, "xgb": 300}.items():
        pd.DataFrame({"row": [0], "p": [value]}).to_csv(f"{name}.csv", index=False)
    oof = {name: pd.DataFrame({"row": range(50), "p": each}) for name, each in oof.items()}
    tests, combiner = ["net.csv", "lgbm.csv", "xgb.csv"], Average([0.7, 0.2, 0.1])
    blend = blend_predictions(oof, pd.Series(y), tests, final_estimator=combiner)
    assert blend.test_predictions_["prediction"].tolist() == pytest.approx([140])


@pytest.mark.parametrize("form", [np.positive, np.negative, np.abs, np.square])
def test_a_column_of_errors_is_no_candidate(form):
    y, errors = np.random.default_rng(0).normal(size=(2, 200)) * [[3], [1]]
    frame = pd.DataFrame({"residual": form(errors), "p": y - errors})
    blend = blend_predictions({"mine": frame}, y)
    assert list(blend.weights_) == ["mine"] and 0.8 < blend.estimate_.value < 1.2


def test_a_csv_export_with_escaped_labels_and_ids_blends_again(tmp_path):
    X, y = classes()
    stack = StackClassifier([("bayes", GaussianNB())]).fit(X, np.array(["+ve", "-ve"])[y])
    ids = pd.Series([f"=k{row}" for row in range(len(y))], name="fold")
    with pytest.warns(UserWarning, match="Put an apostrophe before"):
        stack.export(tmp_path, X[:2], ids=ids, test_ids=ids[:2], format="csv")
    oof, test, truth = (tmp_path / f"{each}.csv" for each in ("bayes.oof", "bayes.test", "folds"))
    predicted = blend_predictions([oof], truth, [test]).test_predictions_
    assert list(predicted.index) == ["=k0", "=k1"]
    assert_array_equal(predicted["prediction"], stack.predict(X[:2]))
