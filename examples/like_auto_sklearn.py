"""auto-sklearn's way: scikit-learn's families, tuned with their preprocessing, picked greedily."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from outfold import AutoStackClassifier, GreedySelection

SETTINGS = {"include": ["sklearn"], "final_estimator": GreedySelection(n_steps=50, max_members=8)}

if __name__ == "__main__":
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

    model = AutoStackClassifier(None, max_models=18, **SETTINGS).fit(X_train, y_train)

    print(model.leaderboard().drop(columns="reason").round(4).to_string())
    members = model.recipe()["members"]
    loss = log_loss(y_test, model.predict_proba(X_test))
    print(f"{len(members)} members on new rows: log loss {loss:.4f}")
