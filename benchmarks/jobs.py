"""Simulated jobs of any size, for timing."""

from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
from mudata import MuData
from scipy import sparse

import backdecon as bd

N_DONORS = 8
N_SUBTYPES = 4
MARKERS_PER_TYPE = 100
CELLS_PER_BLOCK = 5000
LOTS = 2**19


@dataclass(frozen=True)
class Job:
    """The sizes of a job. The defaults are those on which the original programs were timed."""

    n_cells: int = 5000
    n_genes: int = 10_000
    n_types: int = 10
    n_samples: int = 200
    bursts: int = 3600
    """Bursts of transcription in a typical cell. The default gives about 2,000 non-zeros."""

    @property
    def genes(self) -> pd.Index:
        """The names of the genes."""
        return pd.Index([f"gene{i}" for i in range(self.n_genes)])

    @property
    def markers(self) -> dict[str, pd.Index]:
        """The planted markers."""
        return {f"T{k}": self.genes[k * MARKERS_PER_TYPE :][:MARKERS_PER_TYPE] for k in range(self.n_types)}

    def in_memory(self) -> MuData:
        """Simulate cells and bulk."""
        truth = _Truth(self)
        counts = sparse.vstack([truth.counts(start) for start in range(0, self.n_cells, CELLS_PER_BLOCK)], "csr")
        return bd.pp.combine(ad.AnnData(counts, truth.obs, pd.DataFrame(index=self.genes)), truth.bulk())

    def write(self, folder: Path) -> None:
        """Write ``bulk.h5ad``, and block by block ``cells.h5ad`` with the counts in a layer."""
        truth = _Truth(self)
        truth.bulk().write_h5ad(folder / "bulk.h5ad")
        ad.AnnData(obs=truth.obs, var=pd.DataFrame(index=self.genes)).write_h5ad(folder / "cells.h5ad")
        with h5py.File(folder / "cells.h5ad", "a") as file:
            ad.io.write_elem(file["layers"], "counts", truth.counts(0), dataset_kwargs={"indptr_dtype": np.int64})
            for start in range(CELLS_PER_BLOCK, self.n_cells, CELLS_PER_BLOCK):
                ad.io.sparse_dataset(file["layers/counts"]).append(truth.counts(start))


class _Truth:
    def __init__(self, job: Job) -> None:
        rng = np.random.default_rng(0)
        self.job, self.rng = job, rng
        profiles = rng.lognormal(0, 1.3, job.n_genes) * rng.lognormal(0, 0.3, (job.n_types, job.n_genes))
        markers = np.arange(job.n_types * MARKERS_PER_TYPE)
        profiles[markers // MARKERS_PER_TYPE, markers] *= rng.uniform(4, 20, len(markers))
        self.profiles = profiles / profiles.sum(axis=1, keepdims=True)
        self.sizes = rng.uniform(0.5, 1.5, job.n_types)
        self.composition = rng.dirichlet(np.full(job.n_types, 4), N_SUBTYPES)
        subtypes, self.donors = rng.integers(N_SUBTYPES, size=job.n_cells), rng.integers(N_DONORS, size=job.n_cells)
        self.types = (rng.random((job.n_cells, 1)) > self.composition.cumsum(axis=1)[subtypes, :-1]).sum(axis=1)
        self.obs = pd.DataFrame(
            {
                "cell_type": pd.Categorical.from_codes(self.types, list(job.markers)),
                "donor": pd.Categorical(self.donors).rename_categories(str),
                "subtype": pd.Categorical.from_codes(subtypes, list("ABCD")),
            }
        ).rename(index=str)
        # Drawing lots that name genes costs as much as there are counts, however many genes stay at zero.
        shares = (self.profiles * rng.lognormal(0, 0.2, (N_DONORS, *profiles.shape))).cumsum(axis=2)
        lots = np.diff(np.rint(shares / shares[..., -1:] * LOTS).astype(int), prepend=0).reshape(-1, job.n_genes)
        self.urns = np.array([np.repeat(np.arange(job.n_genes, dtype=np.int32), own) for own in lots])

    def counts(self, start: int) -> sparse.csr_matrix:
        rng, rows = self.rng, slice(start, start + CELLS_PER_BLOCK)
        types, urns = self.types[rows], self.donors[rows] * self.job.n_types + self.types[rows]
        n_bursts = rng.poisson(self.job.bursts * self.sizes[types] * rng.lognormal(0, 0.3, len(types)))
        genes = [np.sort(self.urns[urn][rng.integers(LOTS, size=n)]) for urn, n in zip(urns, n_bursts, strict=True)]
        sizes = 1 + (rng.random(n_bursts.sum(), np.float32) < 0.2).astype(np.float32)
        counts = sparse.csr_matrix(
            (sizes, np.concatenate(genes), np.r_[0, n_bursts.cumsum()]), shape=(len(types), self.job.n_genes)
        )
        counts.sum_duplicates()
        return counts

    def bulk(self) -> ad.AnnData:
        rng, job = self.rng, self.job
        subtypes = np.arange(job.n_samples) % N_SUBTYPES
        truth = np.array([rng.dirichlet(job.n_types * mean + 0.1) for mean in self.composition[subtypes]])
        means = truth * self.sizes @ self.profiles * rng.lognormal(0, 0.25, (job.n_samples, job.n_genes))
        counts = rng.poisson(means / means.sum(axis=1, keepdims=True) * 1e6).astype(np.float32)
        obs = pd.DataFrame(
            {
                "subtype": pd.Categorical.from_codes(subtypes, list("ABCD")),
                "age": rng.normal(60, 10, job.n_samples),
                "trait": rng.normal(10 * truth[:, 0]),
                "days": rng.exponential(1000 * np.exp(-3 * truth[:, 0])).round() + 1,
                "died": rng.random(job.n_samples) < 0.6,
            },
            index=[f"sample{j}" for j in range(job.n_samples)],
        )
        truth_table = pd.DataFrame(truth, obs.index, list(job.markers))
        return ad.AnnData(counts, obs, pd.DataFrame(index=job.genes), obsm={"truth": truth_table})


MID_SIZE = Job()
ATLAS = Job(n_cells=100_000, n_genes=20_000, n_types=15, bursts=1130)
