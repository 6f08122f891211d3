"""The logarithm that the user says was taken of the bulk."""

from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from anndata import AnnData

from backdecon._core.types import Floats

KEY = "logarithm"


@dataclass(frozen=True)
class Logarithm:
    """``log(x + offset)`` to some base."""

    base: float
    offset: float

    def __post_init__(self) -> None:
        if not (self.base > 1 and self.offset >= 0):
            raise ValueError(
                f"`log_base` must be above 1 and `log_offset` at least 0, found {self.base} and {self.offset}."
            )

    @classmethod
    def stored(cls, bulk: AnnData) -> Self | None:
        """Return the logarithm that `pp.combine` was told of."""
        return cls(**bulk.uns[KEY]) if KEY in bulk.uns else None

    def store(self, bulk: AnnData) -> None:
        """Keep it with the bulk, of whose values it is true in whatever MuData."""
        bulk.uns[KEY] = asdict(self)

    def undone(self, values: np.ndarray) -> Floats:
        """Return the linear values, as whole numbers if only rounding keeps them from being so."""
        linear = np.power(float(self.base), values, dtype=np.float64) - self.offset
        if linear.min() < -0.01 * self.offset:
            raise ValueError(
                f"The bulk goes down to {values.min():.3g}, which log{self.base:g}(x + {self.offset:g}) cannot give. "
                f"Pass the right `log_offset=` to `bd.pp.combine` ({self.base ** float(values.min()):.3g} would fit). "
                "Values that were centred or scaled cannot be used."
            )
        linear[linear < 1e-4 * self.offset] = 0
        small = linear[(linear > 0) & (linear < 100)]
        return np.rint(linear) if small.size and np.abs(small - np.rint(small)).max() < 0.02 else linear
