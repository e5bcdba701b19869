"""What a store saves on the digits stack, and a blend of 100 large files."""

import runpy
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from sklearn.ensemble import ExtraTreesClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression

from benchmarks.timing import OUTFOLD, markdown, run_quietly, seconds
from outfold import StackClassifier

N_FILES, N_ROWS, N_TEST_ROWS = 100, 500_000, 100_000


def digits(store: Path) -> pd.DataFrame:
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digits.py"))
    members, rows = example["members"], (example["X_train"], example["y_train"])
    meta, other = (LogisticRegression(C=C, max_iter=3000) for C in (0.1, 1))
    fourth = [("trees", ExtraTreesClassifier(random_state=42))]
    steps = {
        "First fit": (members, meta),
        "The same again": (members, meta),
        "Another meta-learner": (members, other),
        "A fourth member": (members + fourth, meta),
    }
    table = pd.DataFrame(
        {
            "fit": name,
            "scikit-learn s": seconds(StackingClassifier(*settings).fit, *rows),
            "outfold s": seconds(StackClassifier(*settings, store=store).fit, *rows),
        }
        for name, settings in steps.items()
    )
    alone = seconds(StackClassifier(fourth, meta).fit, *rows)
    table.loc[len(table)] = "That member alone, with no store", np.nan, alone
    return table.assign(ratio=table["scikit-learn s"] / table["outfold s"])


def blend(folder: Path, task: str, suffix: str) -> float:
    random = np.random.default_rng(0)
    signal = random.normal(size=N_ROWS + N_TEST_ROWS)
    y = signal + random.logistic(size=len(signal))
    shared = random.normal(size=(5, len(signal)))

    def write(name: str, rows: slice, values: np.ndarray) -> Path:
        table = pa.table({"id": np.arange(len(signal))[rows], "y": values[rows]})
        path = folder / f"{name}.{suffix}"
        (csv.write_csv if suffix == "csv" else parquet.write_table)(table, path)
        return path

    truth, files = write("truth", slice(N_ROWS), y if task == "regression" else 1 * (y > 0)), []
    for number in range(N_FILES):
        guess = signal + 0.3 * shared[number % 5] + random.normal(0, 0.2 + number / 300, len(y))
        guess = (guess if task == "regression" else 1 / (1 + np.exp(-guess))).round(6)
        files.append(write(f"{number}.oof", slice(N_ROWS), guess))
        write(f"{number}.test", slice(N_ROWS, None), guess)
    command = [*OUTFOLD, "blend", *files, "--truth", truth, "--out", folder / "blend.csv"]
    return seconds(run_quietly, *command)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        print(markdown(digits(Path(folder, "store")).round(2)), flush=True)
        for task, suffix in (("regression", "parquet"), ("binary", "csv")):
            print(f"Blend, {task}, {suffix}: {blend(Path(folder), task, suffix):.1f} s", flush=True)


if __name__ == "__main__":
    main()
