"""Markers from labelled cells."""

from typing import Any

import numpy as np
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger
from backdecon._inputs.gene_groups import COLUMN, check_storable, find_genes, store_groups
from backdecon._inputs.inputs import read_inputs
from backdecon._reference.markers import RULES, Rule, select_markers


@documented
def marker_genes(
    mdata: MuData,
    groupby: str | None = None,
    *,
    method: Rule = "snr",
    min_genes: int = 30,
    max_genes: int | None = 100,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> None:
    """Select marker genes of each cell type, among the genes that the bulk expresses.

    The tools select markers themselves. Call this to look at them, or to set the rule that the tools then apply.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    method
        How a gene's highest type must stand out, in counts per million.

        ``"snr"``
            The difference of means is at least half the mean standard deviation, against every other type.
        ``"t-test"``
            Three quarters of the type's cells have the gene, and a one-tailed t-test gives p < 0.05 against every
            other type.
        ``"overwhelming"``
            The type's mean is at least the sum of all other types' means.
    min_genes
        A type with fewer markers also gets its next best genes. Few genes pass any rule in droplet data.
    max_genes
        A type keeps at most its best so many. `None` keeps all that pass.
    %(sources)s

    Returns
    -------
    Nothing. Each marker's type is stored in ``sc.var["gene_group"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.pp.marker_genes(mdata, "cell_type")
    >>> mdata["sc"].var.loc["MS4A1", "gene_group"]
    'B'
    """
    if method not in RULES:
        raise ValueError(f"There is no marker rule {method!r}. The rules are {listed(RULES)}.")
    if min_genes < 0 or (max_genes is not None and max_genes < 1):
        raise ValueError(
            f"`min_genes` must be at least 0 and `max_genes` at least 1, found {min_genes} and {max_genes}."
        )
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    sc = mdata.mod[sc_mod]
    check_storable(sc)

    rule: dict[str, Any] = {"method": method, "min_genes": min_genes, "max_genes": max_genes}
    reference = inputs.reference(groupby)
    markers = select_markers(reference, inputs.units["counts"].expressed, **rule)
    if len(markers.genes) == 0:
        raise ValueError(f"No gene passes the rule {method!r}. Raise `min_genes`, or choose another rule.")

    is_own_var = inputs.reference_var.index.equals(sc.var_names)
    columns = inputs.match.reference_columns if is_own_var else find_genes(inputs, sc.var_names)
    store_groups(sc, columns, markers, rule)
    sizes = dict.fromkeys(reference.types, 0) | dict(zip(markers.names, markers.sizes, strict=True))
    logger.info(
        f"{len(markers.genes):,} markers, from {min(sizes.values())} to {np.max(markers.sizes)} a type. "
        f"Added sc.var[{COLUMN}]"
    )
