"""Stacking on tables: from a hand-built stack, blend or vote to full AutoML."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from outfold.assessment.variance import ensemble_variance
    from outfold.combiners.fixed import Average, Vote
    from outfold.combiners.greedy import GreedySelection
    from outfold.combiners.nonnegative import NonNegative
    from outfold.estimators.automatic.auto import AutoStackClassifier, AutoStackRegressor
    from outfold.estimators.handbuilt.blend import BlendClassifier, BlendRegressor
    from outfold.estimators.handbuilt.comparison import compare
    from outfold.estimators.handbuilt.gate import Gate
    from outfold.estimators.handbuilt.stack import StackClassifier, StackRegressor
    from outfold.estimators.loading import load
    from outfold.estimators.outside.blending import blend_predictions
    from outfold.files.reading import read_table
    from outfold.notices import OutfoldWarning
    from outfold.search.custom import Custom
    from outfold.store.folder import Store

__version__ = "0.2.0"

__all__ = [
    "AutoStackClassifier",
    "AutoStackRegressor",
    "Average",
    "BlendClassifier",
    "BlendRegressor",
    "Custom",
    "Gate",
    "GreedySelection",
    "NonNegative",
    "OutfoldWarning",
    "StackClassifier",
    "StackRegressor",
    "Store",
    "Vote",
    "blend_predictions",
    "compare",
    "ensemble_variance",
    "load",
    "read_table",
]

# Importing scikit-learn takes over a second, so a name is imported when it is first used.
_MODULES = {
    "assessment.variance": ["ensemble_variance"],
    "combiners.fixed": ["Average", "Vote"],
    "combiners.greedy": ["GreedySelection"],
    "combiners.nonnegative": ["NonNegative"],
    "estimators.automatic.auto": ["AutoStackClassifier", "AutoStackRegressor"],
    "estimators.loading": ["load"],
    "search.custom": ["Custom"],
    "estimators.handbuilt.blend": ["BlendClassifier", "BlendRegressor"],
    "estimators.handbuilt.comparison": ["compare"],
    "estimators.handbuilt.gate": ["Gate"],
    "estimators.handbuilt.stack": ["StackClassifier", "StackRegressor"],
    "estimators.outside.blending": ["blend_predictions"],
    "store.folder": ["Store"],
    "notices": ["OutfoldWarning"],
    "files.reading": ["read_table"],
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"outfold.{module}"), name)
    raise AttributeError(f"module 'outfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
