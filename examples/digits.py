"""Three unlike models alone, then voted, blended and stacked, on handwritten digits."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from outfold import compare

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X, y, test_size=0.2, random_state=42, stratify=y
)

members = [
    ("logistic", make_pipeline(StandardScaler(), LogisticRegression(max_iter=2000))),
    ("forest", RandomForestClassifier(100, random_state=42)),
    ("neighbours", make_pipeline(StandardScaler(), KNeighborsClassifier(3))),
]


def show_comparison(members):
    meta = LogisticRegression(C=0.1, max_iter=3000)
    table = compare(
        members, X_train, y_train, X_test, y_test, final_estimator=meta, n_jobs=-1, random_state=42
    )
    print(table.round({"accuracy": 4, "seconds": 2}))


if __name__ == "__main__":
    show_comparison(members)
