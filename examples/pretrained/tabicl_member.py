"""A pretrained tabular model as one more candidate: `pip install tabicl`, which needs PyTorch.

TabICL downloads its weights on first use. To use a local checkpoint, give its path as an argument.
"""

import sys

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from tabicl import TabICLClassifier

from outfold import AutoStackClassifier, Custom


def main(checkpoint=None):
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X, X_new, y, y_new = train_test_split(X, y, random_state=0, stratify=y)

    # It does its own scaling, so it gets the columns as they are.
    tabicl = Custom(TabICLClassifier(n_estimators=2, model_path=checkpoint, device="cpu"), raw=True)
    model = AutoStackClassifier(60, extra_candidates=[("tabicl", tabicl)]).fit(X, y)

    print(model.leaderboard()[["log_loss", "weight", "state"]])
    print(f"On new rows: log loss {log_loss(y_new, model.predict_proba(X_new)):.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
