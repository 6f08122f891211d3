"""P(type | cell), calibrated by one temperature."""

import numpy as np
from scipy.special import log_softmax

from backdecon._core.types import Floats, Ints

MAX_TEMPERATURE = 1000
CELLS_PER_STEP = 8192


def log_posterior(log_likelihood: Floats, prior: Floats, temperature: float = 1) -> Floats:
    """Return cells x types. A temperature of T counts the genes as T times fewer independent witnesses."""
    return log_softmax(log_likelihood / temperature + np.log(prior), axis=1)


def posterior(log_likelihood: Floats, prior: Floats, temperature: float) -> Floats:
    """Return cells x types in single precision, with no other array of that size on the way."""
    probabilities = np.empty(log_likelihood.shape, np.float32)
    for start in range(0, len(prior), CELLS_PER_STEP):
        rows = slice(start, start + CELLS_PER_STEP)
        probabilities[rows] = np.exp(log_posterior(log_likelihood[rows], prior[rows], temperature))
    return probabilities


def fit_temperature(log_likelihood: Floats, prior: Floats, types: Ints) -> float:
    """Return the temperature, at least 1, under which the known types are most probable."""
    from scipy.optimize import minimize_scalar

    def loss(log_temperature: float) -> float:
        return -log_posterior(log_likelihood, prior, np.exp(log_temperature))[np.arange(len(types)), types].mean()

    best = minimize_scalar(loss, bounds=(0, np.log(MAX_TEMPERATURE)), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(best.x)) if best.fun < loss(0) else 1.0


def cell_priors(composition: Floats, subtypes: Ints) -> Floats:
    """Return each cell's P(type | subtype). A cell of unknown subtype gets the mean of the others."""
    weights = np.bincount(subtypes[subtypes >= 0], minlength=len(composition))
    return np.vstack([composition, weights @ composition / weights.sum()])[subtypes]
