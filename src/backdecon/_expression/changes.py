"""The table of what changed, and in which type."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from backdecon._core.types import Floats, Ints

from .explanations import Explanations, Posterior
from .mixture import Mixture, Tissue
from .regression import CHANGE_SD, Design
from .screen import Screen

ALL, UNATTRIBUTED = "all", "unattributed"
MIN_READS = 10
MIN_GENES = 20
_LISTED_SHARE = 0.01
_SOLE_SHARE = 0.8
"""A change in all types is one in the type that supplies this much of the gene: the others are hardly seen."""
_AMONG_SEVERAL = 0.3
"""The prior probability that a type takes part in a change of several."""


class Claims(NamedTuple):
    """Genes x places where they may have changed."""

    change: Floats
    variance: Floats
    probability: Floats
    """That the gene changed there, in this direction."""
    score: Floats

    @classmethod
    def of_types(cls, fits: Explanations, posterior: Posterior, z: Floats) -> Self:
        """Average each type's change over the explanations. The background gets no claim."""
        known = slice(fits.share.shape[1] - 1)
        share, change, variance = fits.share[:, known], fits.several_change[:, known], fits.several_variance[:, known]
        takes_part = expit(logit(_AMONG_SEVERAL) + (change**2 / variance + np.log(variance / CHANGE_SD**2)) / 2)
        alone, alike = posterior.single[:, known], posterior.single[:, -1:]
        weights = np.stack([alone, alike * (share > _SOLE_SHARE), posterior.several[:, None] * takes_part])
        means = np.stack(np.broadcast_arrays(posterior.change[:, known], posterior.change[:, -1:], change))
        variances = np.stack(np.broadcast_arrays(posterior.variance[:, known], posterior.variance[:, -1:], variance))
        rises = (weights * ndtr(means / np.sqrt(variances))).sum(axis=0)
        probability = np.maximum(rises, weights.sum(axis=0) - rises)

        # The estimate is zero as far as the change lies elsewhere. If there may be none, it is what the data allow.
        weights[1] = alike
        weights = np.concatenate([weights, np.broadcast_to(posterior.unchanged[:, None], (1, *share.shape))])
        means, variances = np.stack([*means, fits.change[:, known]]), np.stack([*variances, fits.variance[:, known]])
        mean = (weights * means).sum(axis=0)
        spread = np.maximum((weights * (variances + means**2)).sum(axis=0) - mean**2, 0)
        return cls(mean, spread, probability, z[:, known] * weights.sum(axis=0))


def testable_genes(tissue: Tissue, least_samples: int) -> Ints:
    """Find the genes that have one part per million, and enough reads, in so many samples."""
    least = 1 if tissue.depth is None else np.maximum(MIN_READS / tissue.reads_per_unit, 1)
    genes = np.flatnonzero((tissue.bulk >= least).sum(axis=1) >= least_samples)
    if len(genes) < MIN_GENES:
        raise ValueError(
            f"Only {len(genes)} genes of the reference have {MIN_READS} reads and one part per million in at least "
            f"{least_samples} samples, and the test learns from at least {MIN_GENES}. Give the bulk with all its genes."
        )
    return genes


def change_table(
    tissue: Tissue, design: Design, genes: np.ndarray, types: list[str], *, unit: float, fdr: float
) -> pd.DataFrame:
    """Test each gene. Changes are given for a step of `unit` in the design's variable."""
    from scipy.stats import false_discovery_control

    mixture = Mixture.learn(tissue, design, correct_fractions=True)
    screen, fits = Screen(*mixture.map_genes(Screen.fit)), Explanations(*mixture.map_genes(Explanations.fit))
    posterior = Posterior.learn(fits, screen.z)
    p_values = 2 * ndtr(-np.abs(screen.z[:, -1]))
    changed = false_discovery_control(p_values)

    claims = Claims.of_types(fits, posterior, screen.z)
    # Genes move together, and by chance many may follow the variable a little, which the learnt prior would take for a
    # finding. So nothing is surer than Simes' test that anything changed at all.
    in_type = np.maximum(np.apply_along_axis(false_discovery_rates, 0, claims.probability), changed.min())
    is_attributed = (in_type < fdr).any(axis=1)
    alike = posterior.single[:, -1] * (fits.share.max(axis=1) <= _SOLE_SHARE) * ~is_attributed
    in_all = np.maximum(false_discovery_rates(alike), changed)
    is_alike = in_all < fdr

    def joined(of_types: Floats, of_tissue: Floats) -> Floats:
        return np.column_stack([of_types, of_tissue])[is_listed]

    share, to_log2 = fits.share[:, :-1], unit / np.log(2)
    is_listed = np.column_stack([(share >= _LISTED_SHARE) | (in_type < fdr), ~is_attributed])
    gene, place = np.nonzero(is_listed)
    change = joined(claims.change, screen.change) * to_log2
    margin = ndtri(0.975) * np.sqrt(joined(claims.variance, screen.variance)) * to_log2
    table = pd.DataFrame(
        {
            "gene": genes[gene],
            "type": pd.Categorical.from_codes(place + (place == len(types)) * ~is_alike[gene], [*types, ALL, UNATTRIBUTED]),
            "log2_fold_change": change,
            "lower": change - margin,
            "upper": change + margin,
            "p_adjusted": joined(in_type, np.where(is_alike, in_all, changed)),
            "probability": joined(claims.probability, np.where(is_alike, alike, 1 - posterior.unchanged)),
            "score": joined(claims.score, screen.z[:, -1]),
            "share": joined(share, np.ones(len(genes))),
            "tissue_cpm": tissue.bulk.mean(axis=1)[gene],
            "tissue_log2_fold_change": screen.change[gene] * to_log2,
            "tissue_p_value": p_values[gene],
        }
    )
    return table.sort_values(["p_adjusted", "tissue_p_value"], ignore_index=True)


def false_discovery_rates(probabilities: Floats) -> Floats:
    """Return for each claim the expected share of false ones among it and all that are surer.

    A claim that is more likely false than true cannot hide among the sure ones: it keeps its own chance of error.
    """
    errors = np.clip(1 - probabilities, 0, 1)
    ordered = np.sort(errors)
    rates = np.cumsum(ordered) / np.arange(1, len(ordered) + 1)
    return np.where(errors < 0.5, rates[np.searchsorted(ordered, errors, side="right") - 1], errors)
