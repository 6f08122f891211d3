"""Take up a stored result again."""

import numpy as np

from backdecon._core.types import Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._store.results import load_signature


def stored_signature(inputs: Inputs, key: str) -> tuple[Ints, Floats]:
    """Return the positions among the shared genes of those that a result used, and its signature on them."""
    signature = load_signature(inputs.bulk, key)
    signature = signature[~signature.index.duplicated()]
    rows = signature.index.get_indexer(inputs.bulk.var_names)
    is_used = (rows >= 0) & (inputs.match.bulk_columns >= 0)
    genes, first = np.unique(inputs.match.bulk_columns[is_used], return_index=True)
    return genes, signature.to_numpy()[rows[is_used][first]]
