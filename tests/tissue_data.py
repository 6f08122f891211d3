"""A simulated tissue whose truth is known exactly: cells, and bulks on another platform."""

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import backdecon as bd


class Tissue:
    def __init__(self, seed=0, n_types=4, n_genes=600, names=None):
        self.rng = rng = np.random.default_rng(seed)
        self.types = names or [f"T{k}" for k in range(n_types)]
        self.genes = pd.Index([f"g{i}" for i in range(n_genes)])
        n_types = len(self.types)
        # The first half of the genes are markers, of each type in turn.
        self.owner = np.where(np.arange(n_genes) < n_genes // 2, np.arange(n_genes) % n_types, -1)
        profiles = rng.lognormal(0, 0.8, n_genes) * np.where(self.owner == np.arange(n_types)[:, None], 30, 1)
        self.profiles = profiles / profiles.sum(axis=1, keepdims=True)
        self.sizes = np.linspace(1000, 3000, n_types)

    @property
    def signature(self):
        return pd.DataFrame(self.profiles.T * 1e6, self.genes, self.types)

    def cells(self, per_type=60, n_donors=4):
        codes = np.repeat(np.arange(len(self.types)), per_type)
        counts = self.rng.poisson(self.profiles[codes] * self.sizes[codes, None]).astype("float32")
        obs = pd.DataFrame({"cell_type": pd.Categorical.from_codes(codes, self.types)}).rename(index=str)
        obs["donor"] = pd.Categorical([f"D{i % n_donors}" for i in range(len(codes))])
        return ad.AnnData(sparse.csr_matrix(counts), obs, pd.DataFrame(index=self.genes))

    def bulk(self, n_samples=12, *, platform=0.0, depth=1e6, truth=None):
        """`truth` is fractions of cells."""
        truth = self.rng.dirichlet(np.full(len(self.types), 2), n_samples) if truth is None else truth
        means = truth * self.sizes @ self.profiles * self.rng.lognormal(0, platform, len(self.genes))
        counts = self.rng.poisson(means / means.sum(axis=1, keepdims=True) * depth).astype(float)
        table = pd.DataFrame(truth, [f"s{j}" for j in range(len(truth))], self.types)
        return ad.AnnData(counts, table[[]], pd.DataFrame(index=self.genes), obsm={"truth": table})

    def tumours(self, n_samples=20, purity=(0.5, 0.9)):
        """The last type is malignant. In each patient it lacks most of its markers, and its other genes vary."""
        purity = self.rng.uniform(*purity, n_samples)
        truth = np.c_[self.rng.dirichlet(np.full(len(self.types) - 1, 3), n_samples) * (1 - purity[:, None]), purity]
        bulk, rna = self.bulk(truth=truth), truth * self.sizes
        typical = np.median(self.profiles, axis=0)
        own = np.where(self.rng.random(bulk.shape) < 0.15, self.profiles[-1], typical)
        own *= self.rng.lognormal(0, np.where(self.owner < 0, 0.3, 1), bulk.shape)
        own[:, -10:] += (1 - own.sum(axis=1, keepdims=True)) / 10
        means = rna[:, :-1] @ self.profiles[:-1] + rna[:, -1:] * own
        bulk.X = self.rng.poisson(means / means.sum(axis=1, keepdims=True) * 1e6).astype(float)
        return bulk

    def mdata(self, n_samples=12, **options):
        return bd.pp.combine(self.cells(), self.bulk(n_samples, **options))


def rmse(estimate, truth):
    return np.sqrt(np.mean((np.asarray(estimate) - np.asarray(truth)) ** 2))


def deconvolved(mdata, groupby="cell_type", **options):
    bd.tl.deconvolve(mdata, groupby, **options)
    return bd.get.proportions(mdata)
