"""Run any method: in batches where it allows, then name its components and convert its fractions."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from backdecon._core.fractions import convert, normalised
from backdecon._core.messages import listed, progress
from backdecon._core.result import Estimate, Fraction
from backdecon._core.threads import thread_map
from backdecon._core.types import Floats, Ints

from .contract import Fit, Method, Problem

SAMPLES_PER_BATCH = 250
INTERVAL = (0.05, 0.95)


def check_options(method: Method, options: Mapping[str, Any]) -> None:
    """Refuse options that the method does not have, and a method whose extra is missing."""
    known = list(inspect.signature(method.fit).parameters)[1:]
    if unknown := [name for name in options if name not in known]:
        raise TypeError(
            f"The method {method.name!r} has no option {listed(unknown)}. Its options: {listed(known, 20)}."
        )
    if method.extra is not None and find_spec(method.extra) is None:
        raise ImportError(f"The method {method.name!r} needs {method.extra}. Install it: `pip install {method.extra}`.")


def fit_in_batches(method: Method, problem: Problem, options: Mapping[str, Any]) -> Fit:
    """Fit, keeping the memory of a large cohort bounded and its progress visible."""
    n_samples = problem.bulk.shape[1]
    if not method.separable or n_samples <= SAMPLES_PER_BATCH:
        return method.fit(problem, **options)

    def fit_batch(start: int) -> Fit:
        samples = slice(start, start + SAMPLES_PER_BATCH)
        depth = None if problem.depth is None else problem.depth[samples]
        return method.fit(replace(problem, bulk=np.ascontiguousarray(problem.bulk[:, samples]), depth=depth), **options)

    starts = range(0, n_samples, SAMPLES_PER_BATCH)
    fits = list(progress(thread_map(fit_batch, starts), method.name, len(starts)))
    draws = [fit.draws for fit in fits if fit.draws is not None]
    return replace(
        fits[0],
        fractions=np.concatenate([fit.fractions for fit in fits]),
        draws=np.concatenate(draws, axis=1) if draws else None,
        # A separable method's arrays of details have a row per sample.
        details={
            name: np.concatenate([fit.details[name] for fit in fits]) if np.ndim(value) else value
            for name, value in fits[0].details.items()
        },
    )


def finish(
    method: Method, problem: Problem, fit: Fit, genes: Ints, wanted: Fraction, cell_size: Floats | None
) -> Estimate:
    """Convert a fit to the wanted kind of fraction, if cell sizes allow; the estimate says which kind it is."""
    own_size = fit.cell_size
    if own_size is None and problem.reference is not None and problem.signature is not None:
        own_size = problem.reference.cell_size
    size = own_size if cell_size is None else cell_size
    kind = method.fraction if method.fraction == "neither" or size is None else wanted

    def converted(fractions: Floats) -> Floats:
        if method.fraction == "cell" and own_size is not None:
            return convert(convert(fractions, "cell", "rna", own_size), "rna", kind, size)
        return convert(fractions, method.fraction, kind, size)

    signature = problem.signature if fit.signature is None else fit.signature
    assert signature is not None, "a method without a signature returns its own"
    return Estimate(
        method=method.name,
        types=problem.types,
        fractions=converted(fit.fractions),
        fraction=kind,
        genes=genes,
        signature=signature,
        own_signature=fit.signature is not None,
        cell_size=None if kind == "neither" else size,
        interval=None if fit.draws is None else np.quantile(converted(fit.draws), INTERVAL, axis=0),
        loadings=fit.loadings,
        details=fit.details,
    )


def component_names(n: int) -> list[str]:
    """Name the components of a reference-free method."""
    return [f"component {k + 1}" for k in range(n)]


def name_components(estimate: Estimate, signature: Floats, types: list[str]) -> Estimate:
    """Match unnamed components with types one to one, by which genes each holds more of than the others do."""

    def specificity(profiles: Floats) -> Floats:
        shares = normalised(normalised(profiles.T + 1e-12).T)
        centred = shares - shares.mean(axis=0)
        return centred / (np.linalg.norm(centred, axis=0) + 1e-12)

    matched_types, matched = linear_sum_assignment(specificity(signature).T @ specificity(estimate.signature), True)
    order = [*matched, *(k for k in range(len(estimate.types)) if k not in matched)]
    names = [types[k] for k in matched_types] + component_names(len(order))[len(matched) :]
    return replace(
        estimate, types=names, fractions=estimate.fractions[:, order], signature=estimate.signature[:, order]
    )
