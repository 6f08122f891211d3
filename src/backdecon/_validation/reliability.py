"""Whether a type's differences between samples can be believed, judged by whether its markers tell one story."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtri

from backdecon._core.fractions import convert
from backdecon._core.types import Floats, Ints
from backdecon._inputs.inputs import Inputs
from backdecon._reference.reference import Reference
from backdecon._store.reading import StoredResult
from backdecon._store.results import Result

from .marker_panel import MarkerPanel, judged_samples, log_residuals, read_markers, reference_panel

Reliability: TypeAlias = Mapping[str, np.ndarray]
"""Each type's ``support``, ``n_markers`` and ``reason``, as they are stored."""

RELIABLE = 0.8
"""The least support of a reliable type. Its square is about the share of the differences that is not noise."""
CHANCE = 0.1
"""In a small cohort, noise alone spreads the samples more than its due. It is allowed what it reaches this often."""
MOST_NAMED = 12
PRIOR_SAMPLES = 20
"""The weight, in samples, of the typical gene's scatter in the estimate of each gene's own."""
FEW_MARKERS = 5
RARE = 0.02
ALIKE = 0.5
"""Another type is too alike if it has this share of a type's level in that type's best genes."""
STEADY = 0.1
"""The coefficient of variation below which a type hardly differs between samples."""


def judge_result(inputs: Inputs, reference: Reference | None, result: Result) -> Reliability:
    """Judge a result of any method by its reference's markers."""
    if reference is None or result.types[: len(reference.types)] != reference.types:
        return not_judged(result.types, "the result's types are not those of a reference")
    bulk = inputs.units["tpm"]
    panel = reference_panel(inputs, reference, unknown=len(result.types) > len(reference.types))
    samples = judged_samples(bulk, np.isfinite(result.fractions[:, 0]))
    return judge_types(panel, *read_markers(bulk, panel, samples), rna_shares(result)[samples], result.types)


def stored_reliability(stored: StoredResult) -> Reliability:
    """Return what was found when a result was made."""
    return stored.record.get("reliability") or not_judged(stored.types, "the result is older than this check")


def rna_shares(result: Result) -> Floats:
    """Return the weights in which a result mixes the types' profiles."""
    if result.fraction != "cell" or result.cell_size is None:
        return result.fractions
    return convert(result.fractions, "cell", "rna", result.cell_size)


def not_judged(types: list[str], why: str) -> Reliability:
    """Say why nothing can be said."""
    n = len(types)
    return {
        "support": np.full(n, np.nan),
        "n_markers": np.zeros(n, int),
        "reason": np.full(n, f"not judged: {why}", object),
    }


def as_table(reliability: Reliability, types: list[str]) -> pd.DataFrame:
    """Lay the verdicts out with a row per type."""
    columns = {name: np.array(reliability[name]) for name in ("support", "n_markers", "reason")}
    return pd.DataFrame({"reliable": columns["support"] >= RELIABLE, **columns}, pd.Index(types, name="type"))


def verdicts_of(table: pd.DataFrame) -> pd.Series:
    """Return such a table's ``reliable``, but missing for the types that were not judged."""
    return table["reliable"].astype("boolean").where(table["support"].notna())


def unreliable_types(reliability: Reliability, types: list[str]) -> str:
    """Name the types that were judged and failed, with the reasons; empty if there are none."""
    named = [f"{types[k]} ({reliability['reason'][k]})" for k in np.flatnonzero(reliability["support"] < RELIABLE)]
    if not named:
        return ""
    rest = f" and {len(named) - MOST_NAMED} more (see `bd.get.reliability`)" if len(named) > MOST_NAMED else ""
    return f"Do not rely on the differences between samples in {', '.join(named[:MOST_NAMED])}{rest}."


def judge_types(panel: MarkerPanel, bulk: Floats, read: Floats, fractions: Floats, types: list[str]) -> Reliability:
    """Judge RNA fractions, samples x types, by the bulk's values of the panel's genes.

    A type's support is the lower of two correlations over the samples: of its fractions with a plain fit of the
    markers, and of that fit with what it would be without noise.
    """
    answered = np.isfinite(fractions).all(axis=1)
    bulk, read, fractions = bulk[:, answered], read[answered], fractions[answered]
    if len(fractions) < 2:
        return not_judged(types, "one sample has no differences")
    if len(panel.genes) < 2 * len(types):
        return not_judged(types, "too few genes")

    changes, error = _fit_markers(panel, bulk, read, fractions)
    mean, freedom = fractions.mean(axis=0), len(fractions) - 1
    reported, noise = fractions - mean, error * chdtri(freedom, CHANCE) / freedom
    support, consistency = _support(reported, changes, noise)

    n_markers = np.bincount(panel.types[panel.margins > np.log(2)], minlength=len(types))
    has_markers, likeness = ~np.isin(range(len(types)), panel.types[np.isnan(panel.margins)]), _likeness(panel)
    # A type without a gene of its own rises with its relatives, whose markers would vouch for it. So it must also be
    # borne out in what sets it apart from each of them.
    for k in np.flatnonzero(has_markers & (n_markers == 0)).tolist():
        relatives = np.flatnonzero((likeness[k] >= min(ALIKE, likeness[k].max())) & (np.arange(len(types)) != k))
        apart, _ = _support(_beyond(reported, k, relatives), _beyond(changes, k, relatives), noise[k])
        support[k] = min(support[k], apart.min())

    def reason(k: int) -> str:
        if support[k] >= RELIABLE:
            genes = "markers" if n_markers[k] else "highest genes"
            return f"its {genes} rise and fall with it" if has_markers[k] else "the other types' markers bear it out"
        is_faint = has_markers[k] and n_markers[k] < FEW_MARKERS
        if is_faint and likeness[k].max() > ALIKE:
            return f"too like {types[likeness[k].argmax()]}"
        if is_faint:
            return "too few markers"
        if consistency[k] >= RELIABLE:
            return "its markers agree with each other, but not with this result"
        if mean[k] < RARE:
            return "too rare"
        if changes[:, k].std(ddof=1) < STEADY * mean[k]:
            return "hardly differs between samples"
        return "its markers disagree" if has_markers[k] else "the other types' markers disagree"

    return {
        "support": support,
        "n_markers": n_markers,
        "reason": np.array(list(map(reason, range(len(types)))), object),
    }


def _support(reported: Floats, changes: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Compare two centred tables by column. Also returns the correlation of `changes` with its part without noise."""
    consistency = np.sqrt(np.clip(1 - noise / (changes.var(axis=0, ddof=1) + 1e-18), 0, 1))
    norms = np.linalg.norm(reported, axis=0) * np.linalg.norm(changes, axis=0)
    return np.clip((reported * changes).sum(axis=0) / (norms + 1e-12), 0, consistency), consistency


def _likeness(panel: MarkerPanel) -> Floats:
    """Return, for types x other types, the other's typical share of a type's level in that type's best genes."""
    likeness = np.zeros((panel.profiles.shape[1],) * 2)
    for k in np.unique(panel.types):
        own = panel.profiles[panel.types == k]
        likeness[k] = np.median(own / own[:, [k]], axis=0)
    np.fill_diagonal(likeness, 0)
    return likeness


def _beyond(changes: Floats, k: int, relatives: Ints) -> Floats:
    """Return what is left of a type's changes after those of its sum with each relative: samples x relatives."""
    sums = changes[:, [k]] + changes[:, relatives]
    return changes[:, [k]] - sums * (changes[:, k] @ sums) / ((sums**2).sum(axis=0) + 1e-18)


def _fit_markers(panel: MarkerPanel, bulk: Floats, read: Floats, fractions: Floats) -> tuple[Floats, Floats]:
    """Regress each gene's ratio to its own mean, from which the platform's factor cancels, on the types' shares in it.

    Returns the fractions less their means, samples x types, and the variance of their errors. That is the sandwich
    estimate: what fits on random halves of the genes would show, without drawing any.
    """
    mean, predicted = fractions.mean(axis=0), panel.profiles @ fractions.T
    residuals = log_residuals(bulk, predicted, read)
    observed = np.exp(residuals) * (predicted + read)
    ratios = observed / observed.mean(axis=1, keepdims=True)
    design = panel.profiles / (panel.profiles @ mean + read.mean())[:, None]
    scatter = residuals.var(axis=1)
    # In few samples a gene fits by luck, and favouring it would hide the noise.
    scatter = scatter * (len(read) - 1) / PRIOR_SAMPLES + np.median(scatter)
    weighted = design.T / (scatter + (read / observed).mean(axis=1) ** 2 + 1e-12)
    gram = weighted @ design
    solution = np.linalg.solve(gram + np.diag(1e-9 * np.diag(gram)), weighted)

    amounts = solution @ (ratios - 1)
    # A gene that decides a type alone has no residual, though it errs like any other.
    leverage = np.minimum((design * solution.T).sum(axis=1), 0.99)
    squares = (ratios - 1 - design @ amounts).var(axis=1, ddof=1) / (1 - leverage)
    # Fractions sum to one, so a rise of all types together is no change.
    to_fractions = np.eye(len(mean)) - mean[:, None]
    influence = to_fractions @ solution
    return (to_fractions @ amounts).T, influence**2 @ squares
