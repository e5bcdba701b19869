"""Explanations beside SHAP's, a chosen precision on test rows, and false alarms of drift.

The first part needs the package shap.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.protocol import Split, load_split
from benchmarks.regret import fit
from benchmarks.timing import markdown

EXPLAINED = ["concrete", "california_housing", "bank_marketing"]
PRECISIONS = {
    "adult": 0.85,
    "bank_marketing": 0.5,
    "phoneme": 0.9,
    "online_shoppers_intention": 0.75,
    "qsar_biodeg": 0.85,
}
WATCHED = ["credit_g", "adult", "ames_housing", "satimage", "amazon_employee_access", "diamonds"]
N_EXPLAINED, N_BACKGROUND, N_SAMPLES = 6, 32, 60
MOST_COLUMNS_FOR_EXACT = 10


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def beside_shap(model, split: Split) -> dict:
    """SHAP's permutation explainer gets twice the orders until its error is no larger."""
    import shap

    rows = pd.concat([split.X_test[:N_EXPLAINED], split.X_train[:N_BACKGROUND]], ignore_index=True)
    levels = {
        name: pd.factorize(rows[name], use_na_sentinel=False)
        for name in rows.select_dtypes(exclude="number")
    }
    X, background = np.split(
        rows.assign(**{n: each[0] for n, each in levels.items()}).to_numpy(float), [N_EXPLAINED]
    )

    def predict(matrix):
        frame = pd.DataFrame(matrix, columns=rows.columns)
        for name, (_, known) in levels.items():
            frame[name] = pd.Categorical.from_codes(frame[name].astype(int), known.astype(str))
        if split.task == "regression":
            return model.predict(frame)
        return np.log(model.predict_proba(frame)) @ [-1, 1]

    def ours(**options):
        return model.explain(rows[:N_EXPLAINED], background=rows[N_EXPLAINED:], **options).values

    is_exact = X.shape[1] <= MOST_COLUMNS_FOR_EXACT
    explainer = shap.PermutationExplainer(predict, background, seed=0)

    def theirs(n_orders):
        return explainer(X, max_evals=n_orders * (2 * X.shape[1] + 1), silent=True).values

    truth = (
        shap.ExactExplainer(predict, background)(X, silent=True).values
        if is_exact
        else ours(n_permutations=8192)
    )

    def error(values):
        return float(np.sqrt(np.mean((values - truth) ** 2) / np.mean(truth**2)))

    ours(), theirs(1)  # which compiles SHAP's loops
    (found, seconds), n_orders = timed(ours), 1
    while error((run := timed(theirs, n_orders))[0]) > error(found):
        missed, n_orders = run, 2 * n_orders
    return {
        "truth": "SHAP's exact" if is_exact else "8,192 orders",
        "error %": round(100 * error(found), 2),
        "ms a row": round(1000 * seconds / N_EXPLAINED, 1),
        "SHAP's error %": round(100 * error(run[0]), 2),
        "times faster": round(run[1] / seconds, 1),
        "than its last run with more error": round(missed[1] / seconds, 1)
        if n_orders > 1
        else None,
    }


def precision_on_test_rows(model, split: Split, least: float) -> dict:
    labels = pd.Series(split.y_train).value_counts()
    chosen = model.with_decision(precision=least, positive=labels.idxmin())
    tested = chosen.evaluate(split.X_test, split.y_test).decision
    return {
        "asked": least,
        "expected": chosen.decision_.precision.as_share(),
        "on test rows": tested.precision.as_share(),
        "recall": f"{tested.recall.value:.0%}",
    }


def false_alarms(model, split: Split) -> dict:
    """Samples of the test rows, and all of them with each number moved by half its spread."""
    X, found = split.X_test, {}
    for size in (50, 250, 2000):
        if size < len(X):
            samples = (X.sample(size, random_state=seed) for seed in range(N_SAMPLES))
            found[f"of {size} rows"] = sum(model.drift(each)["drifted"].any() for each in samples)
    numbers = [name for name, kind in model.column_kinds_.items() if kind == "number"]
    moved = model.drift(X.assign(**{name: X[name] + X[name].std() / 2 for name in numbers}))
    return found | {"shifts found": f"{moved.loc[numbers, 'drifted'].sum()} of {len(numbers)}"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("--parts", nargs="+", default=["shap", "precision", "drift"])
    parser.add_argument("--budget", type=float, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    parts = {
        "shap": (beside_shap, dict.fromkeys(EXPLAINED, ())),
        "precision": (precision_on_test_rows, {name: (each,) for name, each in PRECISIONS.items()}),
        "drift": (false_alarms, dict.fromkeys(WATCHED, ())),
    }
    for measure, tables in map(parts.get, options.parts):
        rows = []
        for name, more in tables.items():
            split = load_split(options.data, name, 0)
            rows.append({"table": name} | measure(fit(split, options.budget, 0), split, *more))
        print(markdown(pd.DataFrame(rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
