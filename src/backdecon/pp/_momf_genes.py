"""The gene filter of the MOMF paper."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._core.types import Ints
from backdecon._inputs.gene_groups import find_genes
from backdecon._inputs.inputs import read_inputs
from backdecon._matrix.blocks import CellBlock
from backdecon._store.slots import check_writable, write

COLUMN = "momf_gene"


@documented
def momf_genes(
    mdata: MuData,
    *,
    above: int = 5,
    min_cells: int = 10,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> None:
    """Mark the shared genes that enough cells express strongly, as the MOMF paper does.

    The defaults are the paper's, for deeply sequenced cells. Droplet data need a lower `above`.

    Parameters
    ----------
    %(mdata)s
    above
        A cell counts towards a gene if it has more than so many reads of it.
    min_cells
        The number of such cells that a gene needs.
    %(sources)s

    Returns
    -------
    Nothing. The genes are marked in ``sc.var["momf_gene"]``; pass ``markers="momf_gene"`` to use them.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.poisson(n_genes=500, n_samples=10)
    >>> bd.pp.momf_genes(mdata, above=1)
    >>> bd.tl.deconvolve(mdata, "cell_type", method="momf", markers="momf_gene")
    """
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    sc, cells = mdata.mod[sc_mod], inputs.cells
    cells.require_counts("This filter")
    check_writable(f"_{COLUMN}", sc, [f"var/{COLUMN}"])

    (n_cells,) = cells.reduce(partial(_count_cells, above, cells.n_genes), "Counting cells")
    passed = np.flatnonzero(n_cells >= min_cells)
    if len(passed) == 0:
        raise ValueError(f"No shared gene has over {above} reads in {min_cells} cells. Lower `above` or `min_cells`.")
    write(f"_{COLUMN}", sc, {f"var/{COLUMN}": np.isin(find_genes(inputs, sc.var_names), passed)})
    logger.info(f"{len(passed):,} of {cells.n_genes:,} shared genes pass. Added sc.var[{COLUMN}]")


def _count_cells(above: int, n_genes: int, blocks: Iterable[CellBlock]) -> tuple[Ints]:
    n_cells = np.zeros(n_genes, int)
    for block in blocks:
        n_cells += np.bincount(block.counts.indices[block.counts.data > above], minlength=n_genes)
    return (n_cells,)
