"""The one runner: it sets any method its problem, and turns the fit into a result."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction, convert
from backdecon._core.messages import listed, progress
from backdecon._core.threads import n_threads, thread_map
from backdecon._core.types import Floats, Ints, Seed
from backdecon._inputs.inputs import Inputs
from backdecon._matrix.sizes import COUNTED_SIZES
from backdecon._reference.reference import Reference
from backdecon._reference.sampling import sample_cells
from backdecon._store.results import UNKNOWN, Flag, Result

from .components import component_names, name_components
from .contract import Fit, Method, Problem
from .robust.mixture import measure_known
from .robust.remainder import Known
from .screening import flagged

SAMPLES_PER_BATCH = 250
ASSUMED_SIZES = "the assumption that malignant cells hold more RNA than the others, and those alike"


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
    unknown: bool = False,
) -> Result:
    """Run a method on the markers, which are positions among the shared genes, or on all of the reference's genes.

    Each run starts anew from `seed`, so that a result does not depend on which other methods ran. The method never sees
    the samples that are flagged in `inputs`. `unknown` is measured on all of the reference's genes, for any method.
    """
    genes = markers if method.genes == "markers" or reference is None else inputs.positions(reference)
    inputs, known = _without_empty(inputs, method, genes), None
    if reference is not None and unknown:
        known = measure_known(reference, inputs.view(inputs.positions(reference))).checked("unknown=True")
    if reference is not None and genes is markers:
        reference = reference.select(pd.Index(inputs.positions(reference)).get_indexer(genes))
    given = None if is_reference_free(method, n_types) else reference
    n_types = n_types or (0 if reference is None else len(reference.types))
    problem = make_problem(method, inputs, given, genes, seed, n_types)
    fit = _fit_in_batches(method, problem, options or {})
    result = _result(method, problem, fit, genes, given, fraction, known)
    if given is None and reference is not None:
        result = name_components(result, reference.mean, reference.types)
    return _with_all_samples(result, inputs)


def is_reference_free(method: Method, n_types: int | None) -> bool:
    """Tell whether a method runs without the reference's profiles, even if there are any."""
    return method.needs == "nothing" or (method.needs == "optional signature" and n_types is not None)


def make_problem(
    method: Method, inputs: Inputs, reference: Reference | None, genes: Ints, seed: int, n_types: int = 0
) -> Problem:
    """Check and align the arrays of the samples that are not flagged. `genes` are positions among the shared ones."""
    view, labels = inputs.view(genes, method.unit), None if reference is None else reference.labels
    problem = Problem(
        genes=inputs.genes.to_numpy()[genes],
        view=view,
        samples=inputs.bulk.obs_names.to_numpy()[view.samples],
        types=component_names(n_types) if reference is None else reference.types,
        signature=None if reference is None else reference.mean,
        reference=None if reference is None or reference.kind == "signature" else reference,
        malignant=() if reference is None else reference.malignant,
        rng=np.random.default_rng(seed),
        sample_cells=None if labels is None else partial(sample_cells, inputs.cells.select(genes), labels),
    )
    _check_problem(problem)
    return problem


def cell_loadings(key: str, inputs: Inputs, result: Result | None) -> dict[str, Floats]:
    """Return the slot of the cells' embedding, from a method that gives one."""
    if result is None or result.loadings is None:
        return {}
    return {f"obsm/X_{key}": inputs.cells.select(result.genes).project(result.loadings)}


def _without_empty(inputs: Inputs, method: Method, genes: Ints) -> Inputs:
    """Flag the samples that are zero in all of these genes."""
    view = inputs.view(genes, method.unit)
    empty = view.samples[view.sums() == 0]
    if len(empty) == view.n_samples:
        raise ValueError(f"Every sample is zero in all {len(genes):,} genes used: {listed(inputs.genes[genes])}.")
    return flagged(inputs, empty, Flag.EMPTY)


def _fit_in_batches(method: Method, problem: Problem, options: Mapping[str, Any]) -> Fit:
    """Fit, keeping the memory of a large cohort bounded and its progress visible."""
    if not method.separable or problem.view.n_samples <= SAMPLES_PER_BATCH:
        return method.fit(problem, **options)

    def fit_batch(start: int) -> Fit:
        return method.fit(replace(problem, view=problem.view.take(slice(start, start + SAMPLES_PER_BATCH))), **options)

    starts = range(0, problem.view.n_samples, SAMPLES_PER_BATCH)
    # A few batches cannot keep the threads busy, so those are then left to the method's own, smaller batches.
    apply = thread_map if len(starts) >= 4 * n_threads() else map
    fits = list(progress(apply(fit_batch, starts), method.name, len(starts)))
    return replace(
        fits[0],
        fractions=np.concatenate([fit.fractions for fit in fits]),
        per_sample={name: np.concatenate([fit.per_sample[name] for fit in fits]) for name in fits[0].per_sample},
        # A separable method's arrays of details have a row per sample.
        details={
            name: np.concatenate([fit.details[name] for fit in fits]) if np.ndim(value) else value
            for name, value in fits[0].details.items()
        },
    )


def _result(
    method: Method,
    problem: Problem,
    fit: Fit,
    genes: Ints,
    reference: Reference | None,
    wanted: Fraction,
    known: Known | None,
) -> Result:
    """Convert a fit to the wanted kind of fraction, if cell sizes allow; the result says which kind it is."""
    size, size_source = (None, "") if reference is None else (reference.cell_size, reference.size_source)
    if fit.cell_size is not None and size_source == COUNTED_SIZES:
        size = fit.cell_size
    elif fit.cell_size is not None and size is None and problem.malignant:
        size, size_source = fit.cell_size, ASSUMED_SIZES
    # A method with sizes of its own reports cells of those sizes, which need not be the best that are known.
    given: Fraction = "rna" if fit.cell_size is not None and method.fraction == "cell" else method.fraction
    kind = given if given == "neither" or size is None else wanted
    fractions = np.where(fit.fractions.sum(axis=1, keepdims=True) > 0, fit.fractions, np.nan)
    fractions = convert(convert(fractions, method.fraction, given, fit.cell_size), given, kind, size)

    types, uncertainty, per_sample, details = problem.types, fit.uncertainty, dict(fit.per_sample), dict(fit.details)
    if uncertainty is not None and size is not None and kind == "cell":
        uncertainty = uncertainty.scaled(fit.fractions, 1 / size)
    if known is not None:
        # The unknown cells are taken to be as large as the known ones, so that their share is the same in both kinds.
        types, rest = [*types, UNKNOWN], known.unknown + 0 * fractions[:, 0]
        fractions = np.column_stack([fractions * (1 - rest[:, None]), rest])
        uncertainty = uncertainty and uncertainty.with_rest(rest, known.error)
    if uncertainty is not None:
        lower, upper = uncertainty.bounds(fractions, np.eye(len(types)))
        per_sample |= {"lower": lower, "upper": upper, "noise": uncertainty.noise}
        details |= {"relative_covariance": uncertainty.relative, "absolute_covariance": uncertainty.absolute}

    signature = problem.signature if fit.signature is None else fit.signature
    assert signature is not None, "a method without a signature returns its own"
    return Result(
        method=method.name,
        types=types,
        fractions=fractions,
        fraction=kind,
        genes=genes,
        signature=signature,
        own_signature=fit.signature is not None,
        reference_free=reference is None,
        cell_size=None if kind == "neither" else size,
        size_source=size_source,
        per_sample=per_sample,
        loadings=fit.loadings,
        details=details,
    )


def _with_all_samples(result: Result, inputs: Inputs) -> Result:
    """Flag the samples that the method could not fit, and give every flagged sample a row of NaN."""
    used, is_unfitted = inputs.view(result.genes).samples, np.isnan(result.fractions).any(axis=1)
    if is_unfitted.all():
        raise ValueError(
            f"{result.method} found no fractions for any sample. Check that the reference and the bulk are of the same "
            "tissue."
        )
    flags = flagged(inputs, used[is_unfitted], Flag.UNFITTED).flags
    if flags is None or not flags.any():
        return result

    def padded(values: np.ndarray) -> Floats:
        rows = np.full((len(flags), *values.shape[1:]), np.nan)
        rows[used] = values
        return rows

    per_sample = {name: padded(values) for name, values in result.per_sample.items()}
    return replace(result, fractions=padded(result.fractions), per_sample=per_sample | {"flag": flags})


def _check_problem(problem: Problem) -> None:
    n_genes, n_samples = len(problem.genes), problem.view.n_samples
    n_types = len(problem.types)
    if n_genes < n_types:
        raise ValueError(
            f"Only {n_genes} gene(s) are left for {n_types} types: {listed(problem.genes)}. "
            "Give more markers, or data sets that share more genes."
        )
    if problem.signature is None:
        if not 2 <= n_types <= n_samples:
            raise ValueError(
                f"A reference-free method needs from 2 types up to as many as there are samples; found {n_types} "
                f"types and {n_samples} sample(s). Set `n_types`, or use a method that takes a reference."
            )
    elif (silent := ~problem.signature.any(axis=0)).any():
        names = np.array(problem.types)[silent]
        raise ValueError(f"The types {listed(names)} are zero in all {n_genes:,} genes used. Give markers for them.")
