"""Expression per cell type and sample."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import convert
from backdecon._core.messages import listed, logger
from backdecon._core.types import Floats, Ints, Labels
from backdecon._inputs.gene_groups import find_genes, find_markers, given_groups
from backdecon._inputs.inputs import Inputs, read_inputs
from backdecon._methods import METHODS
from backdecon._methods.bayesprism_expression import bayesprism_expression
from backdecon._methods.bmind_expression import bmind_expression
from backdecon._methods.choice import require
from backdecon._methods.run import make_problem, run_method
from backdecon._reference.reference import Reference
from backdecon._reference.sums import pool_cells
from backdecon._store.reading import find_result
from backdecon._tables.checks import aligned_fractions
from backdecon._tables.labels import read_labels

MAX_VALUES = 10**9


@documented
def expression(
    mdata: MuData,
    groupby: str,
    *,
    method: Literal["bmind", "bayesprism"] = "bmind",
    proportions: str | pd.DataFrame | None = None,
    genes: Sequence[str] | None = None,
    prior: Literal["cells", "bulk"] = "cells",
    donor_key: str | None = None,
    state_key: str | None = None,
    layer: str | None = None,
    bulk_layer: str | None = None,
    sc_mod: str = "sc",
    bulk_mod: str = "bulk",
) -> AnnData:
    """Estimate each cell type's expression in each bulk sample.

    One bulk value cannot reveal the values of several types, so each method spreads a sample's deviation over the types
    by a rule. A difference between conditions therefore shows in several types, and not only in the one that changed.

    Parameters
    ----------
    %(mdata)s
    groupby
        The column of the cells' ``.obs`` that holds their types or clusters.
    method
        ``"bmind"`` fits a mixed model to each gene's logarithm, and gives standard deviations. ``"bayesprism"``
        allocates each gene's reads to the types, and needs raw counts in the cells.
    proportions
        The key of a stored result, or a data frame of samples x types. By default the method estimates its own.
        A data frame holds fractions of cells, unless its ``.attrs["fraction"]`` is ``"rna"``.
    genes
        The genes to return; by default all that the cells and the bulk share. The choice does not change their values.
    prior
        Whether bMIND's prior comes from the cells or, as in the original's default, from the bulk alone.
    donor_key
        The column of the cells' ``.obs`` that holds their donors, from which bMIND learns how each type varies.
    state_key
        The column of the cells' ``.obs`` that holds finer states within the types, for BayesPrism's own fractions.
    %(sources)s

    Returns
    -------
    A new object with a row for each sample and type. `mdata` is not changed.

    ``.X``
        log2(CPM + 1) within the type, whatever its fraction.
    ``.layers["sd"]``
        bMIND's posterior standard deviation.
    ``.obs``
        ``"sample"``, the type under the name `groupby`, the ``"fraction"`` of the sample's RNA that was attributed to
        the type, and the bulk's own columns. Those of the same names get the suffix ``"_bulk"``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> adata = bd.tl.expression(mdata, "cell_type", genes=["CD79A", "NKG7"])
    >>> adata.shape
    (400, 2)
    >>> adata.to_df().groupby(adata.obs["cell_type"], observed=True).mean().shape
    (5, 2)
    """
    _check_arguments(groupby, method, prior, proportions, donor_key, state_key)
    inputs = read_inputs(mdata, layer=layer, bulk_layer=bulk_layer, sc_mod=sc_mod, bulk_mod=bulk_mod)
    reference = inputs.reference(groupby, donor_key=donor_key, state_key=state_key)
    require(METHODS[method], reference)
    types = reference.types
    chosen = _chosen_genes(inputs, genes, len(types))

    fractions = None if proportions is None else _given_fractions(mdata, proportions, inputs, reference, bulk_mod)
    if method == "bayesprism":
        problem = make_problem(METHODS[method], inputs, reference, inputs.positions(reference), 0)
        mean, fractions = bayesprism_expression(problem, fractions, chosen)
        layers = {}
    else:
        if fractions is None:
            markers = given_groups(inputs, None, labelled=True) or find_markers(inputs, reference)
            fractions = run_method(METHODS[method], inputs, reference, markers.genes, seed=0).fractions
        logged, pools = np.log2(inputs.units[METHODS[method].unit].per_million(chosen) + 1), None
        if donor_key is not None and reference.labels is not None:
            donors = read_labels(inputs.single_cells.obs, donor_key, argument="donor_key")
            pools = pool_cells(inputs.cells.select(chosen), Labels(reference.labels, types), donors)
        mean, sd = bmind_expression(logged, fractions, reference.select(chosen) if prior == "cells" else None, pools)
        np.maximum(mean, 0, out=mean)
        layers = {"sd": sd.reshape(-1, len(chosen))}

    logger.info(f"{method}: {len(chosen):,} genes for {len(types)} types in {inputs.bulk.n_obs:,} samples")
    return AnnData(
        mean.reshape(-1, len(chosen)),
        obs=_rows(inputs.bulk.obs, groupby, types, fractions),
        var=pd.DataFrame(index=inputs.genes[chosen]),
        layers=layers,
        uns={"log1p": {"base": 2}},  # Scanpy reads this to compute fold changes.
    )


def _check_arguments(
    groupby: str, method: str, prior: str, proportions: object, donor_key: str | None, state_key: str | None
) -> None:
    if method not in ("bmind", "bayesprism"):
        raise ValueError(f"`method` must be 'bmind' or 'bayesprism', found {method!r}.")
    if prior not in ("cells", "bulk"):
        raise ValueError(f"`prior` must be 'cells' or 'bulk', found {prior!r}.")
    if groupby in ("sample", "fraction"):
        raise ValueError(f"The result has a column {groupby!r} of its own. Give the column of cell types another name.")
    if method == "bayesprism" and prior == "bulk":
        raise ValueError("BayesPrism always takes its prior from the cells. Leave `prior` out, or use method='bmind'.")
    if donor_key is not None and (method, prior) != ("bmind", "cells"):
        raise ValueError("`donor_key` serves only method='bmind' with prior='cells'. Leave it out.")
    if state_key is not None and (method != "bayesprism" or proportions is not None):
        raise ValueError("`state_key` serves only method='bayesprism' without `proportions`. Leave it out.")


def _chosen_genes(inputs: Inputs, genes: Sequence[str] | None, n_types: int) -> Ints:
    if genes is None:
        chosen = np.arange(len(inputs.genes))
    else:
        names = np.array([genes] if isinstance(genes, str) else list(genes), dtype=object)
        if not len(names):
            raise ValueError("`genes` is empty. Name some, or leave it out to get all shared genes.")
        positions = find_genes(inputs, names)
        if len(unknown := names[positions < 0]):
            raise KeyError(f"The genes {listed(unknown)} are not in both the cells and the bulk. Leave them out.")
        chosen = pd.unique(positions)
    if (n_rows := inputs.bulk.n_obs * n_types) * len(chosen) > MAX_VALUES:
        raise ValueError(
            f"{inputs.bulk.n_obs:,} samples x {n_types} types x {len(chosen):,} genes exceed the limit of "
            f"{MAX_VALUES:,} values. Pass at most {MAX_VALUES // n_rows:,} `genes` at a time."
        )
    return chosen


def _given_fractions(
    mdata: MuData, proportions: str | pd.DataFrame, inputs: Inputs, reference: Reference, bulk_mod: str
) -> Floats:
    """Return the weights in which the types' RNA is mixed."""
    cell_size, types, what = reference.cell_size, reference.types, "`proportions`"
    if isinstance(proportions, str):
        stored = find_result(mdata, proportions, bulk_mod)
        if "cell_size" in stored.record:
            cell_size = pd.Series(stored.record["cell_size"], stored.types).reindex(types).to_numpy()
        proportions, what = stored.table(), f"The result {proportions!r}"
    fractions = aligned_fractions(proportions, inputs.bulk.obs_names, types, what).to_numpy()
    kind = proportions.attrs.get("fraction", "cell")
    if kind not in ("cell", "rna", "neither"):
        raise ValueError(f"`proportions.attrs['fraction']` must be 'cell' or 'rna', found {kind!r}.")
    return convert(fractions, "cell", "rna", cell_size) if kind == "cell" else fractions


def _rows(samples: pd.DataFrame, groupby: str, types: list[str], fractions: Floats) -> pd.DataFrame:
    sample, cell_type = np.divmod(np.arange(fractions.size), len(types))
    own = pd.DataFrame(
        {
            "sample": pd.Categorical.from_codes(sample, list(samples.index)),
            groupby: pd.Categorical.from_codes(cell_type, types),
            "fraction": fractions.ravel(),
        }
    )
    rows = own.merge(
        samples.iloc[sample].set_axis(own.index), left_index=True, right_index=True, suffixes=("", "_bulk")
    )
    return rows.set_axis([f"{name}|{cell_type}" for name in samples.index for cell_type in types])
