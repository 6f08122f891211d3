"""The one runner: it sets any method its problem, and turns the fit into a result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction, convert
from backdecon._core.messages import listed, progress, warn
from backdecon._core.threads import thread_map
from backdecon._core.types import Floats, Ints, Seed
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.sizes import COUNTED_SIZES
from backdecon._reference.reference import Reference
from backdecon._reference.sampling import sample_cells
from backdecon._store.results import Result

from .components import component_names, name_components
from .contract import Fit, Method, Problem

SAMPLES_PER_BATCH = 250
INTERVAL = (0.05, 0.95)


def draw_seed(rng: Seed) -> int:
    """Reduce a seed or a generator to one number."""
    return int(np.random.default_rng(rng).integers(2**63))


def run_method(
    method: Method,
    inputs: Inputs,
    reference: Reference | None,
    markers: Ints,
    *,
    seed: int,
    options: Mapping[str, Any] | None = None,
    fraction: Fraction = "cell",
    n_types: int | None = None,
) -> Result:
    """Run a method on the markers, which are positions among the shared genes, or on all of the reference's genes.

    Each run starts anew from `seed`, so that a result does not depend on which other methods ran.
    """
    genes = markers if method.genes == "markers" or reference is None else inputs.positions(reference)
    if reference is not None and genes is markers:
        reference = reference.select(pd.Index(inputs.positions(reference)).get_indexer(genes))
    is_free = method.needs == "nothing" or (method.needs == "optional signature" and n_types is not None)
    if is_free or reference is None:
        n_types = n_types or (0 if reference is None else len(reference.types))
        problem = make_problem(method, inputs, None, genes, seed, n_types)
        result = _result(method, problem, _fit(method, problem, options, inputs), genes, None, fraction)
        return result if reference is None else name_components(result, reference.mean, reference.types)
    problem = make_problem(method, inputs, reference, genes, seed)
    return _result(method, problem, _fit(method, problem, options, inputs), genes, reference, fraction)


def make_problem(
    method: Method, inputs: Inputs, reference: Reference | None, genes: Ints, seed: int, n_types: int = 0
) -> Problem:
    """Check and align the arrays. `genes` are the reference's, as positions among the shared ones."""
    bulk, labels = inputs.units[method.unit], None if reference is None else reference.labels
    problem = Problem(
        genes=inputs.genes.to_numpy()[genes],
        bulk=bulk.per_million(genes),
        samples=inputs.bulk.obs_names.to_numpy(),
        depth=bulk.depth,
        types=component_names(n_types) if reference is None else reference.types,
        signature=None if reference is None else reference.mean,
        reference=None if reference is None or reference.kind == "signature" else reference,
        rng=np.random.default_rng(seed),
        sample_cells=None if labels is None else partial(sample_cells, inputs.cells.select(genes), labels),
    )
    _check_problem(problem, inputs.bulk.obs_names)
    return problem


def cell_loadings(key: str, inputs: Inputs, result: Result | None) -> dict[str, Floats]:
    """Return the slot of the cells' embedding, from a method that gives one."""
    if result is None or result.loadings is None:
        return {}
    return {f"obsm/X_{key}": inputs.cells.select(result.genes).project(result.loadings)}


def _fit(method: Method, problem: Problem, options: Mapping[str, Any] | None, inputs: Inputs) -> Fit:
    fit = _fit_in_batches(method, problem, options or {})
    if not (failed := ~(fit.fractions.sum(axis=1) > 0)).any():
        return fit
    message = f"{method.name} found no fractions for the samples {listed(inputs.bulk.obs_names[failed])}"
    if failed.all():
        raise ValueError(f"{message}. Check that the reference and the bulk are of the same tissue.")
    warn(f"{message}, so theirs are NaN.")
    return replace(fit, fractions=np.where(failed[:, None], np.nan, fit.fractions))


def _fit_in_batches(method: Method, problem: Problem, options: Mapping[str, Any]) -> Fit:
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
        per_sample={name: np.concatenate([fit.per_sample[name] for fit in fits]) for name in fits[0].per_sample},
        # A separable method's arrays of details have a row per sample.
        details={
            name: np.concatenate([fit.details[name] for fit in fits]) if np.ndim(value) else value
            for name, value in fits[0].details.items()
        },
    )


def _result(
    method: Method, problem: Problem, fit: Fit, genes: Ints, reference: Reference | None, wanted: Fraction
) -> Result:
    """Convert a fit to the wanted kind of fraction, if cell sizes allow; the result says which kind it is."""
    size, size_source = (None, "") if reference is None else (reference.cell_size, reference.size_source)
    if fit.cell_size is not None and size_source == COUNTED_SIZES:
        size = fit.cell_size
    # A method with sizes of its own reports cells of those sizes, which need not be the best that are known.
    given: Fraction = "rna" if fit.cell_size is not None and method.fraction == "cell" else method.fraction
    kind = given if given == "neither" or size is None else wanted

    def converted(fractions: Floats) -> Floats:
        return convert(convert(fractions, method.fraction, given, fit.cell_size), given, kind, size)

    signature = problem.signature if fit.signature is None else fit.signature
    assert signature is not None, "a method without a signature returns its own"
    bounds = () if fit.draws is None else np.quantile(converted(fit.draws), INTERVAL, axis=0)
    return Result(
        method=method.name,
        types=problem.types,
        fractions=converted(fit.fractions),
        fraction=kind,
        genes=genes,
        signature=signature,
        own_signature=fit.signature is not None,
        reference_free=reference is None,
        cell_size=None if kind == "neither" else size,
        size_source=size_source,
        per_sample={**dict(zip(("lower", "upper"), bounds, strict=False)), **fit.per_sample},
        loadings=fit.loadings,
        details=fit.details,
    )


def _check_problem(problem: Problem, samples: pd.Index) -> None:
    n_genes, n_samples = problem.bulk.shape
    n_types = len(problem.types)
    if n_genes < n_types:
        raise ValueError(
            f"Only {n_genes} gene(s) are left for {n_types} types: {listed(problem.genes)}. "
            "Give more markers, or data sets that share more genes."
        )
    if (empty := ~problem.bulk.any(axis=0)).any():
        raise ValueError(f"The samples {listed(samples[empty])} are zero in all {n_genes:,} genes used. Remove them.")
    if problem.signature is None:
        if not 2 <= n_types <= n_samples:
            raise ValueError(
                f"A reference-free method needs from 2 types up to as many as there are samples; found {n_types} "
                f"types and {n_samples} sample(s). Set `n_types`, or use a method that takes a reference."
            )
    elif (silent := ~problem.signature.any(axis=0)).any():
        names = np.array(problem.types)[silent]
        raise ValueError(f"The types {listed(names)} are zero in all {n_genes:,} genes used. Give markers for them.")
