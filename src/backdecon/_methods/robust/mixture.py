"""The whole estimate, on arrays: the types at each depth of their tree, and then what they leave."""

from typing import NamedTuple, Self

import numpy as np

from backdecon._core.fractions import normalised
from backdecon._core.intervals import Uncertainty
from backdecon._core.types import Bools, Floats, Ints
from backdecon._matrix.view import BulkView
from backdecon._methods.contract import Fit
from backdecon._reference.reference import Reference

from .average import Average
from .cohort import Cohort
from .genes import Panel, common_genes, informative_genes
from .profiles import Molecules, Profiles
from .regression import LEAST_MISMATCH
from .remainder import MALIGNANT_SIZE, Known, known_share, malignant_share
from .samples import average_sample, by_batch, read, read_values, spread_samples
from .tree import groupings

LEARNING_SAMPLES = 500
GENES_PER_ERROR = 2
"""Genes err together, since the same cells give them all. So many count as one in the intervals."""
TYPE_ERROR = 0.3
"""The share of the platforms' mismatch that all of a type's genes have in common, and that no fit can see."""
MOST_MISMATCH = 0.7
"""Past this variance between the platforms errors hardly grow, since single wild genes make the rest of it."""
PURITY_VARIANCE = 0.15**2
"""Of the purity's log odds on any platform, since cancer cells have some of the other types' markers."""
UNDIVIDED_VARIANCE = 1.5**2
"""Of the log share of a type within a group that cannot be divided."""


class _Depth(NamedTuple):
    """The fit of the groups at one depth of the tree."""

    amounts: Floats
    """Samples x columns: the groups, and last the background."""
    markers: Ints
    average: Average
    cohort: Cohort

    @classmethod
    def fit(cls, molecules: Molecules, profiles: Profiles, panel: Panel, bulk: BulkView) -> Self:
        genes, average = panel.genes, average_sample(bulk, panel.genes)
        fit = Average.fit(profiles.select(genes), panel.weights, average, molecules.abundance)
        if bulk.n_samples <= LEARNING_SAMPLES:
            cohort, amounts = Cohort.learn(fit, average, read(bulk, genes))
        else:
            learners = bulk.take(spread_samples(bulk, genes, LEARNING_SAMPLES))
            cohort = Cohort.learn(fit, average, read(learners, genes))[0]
            amounts = by_batch(lambda batch: cohort.amounts(read(bulk.take(batch), genes)), bulk)
        return cls(amounts, genes, fit, cohort)


def _fit(molecules: Molecules, bulk: BulkView) -> _Depth:
    profiles = molecules.profiles()
    return _Depth.fit(molecules, profiles, informative_genes(profiles), bulk)


def _fit_with_rest(molecules: Molecules, is_normal: Bools, bulk: BulkView) -> tuple[_Depth, Known]:
    """Fit, and measure how much of each sample the normal types make up."""
    profiles = molecules.profiles()
    markers, common = informative_genes(profiles), common_genes(profiles)
    fit = _Depth.fit(molecules, profiles, markers.anchored(common.genes), bulk)
    known = known_share(profiles, markers.genes, common, is_normal, fit.average, fit.cohort, fit.amounts, bulk)
    return fit, known


def estimate(reference: Reference, bulk: BulkView, tree: list[Ints]) -> Fit:
    """Fit the branches, divide each among its children as a finer fit does, and give malignant types the rest."""
    molecules, is_malignant = Molecules.of(reference), np.isin(reference.types, reference.malignant)
    if is_malignant.all():
        raise ValueError(
            "`malignant` names every type. The purity is what the other types leave, so keep at least one."
        )
    depths = groupings(molecules, tree, is_malignant)
    if is_malignant.any():
        top, known = _fit_with_rest(molecules.pooled(depths[0]), np.bincount(depths[0], is_malignant) == 0, bulk)
        known.checked("malignant=")
    else:
        top = _fit(molecules.pooled(depths[0]), bulk)
    fits = [top, *(_fit(molecules.pooled(groups), bulk) for groups in depths[1:])]
    shares = molecules.depth / np.bincount(depths[-1], molecules.depth)[depths[-1]]
    amounts = shares
    for groups, fit in zip(reversed(depths), reversed(fits), strict=True):
        amounts = amounts / (amounts @ (groups[:, None] == groups)) * fit.amounts[:, groups]

    uncertainty, size = _uncertainty(fits[-1], depths[-1], shares, bulk), None
    fractions = normalised(amounts)
    if is_malignant.any():
        size = np.where(is_malignant, MALIGNANT_SIZE, 1.0) if reference.cell_size is None else reference.cell_size
        own, others = normalised(fractions * is_malignant), normalised(fractions * ~is_malignant)
        part = fractions @ ~is_malignant
        rest = malignant_share(known.share, others @ (1 / size) / (own @ (1 / size)), known.doubt)[:, None]
        fractions = rest * own + (1 - rest) * others
        uncertainty = uncertainty._replace(
            relative=uncertainty.relative + (known.error + PURITY_VARIANCE) * np.outer(is_malignant, is_malignant),
            noise=uncertainty.noise * ((1 - rest[:, 0]) / part) ** 2,
        )
    fractions[bulk.sums(top.markers) == 0] = np.nan  # all that they would show is the prior
    assumed = size if reference.cell_size is None else None
    return Fit(
        fractions=fractions,
        uncertainty=uncertainty,
        cell_size=assumed,
        details={"n_genes": len(fits[-1].markers), "branches": depths[0], "groups": depths[-1]},
    )


def measure_known(reference: Reference, bulk: BulkView) -> Known:
    """Measure how much of each sample the reference's types make up. Malignant types take all that is left."""
    if reference.malignant:
        whole = np.ones(bulk.n_samples)
        return Known(whole, 1 - whole, LEAST_MISMATCH, is_erratic=False, has_common_genes=True)
    molecules = Molecules.of(reference)
    branches = molecules.pooled(groupings(molecules, [], np.zeros(len(reference.types), bool))[0])
    return _fit_with_rest(branches, np.ones(len(branches.depth), bool), bulk)[1]


def _uncertainty(fit: _Depth, groups: Ints, shares: Floats, bulk: BulkView) -> Uncertainty:
    """Add up the errors that all samples share, those of not dividing a group, and each sample's noise."""
    average, pairs = fit.average, np.ix_(groups, groups)
    shared = GENES_PER_ERROR * average.covariance + TYPE_ERROR * average.mismatch * np.eye(len(average.covariance))
    shared *= min(1, MOST_MISMATCH / average.mismatch)
    within = np.eye(len(groups)) - (groups[:, None] == groups) * shares
    covariance, multiples = fit.cohort.noise(read_values(bulk))
    return Uncertainty(
        relative=shared[pairs] + UNDIVIDED_VARIANCE * within @ within.T,
        absolute=covariance[pairs] * np.outer(shares, shares),
        noise=multiples / fit.amounts[:, :-1].sum(axis=1) ** 2,
    )
