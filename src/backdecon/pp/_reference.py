"""Reduce cells, purified samples or a signature to a reference that can be saved."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from anndata import AnnData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._inputs.gene_groups import copy_rule
from backdecon._inputs.inputs import read_reference
from backdecon._matrix.lazy import load_annotations
from backdecon._reference.saved import KEY, signature_to_anndata, to_anndata, types_column
from backdecon._store.record import record_call
from backdecon._tables.colours import stored_colours


@documented
def reference(
    data: AnnData | pd.DataFrame,
    groupby: str | None = None,
    *,
    donor_key: str | None = None,
    state_key: str | None = None,
    malignant: str | Sequence[str] | None = None,
    cell_size: Mapping[Any, float] | None = None,
    purified: bool | None = None,
    layer: str | None = None,
) -> AnnData:
    """Reduce labelled cells to a small reference, which you can save and use in place of the cells.

    It gives the same fractions as the cells do, with every method but ``"momf"`` and ``"scaden"``. Those two and
    :func:`backdecon.tl.backward` look at single cells.

    Parameters
    ----------
    data
        Cells x genes, in memory or on disk (see :func:`backdecon.pp.combine`); bulk samples of purified types x genes;
        or a signature, which is a data frame of genes x types with linear mean expression.
    groupby
        The column of ``.obs`` that holds the types or clusters. A signature needs none.
    donor_key
        The column of ``.obs`` that holds the donors. With it, genes that vary between donors count for less.
    state_key
        The column of ``.obs`` that holds finer states within the types, for ``"bayesprism"``.
    malignant
        The type or types that are cancer cells, whose profile differs from patient to patient.
    cell_size
        RNA per cell of each type, in any one unit. By default it comes from the cells. Purified samples and signatures
        do not show it, so without this they give fractions of RNA.
    purified
        Whether the rows are bulk samples and not cells. By default they are taken to be if they are deep and detect
        most genes; the log says which it found.
    layer
        Where the counts are: a layer, or ``"raw"`` for ``.raw``. By default they are looked for.

    Returns
    -------
    A new AnnData of types x genes, whose size depends on neither the cells nor the donors.

    ``.X``
        Mean counts per million.
    ``.layers``
        The ``variance`` between cells, pooled ``counts``, ``n_detected`` and, with donors, how those vary.
    ``.obs``
        The types under the name `groupby`, ``n_cells``, ``cell_size``, ``n_donors`` and ``is_malignant``.
    ``.uns``
        The types' colours, and under ``"backdecon_reference"`` its format and where it came from.

    Examples
    --------
    >>> import backdecon as bd
    >>> example = bd.datasets.pbmc_mixtures()
    >>> reference = bd.pp.reference(example["sc"], "cell_type")
    >>> mdata = bd.pp.combine(reference, example["bulk"])
    >>> bd.tl.deconvolve(mdata)
    >>> bd.get.proportions(mdata).shape
    (80, 5)
    """
    origin = record_call("reference", {name: value for name, value in locals().items() if name != "data"})
    if not isinstance(data, AnnData | pd.DataFrame):
        raise TypeError(f"`data` must be an AnnData or a DataFrame of genes x types, found {type(data).__name__}.")
    if isinstance(data, pd.DataFrame) and (groupby is not None or purified):
        raise ValueError(
            "A data frame is a signature, whose columns are the types. Give purified samples as an AnnData of "
            "samples x genes, with their types in `.obs`, as `bd.io.read_bulk(path, metadata=...)` returns."
        )
    origin |= {"shape": list(data.shape), "file": str(getattr(data, "filename", None) or "")}
    adata = signature_to_anndata(data) if isinstance(data, pd.DataFrame) else data
    load_annotations(adata)
    made, var = read_reference(adata, groupby, layer=layer, donor_key=donor_key, state_key=state_key, purified=purified)
    made = made.with_sizes(cell_size).with_malignant(malignant)
    if KEY in adata.uns and adata is data:
        origin["made_from"] = adata.uns[KEY]["origin"]
    groupby = groupby or types_column(adata)
    logger.info(f"A reference of {made.description}")
    saved = to_anndata(made, var.copy(), groupby, stored_colours(adata, groupby), origin)
    copy_rule(adata, saved)
    return saved
