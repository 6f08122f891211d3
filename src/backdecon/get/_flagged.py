"""What a result could not tell: the samples that it left out, and the types that it could not divide."""

import numpy as np
import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._store.reading import find_result
from backdecon._store.results import FLAGS


@documented
def flagged(mdata: MuData, key: str | None = None, *, bulk_mod: str = "bulk") -> pd.Series:
    """Return the samples that a result left out, and why.

    A failed library, or a sample of another tissue than the rest, has no fractions and no influence on the others.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(bulk_mod)s

    Returns
    -------
    The reason in words for each such sample. It is empty if all samples were used.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.get.flagged(mdata).empty
    True
    """
    stored = find_result(mdata, key, bulk_mod)
    flags = stored.flags()
    reasons = [FLAGS[flag] for flag in flags[flags > 0]]
    return pd.Series(reasons, stored.bulk.obs_names[flags > 0], dtype=object, name="reason")


@documented
def tree(mdata: MuData, key: str | None = None, *, bulk_mod: str = "bulk") -> pd.DataFrame:
    """Return how the default method grouped the types, and which of them it could not tell apart.

    Parameters
    ----------
    %(mdata)s
    %(key)s
    %(bulk_mod)s

    Returns
    -------
    A row per type. Branches and groups are named by their types, joined by ``" + "``.

    ``branch``
        The types that were fitted as one first, because they are close or because your `tree` joins them.
    ``group``
        The types that too few genes separate. Pass this column as `type_map` to :func:`backdecon.get.proportions`.
    ``divided``
        False for a type in a group of several. Only the group's sum was measured, and the type's part of it is its
        part of the group's cells in the reference.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bool(bd.get.tree(mdata)["divided"].all())
    True
    """
    stored = find_result(mdata, key, bulk_mod)
    details, types = stored.record["details"], pd.Series(stored.known_types, stored.known_types)
    if "groups" not in details:
        raise KeyError(f"The result {stored.key!r} has no tree. `bd.tl.deconvolve` builds one with method='robust'.")
    branches, groups = np.asarray(details["branches"]), np.asarray(details["groups"])
    table = pd.DataFrame(index=pd.Index(types.index, name="type"))
    table["branch"], table["group"] = (types.groupby(by).transform(" + ".join) for by in (branches, groups))
    return table.assign(divided=np.bincount(groups)[groups] == 1)
