"""Least squares for one predictor of interest, beside covariates."""

from typing import Any

import numpy as np

from backdecon._core.types import Floats

MIN_RESIDUAL_DF = 3


def fit_linear(response: Floats, predictor: Floats, covariates: Floats) -> Any:
    """Return statsmodels' fit, in which the predictor comes first. `covariates` may repeat each other, or be zero."""
    from scipy.linalg import orth
    from statsmodels.regression.linear_model import OLS

    basis = orth(covariates) if covariates.size else covariates
    return OLS(response, np.column_stack([predictor, basis]), hasconst=False).fit()


def with_intercept(covariates: Floats) -> Floats:
    """Add a column of ones."""
    return np.column_stack([covariates, np.ones(len(covariates))])
