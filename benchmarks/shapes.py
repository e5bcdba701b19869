"""Write synthetic tables of awkward shapes, with a manifest, for `benchmarks.automl`.

Each has half as many rows again as its name says, because the protocol tests on a third.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

SHAPES = {
    "2m_rows_50_columns": {
        "n_samples": 3_000_000,
        "n_features": 50,
        "n_informative": 20,
        "n_clusters_per_class": 8,
    },
    "500_rows_10k_columns": {
        "n_samples": 750,
        "n_features": 10_000,
        "n_informative": 10,
        "n_redundant": 20,
    },
    "20k_rows_100_classes": {
        "n_samples": 30_000,
        "n_features": 40,
        "n_informative": 25,
        "n_classes": 100,
        "class_sep": 1.5,
    },
}


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    manifest = []
    for name, settings in SHAPES.items():
        X, y = make_classification(**settings, random_state=0)
        frame = pd.DataFrame(X, columns=[f"x{column}" for column in range(X.shape[1])], copy=False)
        frame.assign(y=y).to_parquet(folder / f"{name}.parquet")
        task = "binary" if len(np.unique(y)) == 2 else "multiclass"
        manifest.append({"name": name, "task": task, "target": "y"})
    pd.DataFrame(manifest).to_csv(folder / "manifest.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
