"""The engine's speed: hand-built stacks beside scikit-learn's, and two cores beside one.

Every timing is one `fit` in a fresh process, after imports, so worker start-up is counted.
"""

import statistics
import subprocess
import sys
import time
from functools import partial

from sklearn.datasets import load_digits, load_iris, make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    StackingClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import AutoStackClassifier, StackClassifier

REPEATS = 3
TABLES = {
    "iris": partial(load_iris, return_X_y=True),
    "digits": partial(load_digits, return_X_y=True),
    "5,000 rows": partial(make_classification, 5000, 20, n_informative=10, random_state=0),
    "20,000 rows": partial(make_classification, 20_000, 20, n_informative=10, random_state=0),
}


def time_fit(system: str, table: str, n_jobs: int | None) -> float:
    X, y = TABLES[table]()
    members = [
        ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
        ("forest", RandomForestClassifier(100, random_state=42)),
        ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier(3))),
    ]
    if len(X) > 2000:
        members[1] = ("forest", RandomForestClassifier(40, random_state=42))
        members.append(("boosting", HistGradientBoostingClassifier(random_state=42)))
    if system == "automatic":
        model = AutoStackClassifier(None, max_models=9, n_jobs=n_jobs)
    else:
        kind = StackClassifier if system == "outfold" else StackingClassifier
        model = kind(members, LogisticRegression(C=0.1, max_iter=3000), n_jobs=n_jobs)
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def compare(label: str, *runs: tuple[str, str, int | None], repeats: int = REPEATS) -> None:
    def fresh(run: tuple[str, str, int | None]) -> float:
        code = f"from benchmarks.engine import time_fit; print(time_fit(*{run!r}))"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    rounds = [[fresh(run) for run in runs] for _ in range(repeats)]
    slow, fast = map(statistics.median, zip(*rounds, strict=True))
    print(f"| {label} | {slow:.2f} | {fast:.2f} | {slow / fast:.2f} |", flush=True)


def main() -> None:
    print("| Table, n_jobs | scikit-learn s | outfold s | Speed-up |\n|---|---|---|---|")
    for table in ("iris", "digits", "5,000 rows"):
        for n_jobs in (None, 2):
            compare(f"{table}, {n_jobs}", ("sklearn", table, n_jobs), ("outfold", table, n_jobs))
    print("\n| Table | One core s | Two cores s | Speed-up |\n|---|---|---|---|")
    for table in ("5,000 rows", "20,000 rows"):
        compare(table, ("automatic", table, 1), ("automatic", table, 2), repeats=1)


if __name__ == "__main__":
    main()
