"""P-values by permutation, and their adjustment."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from backdecon._core.types import Floats, Ints

N_PERMUTATIONS = 9999
BATCH = 101


def permutation_p(statistic: Callable[[Ints], Floats], labels: Ints, rng: np.random.Generator) -> Floats:
    """Return how often shuffled labels score as high as the true ones. `statistic` takes a labelling per row.

    One shuffle serves many statistics. SciPy's `permutation_test` would shuffle the values of each type anew.
    """
    observed = statistic(labels[None])[0]
    threshold = observed - 1e-9 * np.abs(observed)  # rounding must not break ties
    as_high = np.ones(np.shape(observed))
    for _ in range(N_PERMUTATIONS // BATCH):
        as_high += (statistic(rng.permuted(np.tile(labels, (BATCH, 1)), axis=1)) >= threshold).sum(axis=0)
    return as_high / (N_PERMUTATIONS + 1)


def with_adjusted(table: pd.DataFrame) -> pd.DataFrame:
    """Add Benjamini and Hochberg's ``p_adjusted`` after ``p_value``, over the rows that were tested."""
    from scipy.stats import false_discovery_control

    tested = table["p_value"].dropna()
    adjusted = pd.Series(false_discovery_control(tested.to_numpy(float)), index=tested.index)
    table.insert(list(table).index("p_value") + 1, "p_adjusted", adjusted)
    return table
