"""The tree of types, as a few ways to group them, each finer than the last."""

import numpy as np

from backdecon._core.types import Bools, Floats, Ints

from .genes import LEAST_FOLD
from .profiles import Molecules

SAME = 3
"""Types are not told apart if their certain log fold changes add up to less: one clear marker, or a few weak ones."""
CLOSE = 12
"""Types under this sum are fitted as one branch first, which is then divided among them."""
STATES = 0.06
"""So are types within this cosine distance, as a type's states are. With enough cells any difference is certain."""
LINEAGES = 0.25
"""A tissue's furthest types are at least so far apart. Where all types are more alike, smaller differences count."""
STANDARD_ERRORS = 2.2
"""Of each of two profiles. Together that is three of their difference, which chance seldom exceeds."""
_ABUNDANT = 100  # per million; fainter genes count less in the distance, being mostly noise


def groupings(molecules: Molecules, given: list[Ints], is_malignant: Bools) -> list[Ints]:
    """Return each type's group at each depth of the tree, from the top. The last groups cannot be divided.

    `given` are the branches of the user's tree at each depth, or -1. The profiles build the rest, among siblings.
    """
    siblings = np.unique(np.array([is_malignant, *given]), axis=1, return_inverse=True)[1].ravel()
    scale = float(np.clip((1 - _likeness(_products(molecules)).min()) / LINEAGES, 0, 1))
    same = _joined(molecules, np.arange(len(siblings)), siblings, SAME, LEAST_FOLD**scale)
    close = _joined(molecules, same, siblings, CLOSE * scale, LEAST_FOLD**scale, STATES * scale)
    depths = [np.where(branches < 0, close, len(close) + branches) for branches in given]
    # Malignant types are one branch wherever they hang, since only their sum is what the others leave.
    depths = [_renumbered(np.where(is_malignant, -1, groups)) for groups in [*depths, close]]
    by_size = {groups.max(): groups for groups in depths if groups.any()} | {same.max(): same}
    return list(by_size.values())


def _joined(molecules: Molecules, groups: Ints, walls: Ints, least: float, fold: float, near: float = -np.inf) -> Ints:
    """Join groups with their nearest neighbour, the nearest first, if it is that near or too little sets it apart."""
    overall, pooled = molecules.overall(), molecules.pooled(groups)
    low, high = pooled.profiles(overall).log_bounds(STANDARD_ERRORS)
    products, groups = _products(pooled), groups.copy()
    side = walls[np.unique(groups, return_index=True)[1]]
    may_join = (side[:, None] == side) & ~np.eye(len(side), dtype=bool)
    differ = np.zeros_like(may_join)
    while True:
        likeness = np.where(may_join, _likeness(products), -np.inf)
        nearest = likeness.argmax(axis=1)
        for k in np.argsort(-likeness.max(axis=1), kind="stable"):
            j = nearest[k]
            if not may_join[k, j] or differ[k, j]:
                continue
            if 1 - likeness[k, j] < near or _evidence(low[[k, j]] - high[[j, k]], fold) < least:
                break
            differ[k, j] = differ[j, k] = True
        else:
            return _renumbered(groups)
        groups[groups == k] = j
        low[j], high[j] = molecules.pooled((groups == j) - 1).profiles(overall).log_bounds(STANDARD_ERRORS)
        products[j] += products[k]
        products[:, j] += products[:, k]
        may_join[k] = may_join[:, k] = differ[j] = differ[:, j] = False


def _products(molecules: Molecules) -> Floats:
    """Return the inner products of the types' counts, less what noise adds to a type's product with itself."""
    counts, depth = molecules.counts, molecules.depth
    weights = 1 / (np.sqrt(1 / depth @ counts**2 / depth.sum()) + _ABUNDANT)
    scaled = counts * weights
    products = scaled @ scaled.T
    noise = np.maximum(molecules.variance, counts) @ weights**2
    # The noise of a few cells is itself too uncertain to be taken out in full.
    return products - np.diag(np.minimum(noise, 0.7 * products.diagonal()))


def _likeness(products: Floats) -> Floats:
    norms = np.sqrt(products.diagonal())
    return products / norms / norms[:, None]


def _evidence(log_folds: Floats, fold: float) -> float:
    return float(np.maximum(log_folds - np.float32(np.log(fold)), 0).sum())


def _renumbered(groups: Ints) -> Ints:
    """Count the groups from zero, in the order of their first types."""
    _, first, inverse = np.unique(groups, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse]
