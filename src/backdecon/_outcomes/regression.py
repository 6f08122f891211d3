"""One model per type: linear regression of a trait, and Cox regression of survival."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.types import Floats

from .clinical import check_outcome, is_collinear, read_covariates, read_numbers, read_survival, standardised
from .cox import PartialLikelihood
from .fractions import is_constant, is_too_rare, joined_notes, without_dust, zeros_note
from .linear import MIN_RESIDUAL_DF, fit_linear, with_intercept
from .significance import with_adjusted


class Effect(NamedTuple):
    """A coefficient with its 95% interval, or why there is none."""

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
    table = _per_type(fractions, design, partial(cox_effect, PartialLikelihood(times, events)))
    table[["effect", "lower", "upper"]] = np.exp(table[["effect", "lower", "upper"]])
    table.insert(2, "n_events", events.sum())
    return table.rename(columns={"effect": "hazard_ratio"})


def _per_type(fractions: pd.DataFrame, design: Floats, fit: Callable[[Floats], Effect]) -> pd.DataFrame:
    values = without_dust(fractions.to_numpy(float))
    table = pd.DataFrame([_effect(fraction, design, fit) for fraction in values.T])
    sd = values.std(axis=0, ddof=1)
    about = pd.DataFrame({"type": fractions.columns, "n": len(values), "sd": sd, "slope": table["effect"] / sd})
    return with_adjusted(about.join(table))


def _effect(fraction: Floats, design: Floats, fit: Callable[[Floats], Effect]) -> Effect:
    if is_constant(fraction):
        return Effect(note=f"not tested: {fraction[0]:.3g} in every sample")
    zeros = zeros_note(fraction)
    if is_too_rare(fraction):
        return Effect(note=f"not tested: {zeros}")
    if is_collinear(fraction, design):
        return Effect(note="not tested: collinear with the covariates")
    effect = fit(np.column_stack([standardised(fraction), design]))
    return effect._replace(note=joined_notes(effect.note, zeros))


def _linear_effect(trait: Floats, design: Floats) -> Effect:
    from statsmodels.stats.diagnostic import het_breuschpagan

    fraction, covariates = design[:, 0], with_intercept(design[:, 1:])
    fit, note = fit_linear(trait, fraction, covariates), ""
    # A sample that is alone in its category says nothing about the slope, and would make HC3 divide by zero.
    counts = fit.get_influence().hat_matrix_diag < 1 - 1e-8
    # Where the trait's spread grows with the fraction, the classical test calls about 14% of unrelated types.
    if het_breuschpagan(fit.resid[counts], with_intercept(fraction[counts]))[1] < 0.05:
        robust = fit_linear(trait[counts], fraction[counts], covariates[counts])
        robust = robust.get_robustcov_results("HC3", use_t=True)
        if robust.bse[0] > fit.bse[0]:
            fit, note = robust, "uneven spread: HC3 standard error"
    lower, upper = fit.conf_int()[0]
    return Effect(fit.params[0], lower, upper, fit.pvalues[0], note)


def cox_effect(likelihood: PartialLikelihood, design: Floats) -> Effect:
    """Return the log hazard ratio of the first column, with Wald's test."""
    from scipy.stats import norm

    effect, error = likelihood.fit(design)
    if np.isnan(effect):
        return Effect(note="not tested: the events are separated perfectly, so the hazard ratio has no finite estimate")
    lower, upper = norm.interval(0.95, effect, error)
    return Effect(effect, lower, upper, 2 * norm.sf(abs(effect) / error))
