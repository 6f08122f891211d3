"""Simulated tumours whose cell types follow a known hypothesis."""

from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon._core.docs import documented
from backdecon._core.types import Seed
from backdecon._store.slots import storable_frame
from backdecon._tables.checks import aligned_fractions, pattern_levels
from backdecon.pp import combine

GROUPS = ["A", "B", "C"]
PATTERNS = {"M1": [[1, 1, -1, 1], [1, -1, -1, -1], [-1, -1, 1, 1]], "M2": [[1, -1, -1], [-1, 1, -1], [-1, -1, 1]]}
MIXED_SUBTYPES = [[0.45, 0.45, 0.1], [0.6, 0.2, 0.2], [0.1, 0.45, 0.45], [0.2, 0.2, 0.6]]
DOMINANT_SHARE = 0.85
GENES_PER_GROUP = 30
OTHER_GENES = 400
SAMPLES_PER_SUBTYPE = 25
FOLD = 4
"""Between a gene's up and down levels."""


@documented
def tumours(
    hypothesis: Literal["M1", "M2"] | pd.DataFrame = "M1",
    *,
    subtypes: pd.DataFrame | None = None,
    n_cells: int | list[int] = 300,
    counts_per_gene: float = 1,
    rng: Seed = 0,
) -> MuData:
    """Simulate a tumour cohort and unlabelled cells from the same subtypes, under a known hypothesis.

    Each gene group has 30 genes, four times higher where it is up than where it is down, beside 400 genes that
    do not differ. Cells are negative binomial counts. Each subtype has 25 bulk samples.

    Parameters
    ----------
    hypothesis
        ``"M1"``: four subtypes, each dominated by its own type. ``"M2"``: four subtypes, which mix three types that are
        each up in one gene group. Or gene groups x types of ``"up"``, ``"neutral"`` and ``"down"``.
    subtypes
        Mean compositions, subtypes x types. By default, except under M2, each type makes up 85% of one subtype.
    n_cells
        Cells in each subtype.
    counts_per_gene
        The mean count of a gene in a cell. About half the entries are zeros at 1, and three quarters at 0.35.
    %(rng)s

    Returns
    -------
    Both modalities have ``obs["subtype"]``, and the bulk has ``var["gene_group"]``.
    The truth is in ``sc.obs["true_type"]`` and ``bulk.obsm["truth"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> bd.datasets.tumours("M2")["sc"].shape
    (1200, 490)
    """
    rng = np.random.default_rng(rng)
    levels, subtypes = _truth(hypothesis, subtypes)
    means = subtypes.to_numpy()
    groups = np.r_[np.repeat(np.arange(len(levels)), GENES_PER_GROUP), np.full(OTHER_GENES, -1)]
    gene_levels = np.vstack([levels, np.zeros(levels.shape[1])])[groups].T
    profiles = rng.lognormal(0, 0.5, len(groups)) * FOLD ** (gene_levels / 2)
    profiles /= profiles.mean()

    cell_subtypes = np.repeat(np.arange(len(means)), n_cells)
    cell_types = (rng.random((len(cell_subtypes), 1)) > means.cumsum(axis=1)[cell_subtypes, :-1]).sum(axis=1)
    expected = counts_per_gene * profiles[cell_types] * rng.lognormal(0, 0.3, (len(cell_types), 1))
    counts = rng.poisson(expected * rng.gamma(2, 0.5, expected.shape))

    sample_subtypes = np.repeat(np.arange(len(means)), SAMPLES_PER_SUBTYPE)
    truth = np.concatenate([rng.dirichlet(30 * mean, SAMPLES_PER_SUBTYPE) for mean in means])
    reads = rng.poisson(1000 * truth @ profiles * rng.lognormal(0, 0.25, (len(truth), len(groups))))

    def rows(prefix: str, codes: np.ndarray) -> pd.DataFrame:
        names = [f"{prefix} {i + 1}" for i in range(len(codes))]
        return pd.DataFrame({"subtype": pd.Categorical.from_codes(codes, subtypes.index)}, index=names)

    var = pd.DataFrame(index=[f"gene{i + 1}" for i in range(len(groups))])
    sc = AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=rows("cell", cell_subtypes), var=var)
    sc.obs["true_type"] = pd.Categorical.from_codes(cell_types, levels.columns)
    bulk = AnnData(reads.astype(np.float32), obs=rows("tumour", sample_subtypes), var=var.copy())
    bulk.var["gene_group"] = pd.Categorical.from_codes(groups, levels.index)
    bulk.obsm["truth"] = storable_frame(truth, bulk.obs_names, levels.columns)
    return combine(sc, bulk)


def _truth(hypothesis: str | pd.DataFrame, subtypes: pd.DataFrame | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    if isinstance(hypothesis, pd.DataFrame):
        levels = pattern_levels(hypothesis, "`hypothesis`")
    elif hypothesis in PATTERNS:
        levels = pd.DataFrame(PATTERNS[hypothesis], GROUPS).rename(columns=lambda k: f"type {k + 1}")
    else:
        raise ValueError(f"`hypothesis` must be 'M1', 'M2' or a DataFrame, found {hypothesis!r}.")
    if subtypes is None:
        n_types = levels.shape[1]
        dominated = np.where(np.eye(n_types), DOMINANT_SHARE, (1 - DOMINANT_SHARE) / (n_types - 1))
        means = MIXED_SUBTYPES if isinstance(hypothesis, str) and hypothesis == "M2" else dominated
        subtypes = pd.DataFrame(means, columns=levels.columns).rename(index=lambda s: f"S{s + 1}")
    return levels, aligned_fractions(subtypes, subtypes.index.astype(str), list(levels.columns), "`subtypes`")
