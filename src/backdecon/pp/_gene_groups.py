"""Gene groups from the bulk alone, and the filter on cells that goes with them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from anndata import AnnData
from mudata import MuData

from backdecon._backward.gene_grouping import by_subtype, cluster, extend, raised_with_their_set, standardised
from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._core.types import Bools, Floats, GeneGroups, Labels, Seed
from backdecon._genes.matching import match_genes
from backdecon._inputs.gene_groups import COLUMN, Markers, check_storable, given_groups, groups_of_names, store_groups
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._matrix.bulk import read_bulk_units
from backdecon._tables.subtypes import SubtypeKey, read_subtypes

N_GENES = 200
MIN_DETECTED = 0.1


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
        known = groups_of_names(inputs, {"seeds": seeds}).genes
        if len(known) <= (n_groups or 2):
            raise ValueError(f"Only the seeds {listed(inputs.genes[known])} are in both data sets: too few to cluster.")
        expression = [_expression(inputs), *(_other_cohort(mdata, inputs, cohort) for cohort in cohorts)]
        codes = cluster(expression[0][known], n_groups, seed)
        genes, grouped = extend(expression, known, codes, _detected(inputs, min_detected), n_genes)
        groups = _filled(genes, grouped, _numbered(codes.max() + 1))
    else:
        subtypes = read_subtypes(inputs.bulk, subtype_key, "bulk")
        if len(subtypes.names) < 2:
            raise ValueError(f"Gene groups come from differences between subtypes; found {listed(subtypes.names)}.")
        if gene_sets is None:
            groups = default_groups(inputs, subtypes, seed, n_groups, n_genes, min_detected)
        else:
            groups = _from_sets(inputs, subtypes, groups_of_names(inputs, gene_sets), min_detected)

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
    return filtered


def default_groups(
    inputs: Inputs,
    subtypes: Labels,
    seed: int,
    n_groups: int | None = None,
    n_genes: int = N_GENES,
    min_detected: float = MIN_DETECTED,
) -> GeneGroups:
    """Cluster the genes that differ most between the subtypes."""
    known = subtypes.codes >= 0
    eligible = _detected(inputs, min_detected)
    genes, shapes = by_subtype(_expression(inputs, known), subtypes.codes[known], eligible, n_genes)
    if len(genes) <= (n_groups or 2):
        raise ValueError(
            f"Only {len(genes)} of the {np.count_nonzero(eligible):,} genes detected in {min_detected:.0%} of cells "
            "differ significantly between the bulk's subtypes. Give gene groups of your own as `markers`."
        )
    codes = cluster(shapes, n_groups, seed)
    return GeneGroups.of(genes, codes, _numbered(codes.max() + 1))


def _from_sets(inputs: Inputs, subtypes: Labels, sets: GeneGroups, min_detected: float) -> GeneGroups:
    known = subtypes.codes >= 0
    expression = standardised(inputs.units["tpm"].per_million(sets.genes)[:, known])
    kept = _detected(inputs, min_detected)[sets.genes]
    for code in range(len(sets.names)):
        kept[sets.codes == code] &= raised_with_their_set(expression[sets.codes == code], subtypes.codes[known])
    # Genes that several sets list form a group that the user did not ask for, and that may well be empty.
    required = [name for name in sets.names if " & " not in name]
    return _filled(sets.genes[kept], sets.codes[kept], sets.names, required)


def _filled(genes: np.ndarray, codes: np.ndarray, names: list[str], required: list[str] | None = None) -> GeneGroups:
    groups = GeneGroups.of(genes, codes, names)
    if empty := [name for name in required or names if name not in groups.names]:
        raise ValueError(
            f"No gene of the groups {listed(empty)} passes the filters. Lower `min_detected`, or use fewer groups."
        )
    return groups


def _expression(inputs: Inputs, samples: Bools | slice = slice(None)) -> Floats:
    return standardised(inputs.units["tpm"].per_million(np.arange(len(inputs.genes)))[:, samples])


def _other_cohort(mdata: MuData, inputs: Inputs, cohort: AnnData) -> Floats:
    """Standardise a cohort on the shared genes; those that it lacks correlate with nothing."""
    match = match_genes(mdata, inputs.reference_var, cohort.var)
    values = standardised(
        read_bulk_units(cohort, None, match.bulk_columns)["tpm"].per_million(np.arange(len(match.names)))
    )
    return np.vstack([values, np.zeros(cohort.n_obs)])[match.names.get_indexer(inputs.genes)]


def _detected(inputs: Inputs, min_detected: float) -> Bools:
    totals = inputs.cells.totals()
    return totals.cells_per_gene >= max(min_detected * np.count_nonzero(totals.per_cell), 1)


def _share_detected(counts: Any) -> Floats:
    return np.diff(counts.indptr) / counts.shape[1]


def _numbered(n: int) -> list[str]:
    return [f"G{k + 1}" for k in range(n)]
