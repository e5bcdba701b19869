"""A competition: fit for RMSLE, add a model of your own, blend in a teammate's, and submit.

With no arguments it makes up a small table. For your own: competition.py TRAIN.csv ID TARGET
"""

import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.metrics import root_mean_squared_log_error
from sklearn.model_selection import PredefinedSplit, cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import SVR

from outfold import AutoStackRegressor, read_table


def made_up_houses(n_rows=500):
    random = np.random.default_rng(0)
    area, age, town = (
        random.lognormal(4.5, 0.4, n_rows),
        random.integers(90, size=n_rows),
        random.integers(8, size=n_rows),
    )
    price = 2000 * area * np.exp(town / 10 - age / 200 + random.normal(0, 0.1, n_rows))
    columns = {"Id": np.arange(n_rows), "Area": area.round(), "Age": age}
    return pd.DataFrame(columns | {"Town": [f"T{each}" for each in town], "Price": price.round()})


def on_logs(model):
    return TransformedTargetRegressor(model, func=np.log1p, inverse_func=np.expm1)


def compete(rows, key, target, seconds):
    train, test = train_test_split(rows, test_size=0.3, random_state=0)
    train.to_csv("train.csv", index=False)
    test.drop(columns=target).to_csv("test.csv", index=False)

    X = read_table("train.csv", target=target)
    y, ids = X.pop(target), X.pop(key)
    model = AutoStackRegressor(seconds, metric="rmsle", store="runs").fit(X, y)
    print("The search:", model.estimate_)

    # The store has the folds and every finished fit, so this goes on from there. With tuning, an
    # estimate leaves out the rows that steered it, so two of them need not be on the same rows.
    model.set_params(extra_candidates=[("my_ridge", on_logs(RidgeCV()))], time_budget=2 * seconds)
    print("With my ridge:", model.fit(X, y).estimate_)
    new = read_table("test.csv", like=model)
    model.export("team", new, ids=ids, test_ids=new[key], format="csv")

    # A teammate needs only the folds, and sends back two files.
    folds = pd.read_csv("team/folds.csv").set_index(key).loc[train[key], "fold"]
    numbers = X.select_dtypes("number").columns
    theirs = on_logs(
        make_pipeline(SimpleImputer(), QuantileTransformer(n_quantiles=99), SVR(C=0.3))
    )
    out_of_fold = cross_val_predict(
        theirs, train[numbers], train[target], cv=PredefinedSplit(folds)
    )
    train[[key]].assign(svr=out_of_fold).to_csv("team/svr.oof.csv", index=False)
    on_test = theirs.fit(train[numbers], train[target]).predict(test[numbers])
    test[[key]].assign(svr=on_test).to_csv("team/svr.test.csv", index=False)

    command = ["outfold", "blend", *map(str, sorted(Path("team").glob("*.oof.csv")))]
    command += ["--truth", "train.csv", "--target", target, "--id", key, "--metric", "rmsle"]
    command += ["--columns", f"{key},{target}=prediction", "--out", "submission.csv"]
    print("$", shlex.join(command), flush=True)
    subprocess.run([sys.executable, "-m", *command], check=True)
    submitted = pd.read_csv("submission.csv").set_index(key).loc[test[key], target]
    print(f"The submission scores {root_mean_squared_log_error(test[target], submitted):.4f}.")


if __name__ == "__main__":
    job = made_up_houses(), "Id", "Price", 1
    if len(sys.argv) == 4:
        job = pd.read_csv(sys.argv[1]), sys.argv[2], sys.argv[3], 10
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        compete(*job)
