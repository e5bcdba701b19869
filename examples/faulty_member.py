"""A confident, wrong member drags an average down, but earns little weight in a stack."""

from digits import X_test, X_train, members, y_test, y_train
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import shuffle

from outfold import Average, StackClassifier


class ShuffledLabels(DecisionTreeClassifier):
    """The fault: its labels no longer line up with its rows."""

    def fit(self, X, y):
        return super().fit(X, shuffle(y, random_state=0))


stack = StackClassifier([*members, ("faulty", ShuffledLabels())], random_state=42)
stack.fit(X_train, y_train)
print(stack.leaderboard()[["log_loss", "weight"]].round(3))

for name, model in [("learnt weights", stack), ("plain average", stack.recombine(Average()))]:
    print(f"Test log loss with {name}: {log_loss(y_test, model.predict_proba(X_test)):.3f}")
