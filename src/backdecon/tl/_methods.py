"""The table of methods."""

import pandas as pd

from backdecon._methods import METHODS


def methods() -> pd.DataFrame:
    """List the methods and their needs.

    Returns
    -------
    A row per method. ``needs`` is the least reference that it works with, ``genes`` the genes that it uses, ``unit``
    the bulk's unit that it prefers, ``needs_counts`` whether the cells must be raw counts, ``needs_single_cells``
    whether a saved reference is not enough, ``min_donors`` the number of donors in which each type must occur,
    ``fraction`` what it yields before conversion, and ``extra`` the optional dependency that it needs.

    Examples
    --------
    >>> import backdecon as bd
    >>> bd.tl.methods().loc["dwls", ["needs", "fraction"]].tolist()
    ['signature', 'rna']
    """
    columns = [
        "needs",
        "genes",
        "unit",
        "needs_counts",
        "needs_single_cells",
        "min_donors",
        "fraction",
        "extra",
        "paper",
    ]
    rows = {name: [getattr(method, column) for column in columns] for name, method in METHODS.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("method").fillna({"extra": ""})
