"""Which methods can run on which data."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Labels
from backdecon._inputs.inputs import Inputs
from backdecon._methods import METHODS
from backdecon._methods.contract import Fit, Method, Problem
from backdecon._tables.checks import aligned_fractions

UserMethod = Callable[[pd.DataFrame, pd.DataFrame], Any]


def methods() -> pd.DataFrame:
    """List the methods and their needs.

    Returns
    -------
    A row per method. ``needs`` is the least reference that it works with, ``genes`` the genes that it uses, ``unit``
    the bulk's unit that it prefers, ``needs_counts`` whether the cells must be raw counts, ``min_donors`` the number of
    donors in which each type must occur, ``fraction`` what it yields before conversion, and ``extra`` the optional
    dependency that it needs.

    Examples
    --------
    >>> import backdecon as bd
    >>> bd.tl.methods().loc["dwls", ["needs", "fraction"]].tolist()
    ['signature', 'rna']
    """
    columns = ["needs", "genes", "unit", "needs_counts", "min_donors", "fraction", "extra", "paper"]
    rows = {name: [getattr(method, column) for column in columns] for name, method in METHODS.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("method").fillna({"extra": ""})


def find_method(method: str | UserMethod) -> Method:
    """Look a method up by name, or wrap the user's function."""
    if callable(method):
        return _wrapped(method)
    if method not in METHODS:
        hint = " CIBERSORT's regression is 'nusvr'." if "cibersort" in str(method).lower() else ""
        raise ValueError(f"There is no method {method!r}. The methods are {listed(METHODS, 20)}.{hint}")
    return METHODS[method]


def unmet_need(method: Method, inputs: Inputs, types: Labels | None, donors: Labels | None) -> str | None:
    """Say what a method lacks, if anything, given the labels of the cells that it would learn from."""
    if types is None:
        return "labelled cells (`groupby=`)" if method.needs == "cells" else None
    if method.needs_counts and not inputs.cells.are_counts:
        return f"raw counts, and the cells in {inputs.cells.storage.slot} are normalised (see `layer=`)"
    if method.min_donors == 0:
        return None
    if donors is None:
        return "the cells' donors (`donor_key=`)"
    known = (types.codes >= 0) & (donors.codes >= 0)
    pairs = np.unique(types.codes[known] * len(donors.names) + donors.codes[known])
    n_donors = np.bincount(pairs // len(donors.names), minlength=len(types.names))
    lacking = [name for name, n in zip(types.names, n_donors, strict=True) if n < method.min_donors]
    return f"each type in {method.min_donors} donors, and {listed(lacking)} occur in fewer" if lacking else None


def require(method: Method, inputs: Inputs, types: Labels | None, donors: Labels | None) -> None:
    """Refuse a method whose needs are not met, naming those that would work."""
    if need := unmet_need(method, inputs, types, donors):
        usable = [name for name, other in METHODS.items() if not unmet_need(other, inputs, types, donors)]
        raise ValueError(f"The method {method.name!r} needs {need}. These would work: {listed(usable, 20)}.")


def _wrapped(function: UserMethod) -> Method:
    name = getattr(function, "__name__", type(function).__name__).strip("<>_")

    def fit(problem: Problem) -> Fit:
        bulk = pd.DataFrame(problem.bulk.T, columns=problem.genes, copy=True).rename(index=str)
        result = function(bulk, pd.DataFrame(problem.signature, problem.genes, problem.types, copy=True))
        if not isinstance(result, pd.DataFrame):
            result = pd.DataFrame(np.asarray(result), columns=problem.types)
        fractions = aligned_fractions(result, bulk.index, problem.types, f"The result of {name}")
        return Fit(fractions=fractions.to_numpy())

    return Method(name=name, fit=fit, needs="signature", fraction=getattr(function, "fraction", "rna"), paper="")
