"""Several targets beside separate fits, multi-label stacks beside scikit-learn's, and quantiles."""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.datasets import make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import mean_pinball_loss, root_mean_squared_error
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.protocol import load_split
from benchmarks.timing import markdown, seconds
from outfold import AutoStackRegressor, StackClassifier

DEFAULT_INSTALL = {"exclude": ["xgboost", "catboost"], "cv": "shuffle"}
# Two of each table's columns join its own target.
MORE_TARGETS = {"wine_quality": ["alcohol", "density"], "diamonds": ["carat", "table"]}
FOR_QUANTILES = [
    "california_housing",
    "diamonds",
    "bike_sharing",
    "nyc_flights",
    "king_county_houses",
]
LEVELS, COMPARED = np.arange(1, 20) / 20, (0.05, 0.25, 0.5, 0.75, 0.95)


def three_targets(options):
    for table, names in MORE_TARGETS.items():
        split = load_split(options.data, table, 0)
        Y, truth = (
            split.X_train[names].assign(own=split.y_train),
            split.X_test[names].assign(own=split.y_test),
        )
        X, new = split.X_train.drop(columns=names), split.X_test.drop(columns=names)
        together = AutoStackRegressor(60, **DEFAULT_INSTALL)
        spent = seconds(together.fit, X, Y)
        apart = np.transpose(
            [AutoStackRegressor(20, **DEFAULT_INSTALL).fit(X, Y[name]).predict(new) for name in Y]
        )
        ours, theirs = (
            root_mean_squared_error(truth, each, multioutput="raw_values")
            for each in (together.predict(new), apart)
        )
        yield {
            "table": table,
            "fit s": round(spent, 1),
            "loss ratios": np.round(ours / theirs, 3).tolist(),
        }


def multi_label(_):
    members = [
        ("forest", RandomForestClassifier(50, random_state=0)),
        ("near", KNeighborsClassifier()),
        ("ridge", RidgeClassifier()),
    ]
    for n_rows, n_labels in ((500, 5), (5000, 5), (3000, 30)):
        X, Y = make_multilabel_classification(n_rows + 1000, 30, n_classes=n_labels, random_state=0)
        row = {"rows": n_rows, "labels": n_labels}
        for name, model in {
            "outfold": StackClassifier(members, KNeighborsClassifier()),
            "its default combiner": StackClassifier(members),
            "scikit-learn": StackingClassifier(members, KNeighborsClassifier()),
        }.items():
            row[f"{name} fit s"] = round(
                min(seconds(model.fit, X[1000:], Y[1000:]) for _ in range(2)), 2
            )
            row[f"{name} predict s"] = round(seconds(model.predict, X[:1000]), 2)
            row[f"{name} errors"] = round(np.mean(model.predict(X[:1000]) != Y[:1000]), 3)
        yield row


def for_lightgbm(rows: pd.DataFrame) -> pd.DataFrame:
    dates = list(rows.select_dtypes(["datetime", "datetimetz"]))
    rows = rows.astype(dict.fromkeys(dates, "int64"))
    return rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))


def quantiles(options):
    for table in FOR_QUANTILES:
        folder = options.data if (options.data / f"{table}.parquet").exists() else options.time
        split = load_split(folder, table, 0)
        X, y, new, truth = split.X_train, split.y_train, split.X_test, split.y_test
        model = AutoStackRegressor(options.budget, **DEFAULT_INSTALL).fit(X, y)
        spent = seconds(model.predict_quantiles, new[:1])
        # Between the shares below and at or below, as rows can tie with a quantile.
        below, up_to = (
            compare(truth[:, None], model.predict_quantiles(new, LEVELS)).mean(0)
            for compare in (np.less, np.less_equal)
        )
        plain, ratios = for_lightgbm(pd.concat([X, new])), []
        for level in COMPARED:
            alone = AutoStackRegressor(
                options.budget, metric=f"pinball:{level}", **DEFAULT_INSTALL
            ).fit(X, y)
            booster = LGBMRegressor(objective="quantile", alpha=level, verbose=-1).fit(
                plain[: len(X)], y
            )
            found = (
                model.predict_quantiles(new, level),
                alone.predict(new),
                booster.predict(plain[len(X) :]),
            )
            ours, *others = (mean_pinball_loss(truth, each, alpha=level) for each in found)
            ratios.append(ours / np.array(others))
        yield {
            "table": table,
            "worst coverage, points": round(
                100 * np.abs(np.clip(LEVELS, below, up_to) - LEVELS).max(), 1
            ),
            "over a separate fit": np.round(ratios, 3)[:, 0].tolist(),
            "over LightGBM": np.round(ratios, 3)[:, 1].tolist(),
            "first call s": round(spent, 2),
        }


def main() -> None:
    parts = {"quantiles": quantiles, "labels": multi_label, "targets": three_targets}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="folder with manifest.csv and NAME.parquet files")
    parser.add_argument("time", type=Path, help="such a folder that has king_county_houses")
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=parts)
    parser.add_argument("--budget", type=float, default=6, help="seconds for a fit of quantiles")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    for name in options.parts:
        print(markdown(pd.DataFrame(parts[name](options))), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
