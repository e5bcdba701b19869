"""Functions of libraries that are slow to import, and that a saved model mostly does without.

Each is imported on its first call, so that `outfold predict` starts quickly.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

_MODULES = {"sklearn.model_selection"}


def _on_first_call(module: str, name: str) -> Callable[..., Any]:
    _MODULES.add(module)
    find = cache(lambda: getattr(import_module(module), name))
    return lambda *arguments, **keywords: find()(*arguments, **keywords)


def model_selection() -> Any:
    return import_module("sklearn.model_selection")


def import_all() -> None:
    """Ahead of any timed work."""
    for module in sorted(_MODULES):
        import_module(module)


lightgbm_booster = _on_first_call("lightgbm", "Booster")
lightgbm_dataset = _on_first_call("lightgbm", "Dataset")
config_context = _on_first_call("sklearn", "config_context")
get_config = _on_first_call("sklearn", "get_config")
clone = _on_first_call("sklearn.base", "clone")
is_classifier = _on_first_call("sklearn.base", "is_classifier")
is_regressor = _on_first_call("sklearn.base", "is_regressor")
count_cpus = _on_first_call("loky", "cpu_count")
get_scorer_names = _on_first_call("sklearn.metrics", "get_scorer_names")
check_array = _on_first_call("sklearn.utils", "check_array")
column_or_1d = _on_first_call("sklearn.utils", "column_or_1d")
get_tags = _on_first_call("sklearn.utils", "get_tags")
safe_indexing = _on_first_call("sklearn.utils", "_safe_indexing")
randomized_svd = _on_first_call("sklearn.utils.extmath", "randomized_svd")
block_diag = _on_first_call("scipy.linalg", "block_diag")
solve_triangular = _on_first_call("scipy.linalg", "solve_triangular")
dtrtri = _on_first_call("scipy.linalg.lapack", "dtrtri")
spotrf = _on_first_call("scipy.linalg.lapack", "spotrf")
strtri = _on_first_call("scipy.linalg.lapack", "strtri")
gaussian_filter1d = _on_first_call("scipy.ndimage", "gaussian_filter1d")
Bounds = _on_first_call("scipy.optimize", "Bounds")
minimize = _on_first_call("scipy.optimize", "minimize")
nnls = _on_first_call("scipy.optimize", "nnls")
chdtrc = _on_first_call("scipy.special", "chdtrc")
expit = _on_first_call("scipy.special", "expit")
logsumexp = _on_first_call("scipy.special", "logsumexp")
stdtrit = _on_first_call("scipy.special", "stdtrit")
xlogy = _on_first_call("scipy.special", "xlogy")
LinearOperator = _on_first_call("scipy.sparse.linalg", "LinearOperator")
cg = _on_first_call("scipy.sparse.linalg", "cg")
