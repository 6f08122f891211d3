"""Which methods can run, on which reference and with which options."""

import inspect
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Annotated, Any, Literal, get_args, get_origin

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._reference.reference import Reference
from backdecon._tables.checks import aligned_fractions

from . import METHODS
from .contract import Fit, Method, Problem

UserMethod = Callable[[pd.DataFrame, pd.DataFrame], Any]

_OPTION_TYPES: dict[object, Any] = {int: Integral, float: Real, bool: bool | np.bool_, str: str}


def find_method(method: str | UserMethod) -> Method:
    """Look a method up by name, or wrap the user's function."""
    if callable(method):
        return _wrapped(method)
    if method not in METHODS:
        hint = " CIBERSORT's regression is 'nusvr'." if "cibersort" in str(method).lower() else ""
        raise ValueError(f"There is no method {method!r}. The methods are {listed(METHODS, 20)}.{hint}")
    return METHODS[method]


def check_options(method: Method, options: Mapping[str, Any]) -> None:
    """Refuse options that the method does not have or whose values it would refuse only once it runs."""
    known = dict(list(inspect.signature(method.fit).parameters.items())[1:])
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"The method {method.name!r} has no option {listed(unknown)}. Its options: {listed(known, 20)}."
        )
    for name, value in options.items():
        kind = known[name].annotation
        if get_origin(kind) is Literal and value not in get_args(kind):
            raise ValueError(
                f"The method {method.name!r} has no {name} {value!r}. Pass one of {listed(get_args(kind))}."
            )
        if not isinstance(value, _OPTION_TYPES.get(kind, object)):
            raise TypeError(f"The option `{name}` of {method.name!r} takes a {kind.__name__}, found {value!r}.")
        if kind in (int, float) and not value > 0:
            raise ValueError(f"Found {name}={value}; pass a positive number, such as {known[name].default:,}.")
        if get_origin(kind) is Annotated:
            check_installed(method)
            get_args(kind)[1](value)


def check_installed(method: Method) -> None:
    """Refuse a method whose extra is missing."""
    if method.extra is not None and find_spec(method.extra) is None:
        raise ImportError(f"The method {method.name!r} needs {method.extra}. Install it: `pip install {method.extra}`.")


def unmet_need(method: Method, reference: Reference | None) -> str | None:
    """Say what a method lacks, if anything."""
    if method.needs != "cells":
        return None
    if reference is None or reference.kind == "signature":
        return "labelled cells (`groupby=`)"
    if method.needs_single_cells and reference.labels is None:
        return "single cells, and a saved reference or purified samples hold only sums"
    if method.needs_counts and not reference.are_counts:
        return "raw counts, and the cells are normalised (see `layer=`)"
    if method.min_donors == 0:
        return None
    if reference.donors is None:
        return "the cells' donors (`donor_key=`)"
    lacking = [
        name for name, n in zip(reference.types, reference.donors.n_donors, strict=True) if n < method.min_donors
    ]
    return f"each type in {method.min_donors} donors, and {listed(lacking)} occur in fewer" if lacking else None


def require(method: Method, reference: Reference | None) -> None:
    """Refuse a method whose needs are not met, naming those that would work."""
    if need := unmet_need(method, reference):
        usable = [name for name, other in METHODS.items() if not unmet_need(other, reference)]
        raise ValueError(f"The method {method.name!r} needs {need}. These would work: {listed(usable, 20)}.")


def _wrapped(function: UserMethod) -> Method:
    name = getattr(function, "__name__", type(function).__name__).strip("<>_")

    def fit(problem: Problem) -> Fit:
        bulk = pd.DataFrame(problem.bulk.T, problem.samples, problem.genes, copy=True)
        result = function(bulk, pd.DataFrame(problem.signature, problem.genes, problem.types, copy=True))
        if not isinstance(result, pd.DataFrame):
            result = pd.DataFrame(np.asarray(result), columns=problem.types)
        if result.index.equals(pd.RangeIndex(len(bulk))):  # rows without names are in the bulk's order
            result = result.set_axis(bulk.index)
        fractions = aligned_fractions(result, bulk.index, problem.types, f"The result of {name}")
        return Fit(fractions=fractions.to_numpy())

    return Method(name=name, fit=fit, needs="signature", fraction=getattr(function, "fraction", "rna"), paper="")
