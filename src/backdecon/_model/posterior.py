"""P(type | cell), calibrated by one temperature."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from backdecon._types import Floats, Ints

MAX_TEMPERATURE = 1000
CELLS_FOR_TEMPERATURE = 20_000


def log_posterior(log_likelihood: Floats, prior: Floats, temperature: float = 1) -> Floats:
    """Return cells x types. A temperature of T counts the genes as T times fewer independent witnesses."""
    return log_softmax(log_likelihood / temperature + np.log(prior), axis=1)


def fit_temperature(log_likelihood: Floats, prior: Floats, types: Ints) -> float:
    """Return the temperature, at least 1, under which the known types are most probable."""
    some = slice(None, None, max(1, len(types) // CELLS_FOR_TEMPERATURE))
    log_likelihood, prior, types = log_likelihood[some], prior[some], types[some]

    def loss(log_temperature: float) -> float:
        return -log_posterior(log_likelihood, prior, np.exp(log_temperature))[np.arange(len(types)), types].mean()

    best = minimize_scalar(loss, bounds=(0, np.log(MAX_TEMPERATURE)), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(best.x)) if best.fun < loss(0) else 1.0


def cell_priors(composition: Floats, subtypes: Ints) -> Floats:
    """Return each cell's P(type | subtype). A cell of unknown subtype gets the mean of the others."""
    weights = np.bincount(subtypes[subtypes >= 0], minlength=len(composition))
    return np.vstack([composition, weights @ composition / weights.sum()])[subtypes]
