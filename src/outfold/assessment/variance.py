"""Why averaging helps."""

import math


def ensemble_variance(variance: float, correlation: float, n_models: int) -> float:
    """The variance of the mean of `n_models` equally variable, equally correlated models.

    It is ``correlation * variance + (1 - correlation) * variance / n_models``.

    Examples
    --------
    >>> round(ensemble_variance(0.10, 0.5, 5), 3)
    0.06
    """
    if not (1 <= n_models < math.inf and n_models == int(n_models)):
        raise ValueError(f"n_models must be a whole number of 1 or more, not {n_models!r}.")
    if not 0 <= variance < math.inf:
        raise ValueError(f"variance must be finite and 0 or more, not {variance!r}.")
    lowest = -1 / max(n_models - 1, 1)
    if not lowest <= correlation <= 1:
        raise ValueError(
            f"{n_models} models cannot all have a correlation of {correlation!r} with each other: "
            f"it must lie between {lowest:.4g} and 1."
        )
    return max(0.0, correlation * variance + (1 - correlation) * variance / n_models)
