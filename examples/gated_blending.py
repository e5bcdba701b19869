"""Logistic regression and an SVM under a random forest, each admitted only if it scores 90%."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from outfold import BlendClassifier, Gate

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=42, stratify=y)

# One split cannot tell ten digits apart, so the stump fails and the SVM is called up.
blend = BlendClassifier(
    [
        ("logistic", LogisticRegression(max_iter=1000)),
        ("stump", DecisionTreeClassifier(max_depth=1)),
    ],
    RandomForestClassifier(),
    holdout=0.5,
    stack_method="predict",
    gate=Gate(min_score=0.9, reserves=[("svm", SVC())]),
    random_state=42,
).fit(X_train, y_train)

print(blend.gate_)
print(f"Accuracy on the untouched test set: {blend.score(X_test, y_test):.4f}")
