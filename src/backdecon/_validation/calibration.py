"""Correct each type's scale, from measured samples or from cells that are a fair sample."""

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.types import Floats, Ints

NOISE = 0.05
"""The error that is left in the square root of a calibrated fraction."""
SCALE_SPREAD = 0.4
"""The prior standard deviation of a scale's logarithm."""
CONTRAST_SPREAD = 0.25
"""The same for the contrast."""
_FLOOR = 1e-12


def calibrated(fractions: Floats, scales: Floats, contrast: float = 1) -> Floats:
    """Multiply each type by its scale, after raising its ratio to the cohort's mean to the power `contrast`."""
    mean = np.nanmean(fractions, axis=0) + _FLOOR
    return normalised(scales * mean * (fractions / mean) ** contrast)


def from_measured(fractions: Floats, rows: Ints, membership: Floats, measured: Floats) -> tuple[Floats, float]:
    """Return the scales and the contrast that bring these rows to the measured fractions.

    `membership` is types x measured types. Types that were measured together share a scale.
    """
    from scipy.optimize import least_squares

    mean, is_estimated = np.nanmean(fractions, axis=0) + _FLOOR, ~np.isnan(fractions[rows, 0])
    ratios, measured = fractions[rows[is_estimated]] / mean, measured[is_estimated]

    def errors(logs: Floats) -> Floats:
        weights = np.exp(membership @ logs[:-1]) * mean * ratios ** np.exp(logs[-1])
        misfit = (np.sqrt(normalised(weights @ membership + _FLOOR)) - np.sqrt(measured)) / NOISE
        # A sample that is far off in all types, such as a mislabelled one, counts with a Cauchy loss.
        squared = (misfit**2).mean(axis=1, keepdims=True) / 4 + _FLOOR
        misfit *= np.sqrt(np.log1p(squared) / squared)
        return np.concatenate([misfit.ravel(), logs[:-1] / SCALE_SPREAD, logs[-1:] / CONTRAST_SPREAD])

    logs = least_squares(errors, np.zeros(membership.shape[1] + 1)).x
    return np.exp(membership @ logs[:-1]), float(np.exp(logs[-1]))


def from_cells(fractions: Floats, subtypes: Ints, n_cells: Floats) -> tuple[Floats, float]:
    """Return the scales that maximise the backward likelihood of labelled cells, counted as subtypes x types.

    With the types known, only the factor P(type | subtype) depends on the scales: the mean over a subtype's samples.
    Samples of subtype -1 take no part, nor do those that the method failed on. The contrast is left at one.
    """
    from scipy.optimize import minimize

    is_estimated = ~np.isnan(fractions[:, 0])
    fractions, subtypes = fractions[is_estimated], subtypes[is_estimated]
    averaging = normalised((subtypes == np.arange(len(n_cells))[:, None]).astype(float))

    def loss(logs: Floats) -> tuple[float, Floats]:
        shares = normalised(fractions * np.exp(logs))
        prior = averaging @ shares + _FLOOR
        pull = shares * (averaging.T @ (n_cells / prior))
        gradient = logs / SCALE_SPREAD**2 - (pull - shares * pull.sum(axis=1, keepdims=True)).sum(axis=0)
        value = logs @ logs / (2 * SCALE_SPREAD**2) - (n_cells * np.log(prior)).sum()
        return value / n_cells.sum(), gradient / n_cells.sum()

    options = {"ftol": 1e-14, "gtol": 1e-9}
    return np.exp(minimize(loss, np.zeros(fractions.shape[1]), jac=True, method="L-BFGS-B", options=options).x), 1
