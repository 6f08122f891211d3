"""Gene groups from the bulk alone, and the filter on cells that goes with them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

from backdecon._backward.bulk_groups import MIN_DETECTED, N_GENES, default_groups, groups_from_seeds, groups_from_sets
from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import Floats, Seed
from backdecon._inputs.gene_groups import COLUMN, Markers, check_storable, given_groups, groups_of_names, store_groups
from backdecon._inputs.inputs import read_inputs
from backdecon._store.shared_columns import keep_writable
from backdecon._tables.subtypes import SubtypeKey


@documented
def gene_groups(
    mdata: MuData,
    *,
    subtype_key: SubtypeKey = None,
    seeds: Iterable[str] | None = None,
    gene_sets: Mapping[Any, Iterable[str]] | None = None,
    cohorts: Sequence[AnnData] = (),
    n_groups: int | None = None,
    n_genes: int = N_GENES,
    min_detected: float = MIN_DETECTED,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
    rng: Seed = 0,
) -> None:
    """Find groups of genes that rise and fall together across the bulk, for hypotheses about unlabelled cells.

    With only `subtype_key`, the genes that differ most between the subtypes are clustered by their pattern.
    :func:`backdecon.tl.backward` does that by itself if it finds no groups.

    Parameters
    ----------
    %(mdata)s
    subtype_key
        The column, or columns, of the bulk's ``.obs`` that hold the subtypes. Not needed with `seeds`.
    seeds
        Known genes, such as PAM50. They are clustered by k-means, and each group is extended by correlation.
    gene_sets
        Groups of your own. Each keeps the genes that are up, by a t-test, in the subtype in which the set is highest.
    cohorts
        Further bulk cohorts, for `seeds`. A gene must correlate with the same group in all.
    n_groups
        The number of clusters. By default the one from 2 to 8 with the best silhouette.
    n_genes
        The most genes to take in all, except from `gene_sets`.
    min_detected
        The least share of cells in which a gene must have a value. The paper's 0.7 leaves few genes in droplet data.
    %(sources)s
    %(rng)s

    Returns
    -------
    Nothing. Each chosen gene's group is stored in ``bulk.var["gene_group"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M1")
    >>> del mdata["bulk"].var["gene_group"]
    >>> bd.pp.gene_groups(mdata, subtype_key="subtype", n_genes=90)
    >>> mdata["bulk"].var["gene_group"].nunique()
    3
    """
    if (seeds is None and subtype_key is None) or (seeds is not None and gene_sets is not None):
        raise ValueError("Pass `seeds`, or `subtype_key` with or without `gene_sets`.")
    if cohorts and seeds is None:
        raise ValueError("Further `cohorts` serve to extend `seeds`, and none were given.")
    if not 0 <= min_detected <= 1 or n_genes < 2 or (n_groups is not None and n_groups < 2):
        raise ValueError("`min_detected` must lie in [0, 1], and `n_genes` and `n_groups` must be at least 2.")
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    check_storable(inputs.bulk)
    seed = int(np.random.default_rng(rng).integers(2**32))

    if seeds is not None:
        groups = groups_from_seeds(mdata, inputs, seeds, cohorts, seed, n_groups, n_genes, min_detected)
    else:
        subtypes = inputs.sample_subtypes(subtype_key)
        if len(subtypes.names) < 2:
            raise ValueError(f"Gene groups come from differences between subtypes; found {listed(subtypes.names)}.")
        if gene_sets is None:
            groups = default_groups(inputs, subtypes, seed, n_groups, n_genes, min_detected)
        else:
            groups = groups_from_sets(inputs, subtypes, groups_of_names(inputs, gene_sets), min_detected)

    store_groups(inputs.bulk, inputs.match.bulk_columns, groups, {"n_genes": n_genes, "min_detected": min_detected})
    sizes = ", ".join(f"{name}: {size}" for name, size in zip(groups.names, groups.sizes, strict=True))
    logger.info(f"{len(groups.genes):,} genes in {len(groups.names)} groups ({sizes}). Added bulk.var[{COLUMN}]")


@documented
def filter_cells(
    mdata: MuData,
    *,
    min_detected: float = 1 / 3,
    markers: Markers | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> MuData:
    """Keep the cells that have a value in enough of the grouped genes, as the paper does for tumour cells.

    Parameters
    ----------
    %(mdata)s
    min_detected
        The least share of the genes.
    markers
        A dict of group to genes, or a column of ``.var``. By default the column ``gene_group``.
    %(sources)s

    Returns
    -------
    A new MuData, with a copy of the kept cells and the same bulk.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.tumours("M1")
    >>> bd.pp.filter_cells(mdata, min_detected=0.5)["sc"].n_obs < mdata["sc"].n_obs
    True
    """
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    groups = given_groups(inputs, markers or COLUMN, labelled=False)
    assert groups is not None
    shares = inputs.cells.select(groups.genes).project(_share_detected)
    if not (kept := shares >= min_detected).any():
        raise ValueError(
            f"No cell has {min_detected:.0%} of the genes; the most is {shares.max():.0%}. Lower `min_detected`."
        )
    logger.info(f"Keeping {np.count_nonzero(kept):,} of {len(kept):,} cells")
    cells = mdata.mod[sc_mod][kept]
    filtered = MuData({**mdata.mod, sc_mod: cells.to_memory() if cells.isbacked else cells.copy()}, axis=1)
    filtered.uns = dict(mdata.uns)
    keep_writable(filtered)
    return filtered


def _share_detected(counts: Any) -> Floats:
    return np.diff(counts.indptr) / counts.shape[1]
