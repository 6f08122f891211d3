"""Split the cells in two, so that none is both learnt from and scored."""

import numpy as np

from backdecon._core.types import Bools, Ints

ATTEMPTS = 50


def split_cells(types: Ints, subtypes: Ints, rng: np.random.Generator) -> Bools:
    """Hold out half of each type in each subtype. Cells that lack either label are never held out."""
    known = rng.permutation(np.flatnonzero((types >= 0) & (subtypes >= 0)))
    known = known[np.argsort(types[known].astype(int) * (subtypes.max() + 1) + subtypes[known], kind="stable")]
    # Counting on through the subtypes spreads the odd cells evenly, and each type's first cell is learnt from.
    place_in_type = np.arange(len(known)) - np.searchsorted(types[known], types[known])
    held_out = np.zeros(len(types), bool)
    held_out[known] = place_in_type % 2 == 1
    return held_out


def split_donors(types: Ints, subtypes: Ints, donors: Ints, rng: np.random.Generator) -> Bools | None:
    """Hold out half of each subtype's donors; None unless every subtype is on both sides and every type is learnt."""
    known = (types >= 0) & (subtypes >= 0) & (donors >= 0)
    has_subtype = _occurs(donors[known], subtypes[known], subtypes.max() + 1)
    has_type = _occurs(donors[known], types[known], types.max() + 1)
    if has_subtype.sum(axis=0).min() < 2:
        return None
    for _ in range(ATTEMPTS):
        is_held = np.zeros(len(has_subtype), bool)
        surplus = np.zeros(has_subtype.shape[1], int)
        for donor in rng.permutation(len(has_subtype)):
            is_held[donor] = surplus[has_subtype[donor]].sum() > 0
            surplus[has_subtype[donor]] += -1 if is_held[donor] else 1
        if all(side.any(axis=0).all() for side in (has_subtype[is_held], has_subtype[~is_held], has_type[~is_held])):
            held_out = np.zeros(len(types), bool)
            held_out[known] = is_held[donors[known]]
            return held_out
    return None


def _occurs(donors: Ints, labels: Ints, n_labels: int) -> Bools:
    occurs = np.zeros((donors.max(initial=0) + 1, n_labels), bool)
    occurs[donors, labels] = True
    return occurs
