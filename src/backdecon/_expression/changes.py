"""The table of what changed, and in which type."""

from functools import partial
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from backdecon._core.types import Bools, Floats, Ints

from .explanations import PAIR_SHARE, Attribution, Explanations, explained_by
from .mixture import CohortMixture, Tissue
from .regression import CHANGE_SD, Terms
from .screen import Screen
from .table import ALL, SMALLEST_RATE, UNATTRIBUTED

MIN_READS = 10
MIN_GENES = 20
_LISTED_SHARE = 0.01
_BROAD = 0.7
"""Only a gene whose shares overlap the fractions this much can be seen to change in all types."""
_DOMINANT = 0.5
"""If one type supplies this much, its change cannot be told from a change in all."""
_MAIN_SHARE = 0.25
"""If another gene changed wherever it is expressed, it did in the types that supply this much."""
_AMONG_SEVERAL = (0.05, 0.7)
"""The range of the prior probability that a type takes part in a change of several."""
_SHARE_SD = 0.35
"""All samples may have too much of a type, which no gene reveals, and which scales its share of every gene."""
_SHIFT_SD = 0.08
"""One group may have too much of a type, which shifts the changes of all its genes."""


class Claims(NamedTuple):
    """Genes x places where they may have changed."""

    change: Floats
    variance: Floats
    probability: Floats
    """That the gene changed there, in this direction."""
    score: Floats

    @classmethod
    def of_type(
        cls, k: int, fits: Explanations, attribution: Attribution, members: Bools, z: Floats, is_broad: Bools
    ) -> Self:
        """Average one type's change over the explanations."""
        share, change, variance = fits.share[:, k], fits.several_change[:, k], fits.several_variance[:, k]
        # Savage and Dickey's ratio says who takes part. The types that change alone are the likely ones.
        alone = attribution.alike[:, : members.shape[1] - 1]
        counts = (alone * (alone > 0.5)).sum(axis=0) + 1
        prior = np.clip(2 * counts[k] / counts.sum(), *_AMONG_SEVERAL)
        takes_part = expit(logit(prior) + (change**2 / variance + np.log(variance / CHANGE_SD**2)) / 2)
        own = np.flatnonzero(members[:, k])
        weights = np.vstack([attribution.alike.T[own], attribution.several * takes_part])
        means = np.vstack([attribution.change.T[own], change])
        variances = np.vstack([attribution.variance.T[own], variance])
        weights[1:-2] *= share > PAIR_SHARE
        weights[-2] *= is_broad | (share > _MAIN_SHARE)
        claimed = weights.copy()
        claimed[-2] *= ~is_broad
        rises = (claimed * ndtr(means / np.sqrt(variances))).sum(axis=0)
        probability = np.maximum(rises, claimed.sum(axis=0) - rises)
        # A change too weak to be placed shows in every type's statistic, and would add up to a pathway in each. So
        # the whole tissue's part is taken out, as far as a change would lie in other types.
        of_others = 1 - weights.sum(axis=0) / (attribution.alike.sum(axis=1) + attribution.several + 1e-300)
        score = z[:, k] - of_others * np.corrcoef(z[:, k], z[:, -1])[0, 1] * z[:, -1]

        # Where the change lies elsewhere the estimate is zero, and where there is none it is the type's own fit.
        # Either way the interval is what the data allow, since an absence of evidence excludes no change.
        elsewhere = np.maximum(1 - attribution.unchanged - weights.sum(axis=0), 0)
        weights = np.vstack([weights, attribution.unchanged, elsewhere])
        means = np.vstack([means, fits.change[:, k], np.zeros_like(change)])
        variances = np.vstack([variances, fits.variance[:, k], variance])
        mean = (weights * means).sum(axis=0)
        spread = (weights * (variances + (means - mean) ** 2)).sum(axis=0)
        spread += (_SHARE_SD * (1 - share) * mean) ** 2 + _SHIFT_SD**2
        return cls(mean, spread, probability, score * (1 - elsewhere))


def expressed_genes(tissue: Tissue, least_samples: int) -> Ints:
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
    tissue: Tissue, design: Terms, genes: np.ndarray, types: list[str], *, unit: float, fdr: float, n_tables: int = 1
) -> pd.DataFrame:
    """Test each gene. Changes are given for a step of `unit` in the variable.

    `n_tables` is the number of comparisons that are made together.
    """
    from scipy.stats import false_discovery_control

    mixture = CohortMixture.learn(tissue, design, correct_fractions=True)
    screen, members = Screen(*mixture.map_genes(Screen.fit)), explained_by(mixture)
    fits = Explanations(*mixture.map_genes(partial(Explanations.fit, members=members)))
    attribution = Attribution.learn(fits, screen.z)
    p_values = 2 * ndtr(-np.abs(screen.z[:, -1]))
    changed = false_discovery_control(p_values)
    # Genes move together, and by chance many may follow the variable a little, which the learnt prior would take for a
    # finding. So nothing is surer than Simes' test that anything changed at all.
    floor = min(n_tables * changed.min(), 1)
    changed = np.maximum(np.maximum(changed, false_discovery_rates(1 - attribution.unchanged)), floor)

    fractions = mixture.amounts.sum(axis=0) / mixture.amounts.sum()
    is_broad = (np.minimum(fits.share, fractions).sum(axis=1) > _BROAD) & (fits.share.max(axis=1) < _DOMINANT)
    each = [Claims.of_type(k, fits, attribution, members, screen.z, is_broad) for k in range(len(types))]
    claims = Claims(*np.stack(each, axis=2))
    in_type = np.maximum(np.apply_along_axis(false_discovery_rates, 0, claims.probability), floor)
    is_attributed = (in_type < fdr).any(axis=1)
    alike = attribution.alike[:, -1] * is_broad * ~is_attributed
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
            "type": pd.Categorical.from_codes(
                place + (place == len(types)) * ~is_alike[gene], [*types, ALL, UNATTRIBUTED]
            ),
            "log2_fold_change": change,
            "lower": change - margin,
            "upper": change + margin,
            "p_adjusted": joined(in_type, np.where(is_alike, in_all, changed)),
            "probability": joined(claims.probability, np.where(is_alike, alike, 1 - attribution.unchanged)),
            "score": joined(claims.score, screen.z[:, -1]),
            "share": joined(share, np.ones(len(genes))),
            "tissue_cpm": tissue.bulk.mean(axis=1)[gene],
            "tissue_log2_fold_change": screen.change[gene] * to_log2,
            "tissue_p_value": p_values[gene],
        }
    )
    # Rates this small differ by rounding alone.
    order = np.lexsort((table["tissue_p_value"], table["p_adjusted"].clip(lower=SMALLEST_RATE)))
    return table.iloc[order].reset_index(drop=True)


def false_discovery_rates(probabilities: Floats) -> Floats:
    """Return for each claim the expected share of false ones among it and all that are surer.

    A claim that is more likely false than true cannot hide among the sure ones: it keeps its own chance of error.
    """
    errors = np.clip(1 - probabilities, 0, 1)
    ordered = np.sort(errors)
    rates = np.cumsum(ordered) / np.arange(1, len(ordered) + 1)
    return np.where(errors < 0.5, rates[np.searchsorted(ordered, errors, side="right") - 1], errors)
