"""BayesPrism: reads are allocated to cell states, the profiles adapt to the cohort, and reads are allocated again.

The original's Gibbs sampler is replaced by the fixed point of its expected update.
"""

from typing import NamedTuple, cast

import numpy as np
from scipy.special import wrightomega

from backdecon._core.fractions import normalised
from backdecon._core.messages import listed
from backdecon._core.types import MILLION, Bools, Floats, Ints
from backdecon._matrix.bulk import Matrix, dense
from backdecon._reference.reference import Reference
from backdecon._solvers.batches import each_batch, map_batches
from backdecon._solvers.poisson import PoissonMixture

from .contract import Fit, Method, Problem
from .samples import by_sample

_OUTLIER_SHARE = 0.01
_OUTLIER_SAMPLES = 0.1
_PROFILE_FLOOR = 1e-8
_PRIOR_VARIANCE = 2.0**2
_LARGEST_LOG_CHANGE = 20
_TOLERANCE = 1e-4  # in log-likelihood: a hundredth of a standard deviation of the posterior
_BATCH = 25


class PrismFit(NamedTuple):
    """Shares of the reads of the given genes. A sample without reads gets zeros."""

    fractions: Floats
    """Samples x types."""
    states: Floats
    """Samples x states, from the first stage."""


def bayesprism(
    counts: Floats, state_type: Ints, bulk: Matrix, *, update: bool = True, malignant: int | Ints | None = None
) -> PrismFit:
    """Fit the bulk's counts, given the pooled counts of the cell states, genes x states, and each state's type."""
    membership, n_samples = np.eye(state_type.max() + 1)[state_type], bulk.shape[1]
    phi = profiles(counts)
    by_state = PoissonMixture(phi, _TOLERANCE)

    def first_stage(batch: slice) -> tuple[Floats, Floats | float]:
        samples = dense(bulk[:, batch].T).copy()
        reads = by_state(samples)
        return reads, reads.T @ np.divide(samples, reads @ phi.T, out=samples) if update else 0.0

    parts, pull = [], np.zeros(phi.T.shape)
    for reads, own_pull in each_batch(first_stage, n_samples, _BATCH, "bayesprism"):
        parts.append(reads)
        pull += own_pull
    states, has_reads = np.concatenate(parts), bulk.sum(axis=0)[:, None] > 0
    types = states @ membership
    if update and has_reads.any():
        prior, allocated = profiles(counts @ membership).T.copy(), membership.T @ (phi.T * pull)
        psi = np.hstack(map_batches(lambda k: _adapt(prior[k].T, allocated[k].T), len(prior), 1, "Adapting"))
        by_type = PoissonMixture(psi, _TOLERANCE)

        def second_stage(batch: slice) -> Floats:
            samples, mixture = dense(bulk[:, batch].T).copy(), by_type
            if malignant is not None:
                own, ratio = psi.copy(), samples.T / (phi @ states[batch].T)
                for k in np.ravel(malignant):
                    own[:, [k]] = profiles(ratio * (phi @ (states[batch] * (state_type == k)).T))
                mixture = PoissonMixture(own, _TOLERANCE)
            return mixture(samples, states[batch] @ membership)

        types = np.concatenate(map_batches(second_stage, n_samples, _BATCH if malignant is None else 1, "bayesprism"))
    return PrismFit(normalised(types, axis=1) * has_reads, normalised(states, axis=1) * has_reads)


def kept_genes(counts: Floats, bulk: Matrix) -> Bools:
    """Mark the genes that the cells express and that do not dominate the bulk, which is in counts per million."""
    return counts.any(axis=1) & ((bulk > _OUTLIER_SHARE * MILLION).mean(axis=1) <= _OUTLIER_SAMPLES)


def profiles(counts: Floats) -> Floats:
    """Normalise each column, and put a floor under those that hold a zero."""
    phi = normalised(counts, axis=0)
    return np.where(phi.all(axis=0), phi, normalised(phi * (1 - _PROFILE_FLOOR * len(phi)) + _PROFILE_FLOOR, axis=0))


def _adapt(phi: Floats, reads: Floats) -> Floats:
    """Return, for each type, the ψ ∝ φ exp(γ) that maximises ``Σ reads log ψ - |γ|² / 2σ²``."""
    # At the optimum, γ/σ² + c φ exp(γ) = reads for each gene, and Σγ = 0. Wright's ω solves the former for a given c.
    # The sum is then a falling, concave function of log c, on which Newton's method cannot fail.
    log_expected = np.log(_PRIOR_VARIANCE * phi * reads.sum(axis=0))
    for _ in range(100):
        fitted = wrightomega(log_expected + _PRIOR_VARIANCE * reads)
        gamma = np.log(fitted) - log_expected
        step = gamma.sum(axis=0) / (fitted / (1 + fitted)).sum(axis=0)
        if np.abs(step).max() < 1e-9:
            break
        log_expected += step
    return np.where(np.abs(gamma).max(axis=0) > _LARGEST_LOG_CHANGE, phi, normalised(fitted, axis=0))


def state_counts(reference: Reference) -> tuple[Floats, Ints]:
    """Return the pooled counts of the cell states and each state's type. Without states, each type is one."""
    if reference.states is None:
        return reference.counts, np.arange(len(reference.n_cells))
    return reference.states.counts, reference.states.type


def usable_genes(problem: Problem, bulk: Matrix) -> Bools:
    """Return `kept_genes`, unless they leave a type without reads."""
    counts = cast("Reference", problem.reference).counts
    genes = kept_genes(counts, bulk)
    if lost := [problem.types[k] for k in np.flatnonzero(counts[genes].sum(axis=0) == 0)]:
        raise ValueError(
            f"BayesPrism leaves out genes that exceed {_OUTLIER_SHARE:.0%} of the bulk's reads, and {listed(lost)} "
            f"express none of the other {genes.sum():,}. Give it the whole transcriptome, or use another method."
        )
    return genes


def fit(problem: Problem, *, update: bool = True, malignant: str | None = None) -> Fit:
    """Run BayesPrism, counting each sample as a million reads.

    `update=False` stops after the first stage. Each malignant type gets a profile for each sample; the option
    `malignant` names one for this method alone.
    """
    if malignant is not None and str(malignant) not in problem.types:
        raise ValueError(f"malignant={malignant!r} is not a cell type. Choose one of {listed(problem.types, 20)}.")
    names = problem.malignant if malignant is None else [str(malignant)]
    if names and not update:
        raise ValueError("`malignant` acts only on the update of the profiles. Leave it out, or pass update=True.")
    reference = cast("Reference", problem.reference)
    bulk = by_sample(problem.view, np.arange(len(problem.genes)), np.float64).T
    genes = usable_genes(problem, bulk)
    counts, state_type = state_counts(reference)
    tumour = np.flatnonzero(np.isin(problem.types, names)) if names else None
    result = bayesprism(counts[genes], state_type, bulk[genes], update=update, malignant=tumour)
    # The shares are of the kept genes, which hold a different part of each type's RNA.
    return Fit(fractions=result.fractions * reference.totals / reference.counts[genes].sum(axis=0))


METHOD = Method(
    name="bayesprism",
    fit=fit,
    needs="cells",
    fraction="rna",
    paper="Chu et al., Nature Cancer 3:505 (2022)",
    genes="all",
    unit="counts",
    needs_counts=True,
    models_malignant=True,
)
