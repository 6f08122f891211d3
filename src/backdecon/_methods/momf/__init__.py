"""MOMF: one factorisation of the cells' counts and the bulk, with shared profiles kept near the types' means."""

from typing import Literal, cast

import numpy as np
from scipy import sparse

from backdecon._core.types import MILLION, Floats
from backdecon._methods.contract import Fit, Method, Problem
from backdecon._methods.samples import by_sample
from backdecon._reference.reference import Reference

from .admm import solve_admm
from .cells import Projection
from .em import solve_em
from .prior import Prior, copies_per_cell

ROUNDS = 5_000
_CELLS_COMPARED = 3_000


def fit(
    problem: Problem, *, solver: Literal["em", "admm"] = "em", rounds: int = ROUNDS, max_gigabytes: float = 4
) -> Fit:
    """Run EM until it converges, for at most `rounds`, or ADMM for exactly that many within `max_gigabytes`."""
    reference = cast("Reference", problem.reference)
    if solver == "admm":
        return _fit_admm(problem, reference, rounds, max_gigabytes)

    # No type can have made the reads of a gene that no cell has.
    genes = np.flatnonzero(reference.counts.any(axis=1))
    reference = reference.select(genes)
    copies = copies_per_cell(problem.cells(max(_CELLS_COMPARED // len(problem.types), 50)), reference.n_cells)
    solution = solve_em(by_sample(problem.view, genes, np.float32), Prior.of(reference, copies), rounds)
    profiles = np.zeros((len(problem.genes), len(problem.types)))
    profiles[genes] = solution.profiles
    return _result(solution.fractions.T, profiles, objective=solution.objective, effective_reads=solution.weights)


def _fit_admm(problem: Problem, reference: Reference, rounds: int, max_gigabytes: float) -> Fit:
    if problem.depth is None:
        raise ValueError(
            "MOMF's solver 'admm' needs a bulk of raw counts. The default solver takes this bulk as it is."
        )
    n_genes, n_samples, n_cells = len(problem.genes), problem.view.n_samples, reference.n_cells.sum()
    # Eight bytes for each entry of the dense state, and two copies of the non-zero counts with their positions.
    gigabytes = (8 * (n_cells + n_samples) * n_genes + 16 * (reference.n_detected.sum() + n_samples * n_genes)) / 1e9
    if gigabytes > max_gigabytes:
        raise ValueError(
            f"MOMF's solver 'admm' would hold {gigabytes:.3g} GB for {n_cells:,} cells, {n_samples:,} samples and "
            f"{n_genes:,} genes, over the limit of {max_gigabytes:g} GB. Use the default solver, fewer cells or genes "
            "(`bd.pp.momf_genes`), or raise `max_gigabytes=`."
        )
    bulk = sparse.csr_array(problem.bulk.T * problem.depth[:, None] / MILLION, dtype=np.float32)
    data = sparse.vstack([bulk, problem.cells(n_cells).counts], format="csr")
    grand_total = reference.counts.sum()
    loadings, profiles, residual = solve_admm(data, reference.counts.T / grand_total * MILLION, rounds)
    # The published panel pools each type's cells, so that it grows with their number and the loadings shrink.
    pooled = reference.totals / grand_total
    return _result(loadings[:n_samples] * pooled, np.maximum(profiles.T, 0) / pooled, residual=residual)


def _result(fractions: Floats, profiles: Floats, **details: Floats) -> Fit:
    return Fit(fractions=fractions, signature=profiles, loadings=Projection(profiles), details=details)


METHOD = Method(
    name="momf",
    fit=fit,
    needs="cells",
    fraction="rna",
    paper="Sun et al., Cells 8:1161 (2019)",
    genes="all",
    unit="counts",
    needs_counts=True,
    needs_single_cells=True,
)
