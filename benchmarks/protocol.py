"""The tables, the split and the loss that every accuracy benchmark shares."""

import csv
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split


@dataclass
class Split:
    task: str
    X_train: pd.DataFrame
    X_test: pd.DataFrame
    y_train: np.ndarray
    y_test: np.ndarray
    time_column: str | None = None

    def row_losses(self, predictions: np.ndarray) -> np.ndarray:
        if self.task == "regression":
            return (predictions.ravel() - self.y_test) ** 2
        of_truth = predictions[np.arange(len(self.y_test)), self.y_test]
        return -np.log(np.clip(of_truth, 1e-7, 1))

    def loss(self, predictions: np.ndarray) -> float:
        """RMSE or log loss on the test rows."""
        mean = float(self.row_losses(predictions).mean())
        return mean**0.5 if self.task == "regression" else mean


def read_manifest(folder: Path) -> dict[str, dict[str, str]]:
    with open(folder / "manifest.csv", encoding="utf-8", newline="") as lines:
        return {row["name"]: row for row in csv.DictReader(lines)}


def load_table(folder: Path, name: str) -> tuple[dict[str, str], pd.DataFrame, np.ndarray]:
    entry = read_manifest(folder)[name]
    X = pd.read_parquet(folder / f"{name}.parquet")
    y = X.pop(entry["target"]).to_numpy()
    if entry["task"] == "regression":
        return entry, X, y.astype(float)
    return entry, X, np.unique(y.astype(str), return_inverse=True)[1]


def load_split(folder: Path, name: str, seed: int) -> Split:
    entry, X, y = load_table(folder, name)
    strata = None if entry["task"] == "regression" else y
    parts = train_test_split(X, y, test_size=1 / 3, random_state=seed, stratify=strata)
    return Split(entry["task"], *parts)


def load_later_split(folder: Path, name: str, origin: float) -> Split:
    """Train on the rows up to the share `origin`, and test on the next fifth of the table."""
    entry, X, y = load_table(folder, name)
    order = np.argsort(X[entry["time_column"]].to_numpy(), kind="stable")
    train, test, _ = np.split(order, [round(len(y) * each) for each in (origin, origin + 0.2)])
    return Split(
        entry["task"], X.iloc[train], X.iloc[test], y[train], y[test], entry["time_column"]
    )
