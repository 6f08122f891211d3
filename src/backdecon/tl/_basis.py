"""What a method deconvolves against, and the one runner that poses its problem."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, warn
from backdecon._core.result import Estimate, Fraction
from backdecon._core.types import Floats, GeneGroups, Ints, Seed
from backdecon._inputs.gene_groups import stored_rule
from backdecon._inputs.inputs import Inputs
from backdecon._methods.contract import Method, Problem
from backdecon._methods.run import component_names, finish, fit_in_batches, name_components
from backdecon._reference.markers import select_markers
from backdecon._reference.reference import Reference
from backdecon._tables.labels import as_text

VARIABLE_GENES = 2000


@dataclass(frozen=True)
class Basis:
    """Labelled cells, a bare signature, or no more than a choice of genes."""

    genes: Ints
    """The shared genes that it covers."""
    markers: Ints
    """Positions in `genes`."""
    types: list[str] = field(default_factory=list)
    signature: Floats | None = None
    reference: Reference | None = None


@dataclass(frozen=True)
class Settings:
    """The arguments of a call that every method's run shares."""

    seed: int
    """Each run starts from it anew, so that a result does not depend on which other methods ran."""
    fraction: Fraction = "cell"
    cell_size: Mapping[Any, float] | None = None


def draw_seed(rng: Seed) -> int:
    """Reduce a seed or a generator to one number."""
    return int(np.random.default_rng(rng).integers(2**63))


def find_markers(inputs: Inputs, reference: Reference, types: list[str]) -> GeneGroups:
    """Select markers among all shared genes, by the rule that the user last chose."""
    rule = (inputs.sc is not None and stored_rule(inputs.sc)) or {}
    markers = select_markers(reference, types, inputs.units["counts"].expressed, **rule)
    if unmarked := [name for name in types if name not in markers.names]:
        warn(f"No shared gene is highest in the types {listed(unmarked)}, so they have no markers. Consider merging.")
    return markers


def basis_of_cells(
    inputs: Inputs, reference: Reference, types: list[str], genes: Ints, markers: GeneGroups | None
) -> Basis:
    """Describe cells that were summed over these genes. Without given markers, they must be all the shared genes."""
    markers = markers or find_markers(inputs, reference, types)
    return Basis(genes, pd.Index(genes).get_indexer(markers.genes), types, reference.mean, reference)


def basis_of_signature(inputs: Inputs, signature: Floats, types: list[str], genes: Ints) -> Basis:
    """Describe a signature in any unit. One factor brings it to the bulk's, on which some stopping rules depend."""
    factor = inputs.units["tpm"].per_million(genes).mean() / max(signature.mean(), np.finfo(float).tiny)
    return Basis(genes, np.arange(len(genes)), types, signature * factor)


def basis_of_bulk(inputs: Inputs, markers: GeneGroups | None) -> Basis:
    """Choose the genes for a reference-free run: the markers, or those that vary most."""
    if markers is not None:
        return Basis(markers.genes, np.arange(len(markers.genes)))
    expressed = np.flatnonzero(inputs.units["tpm"].expressed)
    # The offset keeps the counting noise of faint genes from passing for variation.
    spread = np.log(inputs.units["tpm"].per_million(expressed) + 10).var(axis=1)
    genes = np.sort(expressed[np.argsort(-spread, kind="stable")[:VARIABLE_GENES]])
    return Basis(genes, np.arange(len(genes)))


def pose(method: Method, inputs: Inputs, basis: Basis, seed: int, n_types: int | None = None) -> tuple[Problem, Ints]:
    """Return a method's checked problem, and the positions in the basis of its genes."""
    used = basis.markers if method.genes == "markers" else np.arange(len(basis.genes))
    reference_free = is_reference_free(method, basis, n_types)
    types = component_names(n_types or len(basis.types)) if reference_free else basis.types
    bulk = inputs.units[method.unit]
    problem = Problem(
        genes=inputs.genes.to_numpy()[basis.genes[used]],
        bulk=bulk.per_million(basis.genes[used]),
        depth=bulk.depth,
        types=types,
        signature=None if reference_free or basis.signature is None else basis.signature[used],
        reference=None if reference_free or basis.reference is None else basis.reference.select(used),
        rng=np.random.default_rng(seed),
    )
    _check_problem(problem, inputs.bulk.obs_names)
    return problem, used


def estimate(
    method: Method,
    inputs: Inputs,
    basis: Basis,
    settings: Settings,
    options: Mapping[str, Any],
    n_types: int | None = None,
) -> Estimate:
    """Run one method."""
    problem, used = pose(method, inputs, basis, settings.seed, n_types)
    cell_size = None if problem.signature is None else cell_sizes(settings.cell_size, basis.types)
    fit = fit_in_batches(method, problem, options)
    if (failed := ~(fit.fractions.sum(axis=1) > 0)).any():
        message = f"{method.name} found no fractions for the samples {listed(inputs.bulk.obs_names[failed])}"
        if failed.all():
            raise ValueError(f"{message}. Check that the reference and the bulk are of the same tissue.")
        warn(f"{message}, so theirs are NaN.")
        fit = replace(fit, fractions=np.where(failed[:, None], np.nan, fit.fractions))
    result = finish(method, problem, fit, basis.genes[used], settings.fraction, cell_size)
    if problem.signature is None and basis.signature is not None:
        return name_components(result, basis.signature[used], basis.types)
    return result


def is_reference_free(method: Method, basis: Basis, n_types: int | None) -> bool:
    """Tell whether the method will run without a signature."""
    if method.needs == "optional signature":
        return basis.signature is None or n_types is not None
    return method.needs == "nothing"


def cell_sizes(given: Mapping[Any, float] | None, types: list[str]) -> Floats | None:
    """Order the user's cell sizes by type."""
    if given is None:
        return None
    sizes = pd.Series(given, dtype=float).rename(as_text).reindex(types)
    if faulty := list(sizes.index[~(np.isfinite(sizes) & (sizes > 0))]):
        raise ValueError(f"`cell_size` needs a positive number for every type, and has none for {listed(faulty)}.")
    return sizes.to_numpy()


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
