"""The comparison of `digits.py`, with gradient boosting as a fourth member."""

from digits import members, show_comparison
from sklearn.ensemble import HistGradientBoostingClassifier

show_comparison([*members, ("boosting", HistGradientBoostingClassifier(max_iter=60))])
