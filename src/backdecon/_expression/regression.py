"""Each gene as a mixture of the types' levels, fitted on the log scale for a batch of genes at once.

    log y_s = log Σ_k p_sk exp(l_k + δ_k x_s) + z_sᵀ γ + e_s

The amounts p are given. The levels l are normal about the reference's, and the changes δ are normal about zero. The
coefficients γ of the covariates z, among them the platform's factor, are free. The noise e has known weights and a
scale with an inverse-gamma prior, which is integrated out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple, Self, cast

import numpy as np

from backdecon._core.types import Floats, Ints

CHANGE_SD = 1.5
"""Of the prior on a natural-log change under which genes are fitted."""
FLAT = 1e-6
_MOST_STEPS = 12
_LONGEST_STEP = 1.5
_CONVERGED = 0.05


@dataclass(frozen=True)
class Terms:
    """What is known of the samples, apart from their composition."""

    variable: Floats
    """Centred, and scaled so that two groups lie one apart."""
    covariates: Floats
    """Samples x columns, without a constant."""
    subjects: Ints | None = None
    """The number of samples of each subject, which stand together. Each subject has a free level of each gene."""

    @property
    def columns(self) -> Floats:
        """The terms with free coefficients, terms x samples."""
        constant = np.ones((int(self.subjects is None), len(self.variable)))
        return np.vstack([constant, self.covariates.T])

    @property
    def freedom(self) -> int:
        """The degrees of freedom that the covariates and subjects leave."""
        return len(self.variable) - len(self.columns) - (0 if self.subjects is None else len(self.subjects))

    @property
    def with_variable_free(self) -> Self:
        """The same, with the variable among the covariates."""
        if not self.variable.any():
            return self
        return replace(self, covariates=np.column_stack([self.covariates, self.variable]))

    def within_subjects(self, values: Floats, weights: Floats) -> Floats:
        """Subtract each subject's weighted mean along the last axis."""
        if self.subjects is None:
            return values
        means = self.subject_sums(values * weights) / self.subject_sums(weights)
        return values - means.repeat(self.subjects, axis=-1)

    def subject_sums(self, values: Floats) -> Floats:
        """Sum each subject's samples along the last axis."""
        sizes = cast("Ints", self.subjects)
        if np.ptp(sizes):
            return np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=-1)
        # Several times as fast, for pairs.
        return reduce(np.add, (values[..., j :: sizes[0]] for j in range(sizes[0])))


@dataclass(frozen=True)
class GeneData:
    """The data and the priors of some genes, which are the first axis of each array."""

    logged: Floats
    """Genes x samples."""
    weights: Floats
    """Genes x samples."""
    level: Floats
    """Genes x types: the prior's mean."""
    level_variance: Floats
    scale: Floats
    """The prior's guess at the noise variance of a value of weight one."""
    scale_freedom: Floats
    """How many samples that guess is worth."""

    def __getitem__(self, rows: slice | Ints) -> Self:
        return replace(self, **{name: values[rows] for name, values in vars(self).items()})


class GeneFit(NamedTuple):
    """The mode of each gene's posterior, and the normal approximation there."""

    level: Floats
    """Genes x types."""
    change: Floats
    """Genes x changes."""
    variance: Floats
    """Genes x the levels and then the changes."""
    evidence: Floats
    """The log marginal likelihood, less a constant of the gene."""


def shares_of_gene(level: Floats, amounts: Floats) -> tuple[Floats, Floats]:
    """Return the share of a gene's RNA that each type supplies, genes x types x samples, and the log of their sum."""
    parts = np.exp(level, dtype=np.float32)[:, :, None] * np.ascontiguousarray(amounts.T, dtype=np.float32)
    total = parts.sum(axis=1)
    parts /= total[:, None]
    return parts, np.log(total)


def fit_genes(
    genes: GeneData, amounts: Floats, design: Terms, changing: Sequence[slice | Ints], start: Floats
) -> GeneFit:
    """Fit by Gauss-Newton steps from the levels `start`. Each of `changing` is the types in which a change acts."""
    n_genes, n_types = start.shape
    n_own = n_types + len(changing)
    centre = np.pad(genes.level, [(0, 0), (0, len(changing))])
    precision = np.pad(1 / genes.level_variance, [(0, 0), (0, len(changing))], constant_values=CHANGE_SD**-2)
    mode = np.pad(start, [(0, 0), (0, len(changing))]).astype(float)
    variance, evidence = np.empty_like(mode), np.empty(n_genes)
    best, pace = np.full(n_genes, np.inf), np.ones(n_genes)
    accepted, step, active = mode.copy(), np.zeros_like(mode), np.arange(n_genes)
    for _ in range(_MOST_STEPS):
        own = genes[active]
        gram = _gram(own, amounts, design, changing, mode[active])
        offset, freedom = mode[active] - centre[active], own.scale_freedom + design.freedom
        squares = own.scale * own.scale_freedom + np.maximum(gram[:, -1, -1], 0)
        loss = freedom * np.log(squares) + (precision[active] * offset**2).sum(axis=1)
        gram *= (freedom / squares)[:, None, None]
        gradient, hessian = gram[:, :n_own, -1] - precision[active] * offset, gram[:, :n_own, :n_own]
        np.einsum("gii->gi", hessian)[:] += precision[active]
        covariance = np.linalg.inv(hessian)
        newton = np.einsum("gij,gj->gi", covariance, gradient)
        gain = (newton * gradient).sum(axis=1)

        improved = loss < best[active]
        is_done = improved & (gain < _CONVERGED)
        kept = active[improved]
        volume = np.linalg.slogdet(hessian)[1] - np.log(precision[active]).sum(axis=1)
        best[kept], accepted[kept] = loss[improved], mode[kept]
        evidence[kept] = -(loss - gain * is_done + volume)[improved] / 2
        variance[kept] = np.einsum("gii->gi", covariance)[improved]
        step[kept] = (newton / np.maximum(np.abs(newton).max(axis=1, keepdims=True) / _LONGEST_STEP, 1))[improved]
        pace[active] = np.where(improved, np.minimum(1, 1.5 * pace[active]), pace[active] / 3)
        accepted[active[is_done]] += step[active[is_done]]
        if not len(active := active[~is_done]):
            break
        mode[active] = accepted[active] + pace[active, None] * step[active]
    return GeneFit(accepted[:, :n_types], accepted[:, n_types:], variance, evidence)


def _gram(genes: GeneData, amounts: Floats, design: Terms, changing: Sequence[slice | Ints], mode: Floats) -> Floats:
    """Return the weighted products of the derivatives and, last, the residual, with the free terms taken out."""
    (n_samples, n_types), columns = amounts.shape, design.columns
    n_own, variable = mode.shape[1], design.variable.astype(np.float32)
    terms = np.empty((len(mode), n_own + 1 + len(columns), n_samples), np.float32)
    parts = terms[:, :n_types]
    levels = np.exp(mode[:, :n_types], dtype=np.float32)
    np.multiply(levels[:, :, None], np.ascontiguousarray(amounts.T, dtype=np.float32), out=parts)
    for j, types in enumerate(changing, start=n_types):
        factor = np.exp(np.clip(mode[:, j, None].astype(np.float32) * variable, -20, 20))
        parts[:, types] *= factor[:, None]
        terms[:, j] = parts[:, types].sum(axis=1) * variable
    total, root = parts.sum(axis=1), np.sqrt(genes.weights)
    residual = genes.logged - np.log(total)
    terms[:, :n_own] *= (root / total)[:, None]
    terms[:, n_own] = (residual - residual.mean(axis=1, keepdims=True)) * root
    terms[:, n_own + 1 :] = columns.astype(np.float32) * root[:, None]
    gram = (terms @ terms.mT).astype(float)
    if design.subjects is not None:
        # Each subject's free level takes its part of the products.
        terms *= (root / np.sqrt(design.subject_sums(genes.weights)).repeat(design.subjects, axis=1))[:, None]
        sums = design.subject_sums(terms)
        gram -= sums @ sums.mT
    return eliminate(gram, n_own + 1)


def eliminate(gram: Floats, n_kept: int, precision: Floats | float = FLAT) -> Floats:
    """Integrate all but the first terms out of each gene's products, under normal priors of this precision."""
    rest, cross = gram[:, n_kept:, n_kept:].copy(), gram[:, n_kept:, :n_kept]
    np.einsum("gii->gi", rest)[:] += precision
    return gram[:, :n_kept, :n_kept] - cross.mT @ (np.linalg.inv(rest) @ cross)


def free_residuals(values: Floats, weights: Floats, design: Terms) -> Floats:
    """Return what the covariates and subjects leave of each gene's values, genes x samples."""
    values = design.within_subjects(values, weights)
    columns = design.within_subjects(design.columns[None], weights[:, None])
    weighted = columns * weights[:, None]
    gram = weighted @ columns.mT + FLAT * np.eye(columns.shape[1])
    return values - (np.linalg.solve(gram, weighted @ values[:, :, None]).mT @ columns)[:, 0]
