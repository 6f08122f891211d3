"""Pair single cells with a bulk cohort."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.messages import listed, logger
from backdecon._files.frame import annotations, to_anndata
from backdecon._files.genes import GeneTable, read_gene_table
from backdecon._files.layouts import has_genes_in_columns
from backdecon._genes.matching import SETTINGS, checked_match, is_transposed, report
from backdecon._genes.pairing import best_pairing
from backdecon._matrix.bulk import Logarithm
from backdecon._matrix.features import are_genes
from backdecon._matrix.lazy import load_annotations
from backdecon._store.shared_columns import keep_writable
from backdecon._tables.labels import as_text


def combine(
    sc: AnnData | None,
    bulk: AnnData | pd.DataFrame,
    *,
    gene_table: GeneTable | None = None,
    ignore_case: bool = False,
    log_base: float | None = None,
    log_offset: float = 1.0,
) -> MuData:
    """Match the genes of a single-cell reference and a bulk cohort, and hold both in one object.

    No matrix is copied, no gene is renamed, and results appear on the objects that you pass in. Genes are matched by
    `var_names`, or by the columns of ids or symbols in either ``.var`` if those match better. Ensembl versions are
    ignored, and a gene that occurs twice is summed. Antibodies and other features that are not genes are left out.
    The options hold for every later call.

    For cells that do not fit in memory, pass ``anndata.experimental.read_lazy(path)`` of an h5ad or zarr file, or a
    selection from it (``pip install "backdecon[dask]"``). Its tables and ``.uns`` are loaded in place, while ``.X``,
    the layers and ``.raw`` stay on disk. It remains the object at ``mdata["sc"]``, so results such as
    ``.obs["backward_type"]`` are found under either name. The file is never changed: save ``.obs`` to keep them.
    ``read_h5ad(path, backed="r")`` serves too if the counts are in ``.X``, but anndata then loads every layer.

    Parameters
    ----------
    sc
        Cells x genes, as clustered in scanpy, or a :func:`reference`. `None` if you have only a ready signature.
    bulk
        Samples x genes, as counts or TPM. If its rows match the cells' genes, a transposed copy is used.
    gene_table
        Other names for the genes, which add to those that match as they are: a GTF, HGNC's or BioMart's table as
        downloaded (with previous symbols or orthologues), any table or file of pairs, or a dict. A GTF's lengths
        serve :func:`tpm`.
    ignore_case
        Whether `Cd3e` matches `CD3E`. Between species this is only a rough guess at orthologues.
    log_base
        The base of the logarithm, if the bulk is logged: 2 for ``log2(x + 1)``.
    log_offset
        What was added before the logarithm was taken.

    Returns
    -------
    A MuData with the modalities ``"sc"`` and ``"bulk"``, which share their genes (``axis=1``). How genes are matched is
    stored in ``mdata.uns["gene_matching"]``, and a logarithm in ``bulk.uns["logarithm"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> example = bd.datasets.pbmc_mixtures()
    >>> mdata = bd.pp.combine(example["sc"], example["bulk"].to_df())
    >>> list(mdata.mod)
    ['sc', 'bulk']
    """
    if isinstance(sc, MuData):
        raise TypeError(f"`sc` is a MuData of {listed(sc.mod)}. Pass the modality that holds the RNA, as `sc['rna']`.")
    if sc is not None and not isinstance(sc, AnnData):
        raise TypeError(f"`sc` must be an AnnData, found {type(sc).__name__}. Ready profiles go to `signature=`.")
    if not isinstance(bulk, AnnData | pd.DataFrame):
        raise TypeError(
            f"`bulk` must be an AnnData or a DataFrame, found {type(bulk).__name__}. Files go to `bd.io.read_bulk`."
        )
    if sc is not None and sc.isbacked and sc.is_view:
        raise ValueError(
            "`sc` is a selection from a backed AnnData, which anndata loads whole and which cannot hold results. "
            "Select from `anndata.experimental.read_lazy(path)` instead, or load the selection with `.to_memory()`."
        )
    logarithm = None if log_base is None else Logarithm(log_base, log_offset)
    settings: dict[str, Any] = {"ignore_case": True} if ignore_case else {}
    if gene_table is not None:
        settings["gene_table"] = read_gene_table(gene_table)

    for data in (sc, bulk):
        if isinstance(data, AnnData):
            load_annotations(data)
    if sc is None:
        if isinstance(bulk, pd.DataFrame):
            rows, columns = annotations(bulk).index, bulk.columns.map(as_text)
            bulk = to_anndata(bulk, genes_in_rows=has_genes_in_columns(columns, rows))
    else:
        genes = sc.var[are_genes(sc.var)]
        bulk = _with_genes_in_columns(bulk, genes, settings)
        pairing = best_pairing(genes, bulk.var, settings)
        if sc.raw is not None and sc.raw.n_vars > sc.n_vars:
            # The counts will be read from `.raw`, so that the variable genes match poorly is no cause for alarm.
            all_genes = sc.raw.var[are_genes(sc.raw.var)]
            if (wider := best_pairing(all_genes, bulk.var, settings)).n_shared > pairing.n_shared:
                genes, pairing = all_genes, wider
        match = checked_match(pairing, genes, bulk.var, settings)
        report(pairing, match, genes, bulk.var)
        if not match.is_whole:
            settings["sizes"] = np.array(match.sizes)
    if "length" in bulk.var and "tpm" not in bulk.layers:
        logger.info("The bulk has gene lengths. If it is counts of full-length reads, `bd.pp.tpm` corrects for them")

    with warnings.catch_warnings():
        # Repeated genes are summed, and cells are never looked up by name, so neither needs renaming.
        warnings.filterwarnings("ignore", "(var|obs)_names are not unique|Duplicated (var|obs)_names|Cannot join col")
        for notice_to_developers in (FutureWarning, DeprecationWarning):
            warnings.filterwarnings("ignore", category=notice_to_developers, module="mudata")
        mdata = MuData({"bulk": bulk} if sc is None else {"sc": sc, "bulk": bulk}, axis=1)
    keep_writable(mdata)
    if settings:
        mdata.uns[SETTINGS] = settings
    if logarithm is not None:
        logarithm.store(bulk)
    return mdata


def _with_genes_in_columns(bulk: AnnData | pd.DataFrame, cells_var: pd.DataFrame, settings: dict[str, Any]) -> AnnData:
    if isinstance(bulk, AnnData):
        rows, columns = bulk.obs, bulk.var
    else:
        rows, columns = annotations(bulk), pd.DataFrame(index=bulk.columns.map(as_text))
    pairing = best_pairing(cells_var, columns, settings)
    transposed = is_transposed(cells_var, rows, pairing, settings)
    if transposed:
        logger.info(f"The bulk's rows are genes ({listed(rows.index, 3)}), so it was transposed. Find it in `mdata`")
    if isinstance(bulk, pd.DataFrame):
        return to_anndata(bulk, genes_in_rows=transposed or (not pairing.n_shared and len(rows) > len(columns)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Variable names are not unique")
        return (bulk.to_memory(copy=True) if bulk.is_view or bulk.isbacked else bulk).T if transposed else bulk
