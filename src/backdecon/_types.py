"""Type aliases and the unit that every layer shares."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | None

MILLION = 1e6
"""The total to which every cell and every bulk sample is scaled, over all of its genes."""
