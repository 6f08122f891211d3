"""Gene groups from the bulk alone. Expression is genes x samples, standardised by `standardised`."""

import numpy as np
from scipy.special import stdtr

from backdecon._core.types import Bools, Floats, Ints

MAX_GROUPS = 8
SIGNIFICANCE = 0.05


def standardised(per_million: Floats) -> Floats:
    """Take logs, and give each gene a mean of zero and a norm of one, so that a product is a correlation."""
    logs = np.log1p(per_million)
    logs -= logs.mean(axis=1, keepdims=True)
    return logs / np.maximum(np.linalg.norm(logs, axis=1, keepdims=True), 1e-9)


def cluster(profiles: Floats, n_groups: int | None, seed: int) -> Ints:
    """Cluster genes by k-means, largest group first. Without a number, take the one with the best silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import silhouette_score

    most = min(MAX_GROUPS, len(np.unique(profiles.round(9), axis=0)), len(profiles) - 1)
    numbers = [n_groups] if n_groups else range(2, max(most, 2) + 1)
    choices = [KMeans(k, n_init=10, random_state=seed % 2**32).fit_predict(profiles) for k in numbers]
    codes = choices[0] if len(choices) == 1 else max(choices, key=lambda codes: silhouette_score(profiles, codes))
    return np.argsort(-np.bincount(codes), kind="stable").argsort()[codes]


def by_subtype(expression: Floats, subtypes: Ints, eligible: Bools, n_genes: int) -> tuple[Ints, Floats]:
    """Return the genes that the subtypes explain best, and the shapes of their subtype means."""
    from scipy.stats import f, false_discovery_control

    members = subtypes[:, None] == np.arange(subtypes.max() + 1)
    means = expression @ members / members.sum(axis=0)
    explained = np.minimum(means**2 @ members.sum(axis=0), 1 - 1e-12)
    between, within = members.shape[1] - 1, max(len(subtypes) - members.shape[1], 1)
    genes = np.flatnonzero(eligible & (explained > 0))
    p_values = f.sf(explained[genes] / between / ((1 - explained[genes]) / within), between, within)
    genes = genes[false_discovery_control(p_values) < SIGNIFICANCE] if len(genes) else genes
    genes = genes[np.argsort(-explained[genes], kind="stable")[:n_genes]]
    return genes, means[genes] / np.linalg.norm(means[genes], axis=1, keepdims=True)


def extend(cohorts: list[Floats], seeds: Ints, codes: Ints, eligible: Bools, n_genes: int) -> tuple[Ints, Ints]:
    """Add to the eligible seeds the genes that correlate best with one group in all cohorts, with their groups."""
    members = (codes[:, None] == np.arange(codes.max() + 1)) / np.bincount(codes)
    correlations = np.array([cohort @ (cohort[seeds].T @ members) for cohort in cohorts])
    groups, strengths = correlations.argmax(axis=2), correlations.max(axis=2)
    # The genes within the top so many of every cohort are those with the best worst place.
    worst_place = (-strengths).argsort(axis=1).argsort(axis=1).max(axis=0)
    others = np.setdiff1d(
        np.flatnonzero(eligible & (groups == groups[0]).all(axis=0) & (strengths > 0).all(axis=0)), seeds
    )
    kept = eligible[seeds]
    others = others[np.argsort(worst_place[others], kind="stable")[: max(n_genes - np.count_nonzero(kept), 0)]]
    return np.concatenate([seeds[kept], others]), np.concatenate([codes[kept], groups[0, others]])


def raised_with_their_set(expression: Floats, subtypes: Ints) -> Bools:
    """Tell which genes of a set are up, by Welch's one-tailed t-test, in the subtype in which the set is highest."""
    top = subtypes == np.argmax(np.bincount(subtypes, expression.mean(axis=0)) / np.bincount(subtypes))
    sides = [expression[:, top], expression[:, ~top]]
    freedoms = [max(side.shape[1] - 1, 1) for side in sides]
    errors = [side.var(axis=1) / freedom + 1e-18 for side, freedom in zip(sides, freedoms, strict=True)]
    t = (sides[0].mean(axis=1) - sides[1].mean(axis=1)) / np.sqrt(sum(errors))
    freedom = sum(errors) ** 2 / (errors[0] ** 2 / freedoms[0] + errors[1] ** 2 / freedoms[1])
    return stdtr(freedom, -t) < SIGNIFICANCE
