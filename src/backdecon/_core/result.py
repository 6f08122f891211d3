"""One method's finished result: what the methods hand over, and what is stored."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.sparse import csr_array

from .types import Floats, Ints

Fraction = Literal["cell", "rna", "neither"]

FRACTION_NAMES = {"cell": "fractions of cells", "rna": "RNA fractions", "neither": "weights (neither cells nor RNA)"}


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """Fractions, and the profiles that go with them."""

    method: str
    types: list[str]
    fractions: Floats
    """Samples x types; each row sums to one."""
    fraction: Fraction
    genes: Ints
    """The positions among the shared genes of those that were used."""
    signature: Floats
    """Those genes x types."""
    own_signature: bool = False
    """Whether the method fitted `signature` itself."""
    cell_size: Floats | None = None
    """The sizes that relate RNA fractions to cell fractions, where they are known."""
    interval: Floats | None = None
    """The lower and the upper bounds of `fractions`."""
    loadings: Callable[[csr_array], Floats] | None = None
    details: Mapping[str, float | np.ndarray] = field(default_factory=dict)
