"""Cluster real and virtual cells alike, and compare the clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import xlogy

from backdecon._core.messages import progress
from backdecon._core.types import Floats, Ints, Labels

if TYPE_CHECKING:
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

REAL = "real"
N_COMPONENTS = 30
N_STARTS = 5
MAX_CLUSTERS = 50
PATIENCE = 4
"""The search for the number of clusters ends this far beyond the best."""


class ClusterComparison(NamedTuple):
    """The tables of :func:`backdecon.tl.compare_clusters`."""

    scores: pd.DataFrame
    """A row for the real cells, and one per model."""
    confusion: pd.DataFrame
    """Numbers of cells, with a row per model and cluster and a column per subtype."""
    cells: pd.DataFrame
    """A row per real or virtual cell."""


class Sample(NamedTuple):
    """The real cells, or those of one model."""

    ranks: Floats
    """Cells x markers."""
    types: Labels | None


class Clusters(NamedTuple):
    """k-means on the principal components of some cells."""

    components: PCA
    means: KMeans

    def project(self, ranks: Floats) -> Floats:
        """Return cells x components."""
        return self.components.transform(ranks)

    def assign(self, ranks: Floats) -> Ints:
        """Return the nearest cluster of each cell. Clusters are numbered from 0 by falling size."""
        places = np.argsort(np.argsort(-np.bincount(self.means.labels_), kind="stable"))
        return places[self.means.predict(self.project(ranks))]


def compare_samples(
    samples: dict[str, Sample], subtypes: Labels, n_clusters: int | None, embedding: str, seed: int
) -> ClusterComparison:
    """Cluster each sample on its own. All have cells of these subtypes, and one is `REAL`."""
    from sklearn.metrics import adjusted_rand_score

    found = {name: find_clusters(samples[name].ranks, n_clusters, seed) for name in progress(samples, "Clustering")}
    of_real = {name: clusters.assign(samples[REAL].ranks) for name, clusters in found.items()}
    scores, cells = [], []
    for name, (ranks, types) in samples.items():
        codes = found[name].assign(ranks)
        x, y = (found[REAL].project(ranks) if embedding == "pca" else _tsne(found[name].project(ranks), seed)).T[:2]
        scores.append(
            {
                "model": name,
                "n_clusters": found[name].means.n_clusters,
                "ari_subtype": adjusted_rand_score(subtypes.codes, codes) if np.ptp(subtypes.codes) else np.nan,
                "ari_cell_type": adjusted_rand_score(types.codes, codes) if types else np.nan,
                "ari_real": np.nan if name == REAL else adjusted_rand_score(of_real[REAL], of_real[name]),
            }
        )
        columns = {"model": name, "subtype": pd.Categorical.from_codes(*subtypes)}
        columns["cell_type"] = np.array(types.names, object)[types.codes] if types else None
        cells.append(pd.DataFrame({**columns, "cluster": codes + 1, "x": x, "y": y}))
    names = dict.fromkeys(name for _, types in samples.values() if types for name in types.names)
    orders = {"model": pd.CategoricalDtype(list(samples)), "cell_type": pd.CategoricalDtype(list(names))}
    table = pd.concat(cells, ignore_index=True).astype(orders)
    table.attrs["embedding"] = embedding
    confusion = pd.crosstab([table["model"], table["cluster"]], table["subtype"])
    return ClusterComparison(pd.DataFrame(scores), confusion, table)


def find_clusters(ranks: Floats, n_clusters: int | None, seed: int) -> Clusters:
    """Cluster cells x genes. By default into the number of clusters with the best BIC."""
    from sklearn.cluster import KMeans
    from sklearn.decomposition import PCA

    n_distinct = len({row.tobytes() for row in ranks})
    if n_distinct <= (n_clusters or 2):
        raise ValueError(
            f"Only {n_distinct:,} of {len(ranks):,} cells differ from each other, which is too few for "
            f"{n_clusters or 2} clusters. Raise `n_cells`, lower `n_clusters` or compare with more markers."
        )
    components = PCA(min(N_COMPONENTS, *ranks.shape), svd_solver="randomized", random_state=seed).fit(ranks)
    points = components.transform(ranks)
    fits: list[tuple[float, KMeans]] = []
    for number in [n_clusters] if n_clusters else range(1, min(MAX_CLUSTERS, n_distinct // 2) + 1):
        means = KMeans(number, n_init=N_STARTS, random_state=seed).fit(points)
        fits.append((_bic(means), means))
        best = max(fits, key=lambda fit: fit[0])[1]
        if number >= best.n_clusters + PATIENCE:
            break
    return Clusters(components, best)


def _bic(means: KMeans) -> float:
    """Score cells and labels together as round Gaussians. The labels' cost keeps a single cloud from being split."""
    sizes = np.bincount(means.labels_)
    n_cells, n_dimensions = sizes.sum(), means.n_features_in_
    likelihood = xlogy(sizes, sizes / n_cells).sum() - n_cells * n_dimensions / 2 * np.log(means.inertia_)
    return likelihood - means.n_clusters * (n_dimensions + 1) / 2 * np.log(n_cells)


def _tsne(points: Floats, seed: int) -> Floats:
    from sklearn.manifold import TSNE

    return TSNE(perplexity=min(30, (len(points) - 1) / 3), random_state=seed).fit_transform(points)
