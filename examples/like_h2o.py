"""H2O AutoML's families, and its two stacked ensembles. It needs the xgboost extra."""

from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from outfold import AutoStackClassifier

# GLM, GBM, DRF, XRT, DeepLearning and XGBoost. The default blend is H2O's "all models".
SETTINGS = {"include": ["glm", "lightgbm", "random_forest", "extra_trees", "mlp", "xgboost"]}

if __name__ == "__main__":
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0, stratify=y)

    model = AutoStackClassifier(None, max_models=8, **SETTINGS).fit(X_train, y_train)

    print(model.leaderboard().drop(columns="reason").round(4).to_string())
    for row in ("stack_all", "stack_best_of_family"):
        loss = log_loss(y_test, model.extract(row).predict_proba(X_test))
        print(f"{row} on new rows: log loss {loss:.4f}")
