"""Whether a gene changed at all once composition is taken out: a moderated t-test that trusts the reference little."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtr

from backdecon._core.types import Floats

from .mixture import CohortMixture
from .regression import FLAT, eliminate, free_residuals

_STRAY_SD = 0.5
"""A type may have this much more or less of a gene than the reference says, in units of the tissue's level."""
_STRAY_BACKGROUND = 3
"""The cells that the reference lacks may supply any amount, and take any from the types that stood in for them."""
_OUTLIER = 2.5
"""Residuals are cut at this many standard deviations, so that no sample decides a test alone."""


class Screen(NamedTuple):
    """A row for each gene."""

    change: Floats
    """In the whole tissue."""
    variance: Floats
    z: Floats
    """Standard normal if nothing changed. The columns look for a change in each type, and last in the whole tissue."""

    @classmethod
    def fit(cls, mixture: CohortMixture) -> Self:
        """Regress the residuals of the fit without a change on the variable, allowing for other levels of the types."""
        genes, design = mixture.genes, mixture.design
        shares, residuals, _ = mixture.explained()
        n_genes, n_types, n_samples = shares.shape
        root, n_tests = np.sqrt(genes.weights), n_types + 1
        squares, prior_squares = (genes.weights * residuals**2).sum(axis=1), genes.scale * genes.scale_freedom
        limit = _OUTLIER * np.sqrt(squares / n_samples)[:, None] / root
        clipped = np.clip(residuals, -limit, limit)
        # What the levels have explained is put back, to be paid for under their prior.
        fitted = np.einsum("gk,gks->gs", mixture.level - genes.level, shares)
        usual = mixture.amounts.mean(axis=0) / mixture.amounts.sum(axis=1).mean()
        usual[-1] = _STRAY_BACKGROUND
        stray = shares * (usual / shares.mean(axis=2))[:, :, None]
        terms = np.concatenate(
            [
                shares * design.variable,
                np.broadcast_to(design.variable, (n_genes, 1, n_samples)),
                np.stack([clipped + fitted, residuals + fitted], axis=1),
                shares,
                stray,
                np.broadcast_to(design.columns, (n_genes, *design.columns.shape)),
            ],
            axis=1,
        )
        terms = design.within_subjects(terms, genes.weights[:, None]) * root[:, None]
        precision = np.full((n_genes, 2 * n_types + len(design.columns)), FLAT)
        precision[:, :n_types], precision[:, n_types : 2 * n_types] = 1 / genes.level_variance, _STRAY_SD**-2
        scale = (squares + prior_squares) / (design.freedom + genes.scale_freedom)
        gram = eliminate(terms @ terms.mT, n_tests + 2, precision * scale[:, None])

        diagonal, freedom = np.einsum("gii->gi", gram), (design.freedom - 1 + genes.scale_freedom)[:, None]
        information = np.maximum(diagonal[:, :n_tests], 1e-12)

        def regress(response: int) -> tuple[Floats, Floats]:
            change = gram[:, :n_tests, response] / information
            left = np.maximum(diagonal[:, [response]] - change**2 * information, 0)
            return change, (left + prior_squares[:, None]) / freedom / information

        change, variance = regress(n_tests)
        z = np.sign(change) * -ndtri(np.maximum(stdtr(freedom, -np.abs(change) / np.sqrt(variance)), 1e-300))
        variable = free_residuals(np.broadcast_to(design.variable, residuals.shape), genes.weights, design)
        skewness = _skewness(variable * root) * _skewness(clipped * root) / np.sqrt(n_samples)
        change, variance = regress(n_tests + 1)
        return cls(change[:, -1], variance[:, -1], _unskewed(z, skewness[:, None]))


def _skewness(values: Floats) -> Floats:
    centred = values - values.mean(axis=1, keepdims=True)
    squares = centred * centred
    return (squares * centred).mean(axis=1) / (squares.mean(axis=1) ** 1.5 + 1e-30)


def _unskewed(z: Floats, skewness: Floats) -> Floats:
    """Draw in the long tail that a small group and a skewed gene give, by Wilson and Hilferty's cube root."""
    towards = np.maximum(skewness * np.sign(z), 1e-6)
    return np.sign(z) * np.minimum(6 / towards * (np.cbrt(1 + towards * np.abs(z) / 2) - 1) + towards / 6, np.abs(z))
