"""When a type's fractions can carry a test."""

import numpy as np

from backdecon._core.types import Floats

ZERO = 1e-6
"""Less than a cell in a million: iterative methods approach zero without reaching it."""
MIN_PRESENT = 30


def without_dust(fractions: Floats) -> Floats:
    """Set to zero what differs from it only by a solver's tolerance."""
    return np.where(fractions < ZERO, 0, fractions)


def is_constant(fraction: Floats) -> bool:
    """Tell whether a type has one fraction in all samples."""
    return bool(np.ptp(fraction) < ZERO)


def is_too_rare(fraction: Floats) -> bool:
    """Tell whether a regression would rest on the few samples that have a type at all."""
    return bool(np.count_nonzero(fraction) < min(MIN_PRESENT, len(fraction) / 2))


def zeros_note(fraction: Floats) -> str:
    """Say so if a type is absent from most samples."""
    n_zeros = np.count_nonzero(fraction == 0)
    return f"zero in {n_zeros:,} of {len(fraction):,} samples" if n_zeros > len(fraction) / 2 else ""


def joined_notes(*notes: str) -> str:
    """Join those that are not empty."""
    return "; ".join(filter(None, notes))
