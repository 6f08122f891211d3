"""One model per type: linear regression of a trait, and Cox regression of survival."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import progress
from backdecon._core.types import Bools, Floats

from .clinical import check_outcome, is_collinear, read_covariates, read_numbers, read_survival, standardised
from .fractions import is_constant, without_dust, zeros_note
from .significance import with_adjusted

MIN_RESIDUAL_DF = 3
MIN_PRESENT = 30
"""A type that is zero in most samples is tested only if this many have it."""
NEWTON_STEPS = 40


class Effect(NamedTuple):
    """The coefficient of a standardised fraction with its 95% interval, or why there is none."""

    effect: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan
    note: str = ""


def trait_table(fractions: pd.DataFrame, trait: pd.Series, covariates: pd.DataFrame) -> pd.DataFrame:
    """Regress a trait on each type's fraction and the covariates."""
    values = read_numbers(trait, " To compare groups, use `bd.tl.differences`.")
    if np.ptp(values) == 0:
        raise ValueError(f"{trait.name!r} is {values[0]:g} in every sample, so there is nothing to explain.")
    design = read_covariates(covariates)
    needed = design.shape[1] + 2 + MIN_RESIDUAL_DF
    if len(values) < needed:
        raise ValueError(f"Too few samples: {len(values)} have all values, and with these covariates {needed} must.")
    check_outcome(trait.name, values, design, covariates)
    return _per_type(fractions, design, partial(_linear_effect, values))


def cox_table(fractions: pd.DataFrame, time: pd.Series, event: pd.Series, covariates: pd.DataFrame) -> pd.DataFrame:
    """Regress the hazard on each type's fraction and the covariates."""
    design = read_covariates(covariates)
    times, events = read_survival(time, event, design.shape[1] + 1)
    check_outcome(time.name, times, design, covariates)
    check_outcome(event.name, events.astype(float), design, covariates)
    *_, null_likelihood = _fit_cox(times, events, np.column_stack([np.zeros(len(times)), design]))
    table = _per_type(fractions, design, partial(_cox_effect, times, events, null_likelihood))
    table[["effect", "lower", "upper"]] = np.exp(table[["effect", "lower", "upper"]])
    table.insert(2, "n_events", events.sum())
    return table.rename(columns={"effect": "hazard_ratio"})


def _per_type(fractions: pd.DataFrame, design: Floats, fit: Callable[[Floats], Effect]) -> pd.DataFrame:
    values = without_dust(fractions.to_numpy(float))
    table = pd.DataFrame([_effect(fraction, design, fit) for fraction in progress(values.T, "Types")])
    sd = values.std(axis=0, ddof=1)
    about = pd.DataFrame({"type": fractions.columns, "n": len(values), "sd": sd, "slope": table["effect"] / sd})
    return with_adjusted(about.join(table))


def _effect(fraction: Floats, design: Floats, fit: Callable[[Floats], Effect]) -> Effect:
    if is_constant(fraction):
        return Effect(note=f"not tested: {fraction[0]:.3g} in every sample")
    zeros = zeros_note(fraction)
    if zeros and np.count_nonzero(fraction) < MIN_PRESENT:
        return Effect(note=f"not tested: {zeros}")
    if is_collinear(fraction, design):
        return Effect(note="not tested: collinear with the covariates")
    effect = fit(np.column_stack([standardised(fraction), design]))
    return effect._replace(note=effect.note or zeros)


def _linear_effect(trait: Floats, design: Floats) -> Effect:
    from scipy.stats import t
    from statsmodels.regression.linear_model import OLS

    fit = OLS(trait, np.column_stack([design, np.ones(len(trait))])).fit()
    # The classical error is too small where the trait's spread grows with the fraction, and HC3 where both are
    # skewed; the larger one holds in either case. HC3 is spelled out since statsmodels divides by zero for a sample
    # that is alone in its category.
    pseudo_inverse = fit.model.pinv_wexog
    leverage = np.einsum("ij,ji->i", fit.model.exog, pseudo_inverse)
    hc3 = np.linalg.norm(pseudo_inverse[0] * fit.resid / np.maximum(1 - leverage, 1e-8))
    effect, error = fit.params[0], max(fit.bse[0], hc3, np.finfo(float).eps * trait.std())
    margin = t.ppf(0.975, fit.df_resid) * error
    return Effect(effect, effect - margin, effect + margin, 2 * t.sf(abs(effect) / error, fit.df_resid))


def _cox_effect(times: Floats, events: Bools, null_likelihood: float, design: Floats) -> Effect:
    from scipy.stats import norm

    effect, error, likelihood = _fit_cox(times, events, design)
    if np.isnan(effect):
        return Effect(note="not tested: the events are separated perfectly, so the hazard ratio has no finite estimate")
    # With a skewed fraction, Wald's test finds too many harmful types and the likelihood ratio too many protective
    # ones. The error is widened until it gives the larger of their p-values.
    if (ratio := 2 * (likelihood - null_likelihood)) > 1e-6:
        error = max(error, abs(effect) / np.sqrt(ratio))
    margin = norm.ppf(0.975) * error
    return Effect(effect, effect - margin, effect + margin, 2 * norm.sf(abs(effect) / error))


def _fit_cox(times: Floats, events: Bools, design: Floats) -> tuple[float, float, float]:
    """Return the first coefficient and its standard error, NaN if it diverges, and the log partial likelihood.

    `PHReg.fit` never shortens a step that overshoots. It also cannot tell a fraction that diverges from a category
    without events, whose coefficient diverges and does no harm.
    """
    from statsmodels.duration.hazard_regression import PHReg

    model = PHReg(times, design, status=events, ties="efron")
    coefficients = np.zeros(design.shape[1])
    likelihood = model.loglike(coefficients)
    with np.errstate(all="ignore"):
        for _ in range(NEWTON_STEPS):
            score, information = model.score(coefficients), -model.hessian(coefficients)
            if not np.isfinite([score, *information]).all():
                break
            covariance = np.linalg.pinv(information, rcond=1e-14, hermitian=True)
            step = covariance @ score
            if score @ step < 1e-10:
                if abs(step[0]) < 1e-3 and information[0, 0] > 1e-6 and covariance[0, 0] > 0:
                    return coefficients[0] + step[0], np.sqrt(covariance[0, 0]), likelihood
                break
            while not likelihood - 1e-9 <= (reached := model.loglike(coefficients + step)) < np.inf:
                step /= 2
            coefficients, likelihood = coefficients + step, reached
    return np.nan, np.nan, likelihood
