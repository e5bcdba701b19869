import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

from outfold import AutoStackRegressor, StackRegressor, load
from outfold.assessment.stability import stability

pytestmark = pytest.mark.xdist_group("drift")  # so that its fixtures are fitted once


def customers(n_rows, seed):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "limit": np.exp(random.normal(11.7, 0.9, n_rows)).round(-4),
            "age": 21 + random.gamma(2.5, 6, n_rows).astype(int),
            "late": random.random(n_rows) < 0.03,
            "job": random.choice(["clerk", "cook", "nurse"], n_rows, p=[0.6, 0.3, 0.1]),
            "street": [f"street {each}" for each in random.integers(800, size=n_rows)],
            "opened": pd.Timestamp(2000 + seed, 1, 1)
            + pd.to_timedelta(random.integers(300, size=n_rows), "D"),
        }
    )


@pytest.fixture(scope="module", params=["automatic", "hand-built"])
def model(request, tmp_path_factory):
    X = customers(3000, 0)
    y = np.log1p(X["limit"]) + X["age"] / 10 + np.random.default_rng(0).normal(size=3000)
    line = make_pipeline(make_column_transformer(("passthrough", ["limit", "age"])), Ridge())
    is_automatic = request.param == "automatic"
    model = (
        AutoStackRegressor(None, max_models=3) if is_automatic else StackRegressor([("line", line)])
    )
    model.fit(X, y).save(path := tmp_path_factory.mktemp("drift") / "model")
    return load(path)


def test_the_index_is_the_usual_one_less_what_chance_gives():
    before, after = np.array([[0.5, 0.3, 0.2, 0]]), np.array([[0.3, 0.3, 0.4, 0]])
    by_hand = -0.2 * np.log(0.3 / 0.5) + 0.2 * np.log(0.4 / 0.2)
    assert stability(before * 1e6, after * 1e6)[0] == pytest.approx(by_hand, abs=1e-4)
    assert stability(before * 1e6, after * 50)[0] == pytest.approx(by_hand - 2 / 50, abs=0.01)


@pytest.mark.parametrize("n_rows", [1, 30, 200, 2000])
def test_samples_from_the_same_source_are_seldom_flagged(model, n_rows):
    same_year = {"opened": customers(n_rows, 0)["opened"]}
    flagged = [
        model.drift(customers(n_rows, seed).assign(**same_year))["drifted"].any()
        for seed in range(1, 61)
    ]
    assert sum(flagged) <= 3


@pytest.mark.parametrize(
    ("column", "change", "words"),
    [
        ("limit", lambda cells: cells * 1.5, "higher values"),
        ("age", lambda cells: cells + 5, "higher values"),
        ("late", lambda cells: cells | (cells.index % 5 == 0), "higher values"),
        ("job", lambda cells: cells.replace("nurse", "cook"), "other shares"),
        ("job", lambda cells: cells.replace("cook", "chef"), "other shares"),
        ("opened", lambda cells: cells.where(cells.index % 4 > 0), "25% blank"),
    ],
)
def test_a_shift_is_found_in_its_column_alone(model, column, change, words):
    X = customers(1000, 1)
    found = model.drift(X.assign(**{column: change(X[column])}))
    assert list(found.index) == [*X, "prediction"]
    assert list(found.index[:-1][found["drifted"][:-1]]) == [column]
    assert found.loc[column, "change"].startswith(words)


def test_the_command_says_by_its_exit_code(model, outfold):
    model.save("model")
    X = customers(3000, 0)[::3]
    X.to_csv("same.csv", index=False)
    X.assign(age=X["age"] + 10).to_csv("older.csv", index=False)
    assert outfold("drift", "model", "same.csv")[0] == 0
    code, out, _ = outfold("drift", "model", "older.csv", "--json")
    assert code == 3
    assert [each["column"] for each in json.loads(out)["columns"] if each["drifted"]] == [
        "age",
        "prediction",
    ]
    assert outfold("drift", "model", "absent.csv")[0] == 1
