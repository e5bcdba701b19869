"""Every built-in family, by name. The search, recipes and model files all read this."""

from outfold.learners import (
    boosting,
    catboost_trees,
    classic_families,
    forest,
    kernel,
    linear,
    network,
    prototypes,
    quadratic,
    xgboost_trees,
)

_MODULES = (
    *(linear, boosting, network, kernel, forest, quadratic, prototypes),
    *(xgboost_trees, catboost_trees, classic_families),
)
FAMILIES = {family.name: family for module in _MODULES for family in module.FAMILIES}
