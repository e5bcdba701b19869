"""Each public feature, through Python and the command line, beside its natural peer or floor."""

import argparse
import pickle
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingRegressor, StackingRegressor, VotingRegressor
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.linear_model import Ridge
from sklearn.model_selection import cross_val_predict
from sklearn.tree import DecisionTreeRegressor

import outfold
from benchmarks.serving import UNAVOIDABLE
from benchmarks.timing import OUTFOLD, markdown, run_quietly, seconds, watch

SIZES = (2000, 20_000, 200_000)
BUDGET = 3
MEMBERS = [
    ("ridge", Ridge()),
    ("tree", DecisionTreeRegressor(max_depth=6, max_features=0.3)),
    ("boosting", HistGradientBoostingRegressor(max_iter=50, early_stopping=False)),
]
Row = tuple[str, str, float, float]  # the feature, its peer, and the seconds of each


def table(n_rows: int, seed: int = 0) -> tuple[pd.DataFrame, pd.Series]:
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 12)).round(4)).add_prefix("x")
    town, day = random.integers(60, size=n_rows), random.integers(700, size=n_rows)
    y = X["x0"] * X["x1"] + np.sin(2 * X["x2"]) + X["x3"] + town % 3 + random.normal(size=n_rows)
    words = {
        "town": [f"town {each}" for each in town],
        "day": np.datetime64("2022-01-01") + day.astype("m8[D]"),
    }
    return X.assign(**words), y.rename("y")


def hand_built(X: pd.DataFrame, y: pd.Series) -> Iterator[Row]:
    X, few = X.select_dtypes("number"), slice(1000)
    stack, theirs = outfold.StackRegressor(MEMBERS, Ridge()), StackingRegressor(MEMBERS, Ridge())
    their_fit = seconds(theirs.fit, X, y)
    yield "Stack: fit", "`StackingRegressor`", seconds(stack.fit, X, y), their_fit
    folds = sum(seconds(cross_val_predict, each, X, y) for _, each in MEMBERS)
    yield (
        "Stack: fit and estimate",
        "`cross_val_predict`",
        seconds(lambda: clone(stack).fit(X, y).estimate_),
        folds,
    )
    fitted = [each for models in stack.named_estimators_.values() for each in models]
    own = sum(seconds(each.predict, X, repeats=3) for each in fitted)
    yield "Stack: predict", "its fold models", seconds(stack.predict, X, repeats=3), own
    yield "Stack: recombine", "`StackingRegressor`", seconds(stack.recombine), their_fit
    stored = clone(stack).set_params(store="store").fit(X, y)
    yield "Stack: fit from a store", "`StackingRegressor`", seconds(stored.fit, X, y), their_fit
    vote = seconds(VotingRegressor(MEMBERS).fit, X, y)
    yield (
        "Blend: fit",
        "`VotingRegressor`",
        seconds(outfold.BlendRegressor(MEMBERS).fit, X, y),
        vote,
    )
    peer = seconds(partial(permutation_importance, theirs, X[few], y[few]))
    yield "`importance`", "`permutation_importance`", seconds(stack.importance), peer
    peer = seconds(partial(partial_dependence, theirs, X[few], ["x2"], grid_resolution=8))
    yield "`partial_dependence`", "scikit-learn's", seconds(stack.partial_dependence, "x2"), peer
    yield (
        "`compare`",
        "a stack and a vote",
        seconds(outfold.compare, MEMBERS, X, y, X[few] + 1, y[few]),
        their_fit + vote,
    )


def automatic(X: pd.DataFrame, y: pd.Series) -> Iterator[Row]:
    model, (new, new_y) = outfold.AutoStackRegressor(BUDGET), table(len(X), 1)
    yield "Automatic: fit", "its budget", seconds(model.fit, X, y), BUDGET
    encoded, bags = model.predictor_.members.encode(new), model.predictor_.members.bags.values()
    own = sum(seconds(each.predict, encoded, repeats=2) for bag in bags for each in bag.models)
    predict = seconds(model.predict, new, repeats=2)
    yield "Automatic: predict", "its members", predict, own
    yield (
        "`predict_interval`",
        "`predict`",
        seconds(model.predict_interval, new, repeats=2),
        predict,
    )
    yield "`evaluate`", "`predict`", seconds(model.evaluate, new, new_y), predict
    yield "`recombine`, in 1 ms", "the fit", seconds(model.recombine, None, 1), BUDGET
    yield "`leaderboard`", "the fit", seconds(model.leaderboard), BUDGET
    yield "`report`, with its figures", "the fit", seconds(model.report, "report.html"), BUDGET
    again = outfold.AutoStackRegressor(from_recipe=model.recipe())
    yield "Recipe: fit", "the search", seconds(again.fit, X, y), BUDGET
    dump = seconds(lambda: Path("model.pickle").write_bytes(pickle.dumps(model)))
    yield "`save`", "pickle", seconds(model.save, "model.outfold"), dump
    unpickle = seconds(lambda: pickle.loads(Path("model.pickle").read_bytes()))
    yield "`load`", "pickle", seconds(outfold.load, "model.outfold"), unpickle
    yield "`export`", "`predict`", seconds(model.export, "out", new), predict
    files = sorted(Path("out").glob("*.oof.parquet"))
    reading = sum(seconds(pd.read_parquet, each) for each in Path("out").iterdir())
    blend = seconds(lambda: outfold.blend_predictions(files, "out/folds.parquet").estimate_)
    yield "`blend_predictions`", "`read_parquet`", blend, reading


def commands(X: pd.DataFrame, y: pd.Series) -> Iterator[Row]:
    X.assign(y=y).to_csv("train.csv", index=False)
    read = seconds(pd.read_csv, "train.csv", repeats=2)
    yield "`read_table`", "`read_csv`", seconds(outfold.read_table, "train.csv", repeats=2), read
    imports = seconds(run_quietly, sys.executable, "-c", UNAVOIDABLE, repeats=2)
    model = outfold.load("model.outfold")
    work = imports + read + seconds(model.predict, X)
    write = seconds(partial(y.to_csv, "y.csv", index=False))
    for name, arguments, peer, floor in (
        (
            "fit",
            ["train.csv", "--target", "y", "--time", BUDGET],
            "imports, `read_csv`, budget",
            imports + read + BUDGET,
        ),
        ("predict", ["model.outfold", "train.csv"], "imports, pandas, `predict`", work + write),
        ("evaluate", ["model.outfold", "train.csv"], "imports, `read_csv`, `predict`", work),
        ("show", ["model.outfold"], "imports", imports),
        ("report", ["model.outfold"], "imports", imports),
        (
            "blend",
            [*Path("out").glob("*.oof.*"), "--truth", "out/folds.parquet"],
            "imports",
            imports,
        ),
        ("store", ["list", "store"], "imports", imports),
    ):
        yield f"`outfold {name}`", peer, seconds(run_quietly, *OUTFOLD, name, *arguments), floor


def streaming() -> None:
    header, body = Path("train.csv").read_text().split("\n", 1)
    for copies in (1, 10):
        Path("many.csv").write_text(f"{header}\n{body * copies}")
        command = [*OUTFOLD, "predict", "model.outfold", "many.csv", "--out", "many.parquet"]
        peak = watch(psutil.Popen(command), limit=900)
        print(
            f"outfold predict on {copies * body.count(chr(10)):,} rows: {peak:.0f} MB at its peak"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES)
    sizes, cells = parser.parse_args().sizes, {}
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in sizes:
            Path(folder, str(n_rows)).mkdir()
            with chdir(Path(folder, str(n_rows))):
                for group in (hand_built, automatic, commands):
                    for feature, peer, ours, theirs in group(*table(n_rows)):
                        row = cells.setdefault(feature, {"Feature": feature, "Beside": peer})
                        row[f"{n_rows:,} rows"] = f"{ours:.3f} ({ours / theirs:.2f})"
                if n_rows == sizes[-1]:
                    print(markdown(pd.DataFrame(cells.values())), flush=True)
                    streaming()


if __name__ == "__main__":
    main()
