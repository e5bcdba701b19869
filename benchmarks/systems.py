"""Fit and time one system on one split, inside that system's own environment.

This runs as a script, on Python 3.9 for auto-sklearn, and imports nothing from the project.
Each adapter does its imports and server start, then returns `fit`, which returns `predict`. If
`fit` has a `ship`, that measures the fitted model as it would be deployed.
"""

import json
import runpy
import socket
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

TARGET = "__target__"
SHIPPED_BUDGET = 60
LATENCY_LIMITS = (0.2, 0.3, 0.45, 0.7, 1, 1.5, 2.5, 4)
N_SINGLE_ROWS = 15


def outfold(task, budget, **settings):
    from outfold import AutoStackClassifier, AutoStackRegressor

    # The default install has no extras, whatever this environment has.
    settings = settings or {"exclude": ["xgboost", "catboost"]}
    model = (AutoStackRegressor if task == "regression" else AutoStackClassifier)(
        budget, **settings
    )
    fit = partial(_fit_like_sklearn, model, task)
    if budget == SHIPPED_BUDGET:
        fit.ship = partial(
            _ship_outfold, model, "predict" if task == "regression" else "predict_proba"
        )
    return fit


def _ship_outfold(model, method, test):
    from lightgbm import LGBMRegressor

    model.save("model.outfold")
    test[:1].to_csv("row.csv", index=False)
    records, limits = test[:200].to_dict("records"), []
    for limit in LATENCY_LIMITS:
        try:
            predict = getattr(model.recombine(max_latency_ms=limit), method)
        except ValueError:  # nothing is that fast
            continue
        predictions, seconds = _timed_batch(predict, test)
        np.save(f"limit-{limit}.npy", predictions)
        limits.append(
            {"limit": limit, "predict_s": seconds, "dict_ms": median_ms(predict, records)}
        )
    X = read_rows("train.parquet").select_dtypes(exclude=["datetime", "datetimetz"])
    X = _plainly_named(X)
    y = X.pop(X.columns[-1])
    rows = [X.iloc[[row]] for row in range(N_SINGLE_ROWS)]
    return {
        "file_mb": Path("model.outfold").stat().st_size / 1e6,
        "lightgbm_row_ms": median_ms(LGBMRegressor(verbose=-1).fit(X, y).predict, rows),
        "limits": limits,
    }


def outfold_as_in(example, task, budget):
    settings = runpy.run_path(str(Path(__file__).parents[1] / "examples" / example))["SETTINGS"]
    return outfold(task, budget, **settings)


def lightgbm(task, budget):
    from lightgbm import LGBMClassifier, LGBMRegressor
    from lightgbm.callback import EarlyStopException

    model = (LGBMRegressor if task == "regression" else LGBMClassifier)(verbose=-1)

    def fit(X, y):
        deadline = time.perf_counter() + budget

        def stop_on_time(state):
            if time.perf_counter() > deadline:
                raise EarlyStopException(state.iteration, [])

        return _fit_like_sklearn(model, task, X, y, callbacks=[stop_on_time])

    return fit


def autogluon(preset, task, budget):
    from autogluon.tabular import TabularPredictor

    def fit(X, y):
        metric = "root_mean_squared_error" if task == "regression" else "log_loss"
        model = TabularPredictor(TARGET, problem_type=task, eval_metric=metric, verbosity=1)
        model.fit(X.assign(**{TARGET: y}), presets=preset, time_limit=budget)
        model.persist()
        fit.ship = partial(ship, model)
        if task == "regression":
            return model.predict
        return lambda rows: model.predict_proba(rows)[np.unique(y)]

    def ship(model, test):
        folder = Path(model.clone_for_deployment("deployed"))
        return {"file_mb": sum(path.stat().st_size for path in folder.rglob("*")) / 1e6}

    return fit


def h2o_automl(task, budget):
    import h2o
    from h2o.automl import H2OAutoML

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = h2o.backend.H2OLocalServer.start(port=f"{port}+", bind_to_localhost=True)
    h2o.connect(server=server)
    h2o.no_progress()

    def fit(X, y):
        types = {name: "enum" if X[name].dtype == "category" else "real" for name in X}
        # H2O would rename classes that look like numbers.
        labels = y if task == "regression" else np.char.add("class", y.astype(str))
        target_type = {TARGET: "real" if task == "regression" else "enum"}
        train = h2o.H2OFrame(X.assign(**{TARGET: labels}), column_types=types | target_type)
        metric = "RMSE" if task == "regression" else "logloss"
        model = H2OAutoML(
            max_runtime_secs=int(budget), sort_metric=metric, stopping_metric=metric, seed=0
        )
        model.train(y=TARGET, training_frame=train)
        wanted = "predict" if task == "regression" else [f"class{code}" for code in np.unique(y)]

        def predict(rows):
            return model.predict(h2o.H2OFrame(rows, column_types=types)).as_data_frame()[wanted]

        return predict

    return fit


def flaml(task, budget):
    from flaml import AutoML

    model = AutoML(
        task="regression" if task == "regression" else "classification",
        metric="rmse" if task == "regression" else "log_loss",
        time_budget=budget,
        seed=0,
        verbose=0,
    )

    def fit(X, y):
        predict = _fit_like_sklearn(model, task, _plainly_named(X), y)
        return lambda rows: predict(_plainly_named(rows))

    return fit


def auto_sklearn(task, budget):
    from autosklearn import classification, metrics, regression

    if task == "regression":
        kind, metric = regression.AutoSklearnRegressor, metrics.root_mean_squared_error
    else:
        kind, metric = classification.AutoSklearnClassifier, metrics.log_loss
    model = kind(time_left_for_this_task=int(budget), metric=metric, n_jobs=-1, memory_limit=8192)
    return partial(_fit_like_sklearn, model, task)


def _plainly_named(rows):
    """LightGBM refuses some column names."""
    return rows.set_axis([f"x{at}" for at in range(rows.shape[1])], axis=1)


def _fit_like_sklearn(model, task, X, y, **options):
    model.fit(X, y, **options)
    return model.predict if task == "regression" else model.predict_proba


ADAPTERS = {
    "outfold": outfold,
    "outfold_like_h2o": partial(outfold_as_in, "like_h2o.py"),
    "outfold_like_auto_sklearn": partial(outfold_as_in, "like_auto_sklearn.py"),
    "lightgbm": lightgbm,
    "autogluon_best_quality_v150": partial(autogluon, "best_quality_v150"),
    "autogluon_medium_quality": partial(autogluon, "medium_quality"),
    "h2o_automl": h2o_automl,
    "flaml": flaml,
    "auto_sklearn": auto_sklearn,
}


def _timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start


def _timed_batch(predict, rows):
    """The better of two, as the first may also prepare the model."""
    return min((_timed(predict, rows) for _ in range(2)), key=lambda run: run[1])


def median_ms(predict, rows):
    return 1000 * statistics.median(_timed(predict, row)[1] for row in rows)


def read_rows(path):
    rows = pd.read_parquet(path)
    # Arrow keeps the copy that it read into, which would count as the system's memory.
    pyarrow.default_memory_pool().release_unused()
    return rows


def main(system, task, budget, serves):
    """Read `train.parquet` and `test.parquet` in the working folder; write the results there."""
    X = read_rows("train.parquet")
    y = X.pop(TARGET).to_numpy()
    fit = ADAPTERS[system](task, float(budget))
    predict, fit_s = _timed(fit, X, y)
    test = read_rows("test.parquet")
    predictions, predict_s = _timed_batch(predict, test)
    row_ms = median_ms(predict, [test.iloc[[row]] for row in range(N_SINGLE_ROWS)])
    np.save("predictions.npy", np.asarray(predictions, dtype=float))
    timings = {"fit_s": fit_s, "predict_s": predict_s, "row_ms": row_ms}
    if serves and hasattr(fit, "ship"):
        timings.update(fit.ship(test))
    Path("timings.json").write_text(json.dumps(timings))


if __name__ == "__main__":
    main(*sys.argv[1:])
