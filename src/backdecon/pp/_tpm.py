"""Counts to transcripts per million."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.fractions import normalised
from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import MILLION, Floats
from backdecon._files.genes import read_gene_table
from backdecon._files.sources import FilePath
from backdecon._genes.matching import SETTINGS
from backdecon._genes.names import FORMER, LENGTH
from backdecon._genes.pairing import best_pairing
from backdecon._matrix.bulk import dense, read_bulk_units
from backdecon._store.slots import check_writable, modality, write


@documented
def tpm(
    data: MuData | AnnData,
    lengths: FilePath | pd.Series | Mapping[str, float] = "length",
    *,
    bulk_layer: str | None = None,
    bulk_mod: str = "bulk",
) -> None:
    """Convert the bulk's counts to TPM, for the methods that prefer it.

    A long gene yields more reads in a full-length library, but no more UMIs in droplet cells; TPM removes that
    difference. Do not convert 3' libraries, such as QuantSeq, whose counts do not grow with length.

    Parameters
    ----------
    data
        Cells and bulk, or the bulk alone.
    lengths
        A column of the bulk's ``.var``, lengths by gene, or the file of a GTF or a table of lengths. If the bulk has no
        column ``"length"``, the default is the lengths in the `gene_table` of :func:`backdecon.pp.combine`. Names are
        matched as they are there.
    bulk_layer
        Where the counts are. By default ``layers["counts"]`` if it exists, else ``.X``.
    %(bulk_mod)s

    Returns
    -------
    Nothing. TPM is stored in ``bulk.layers["tpm"]``. If your file brought its own TPM, the call stops and keeps that.

    Examples
    --------
    >>> import anndata as ad, backdecon as bd, pandas as pd
    >>> bulk = ad.AnnData(pd.DataFrame({"CD3E": [100], "LYZ": [600]}, index=["blood"]))
    >>> bd.pp.tpm(bulk, {"CD3E": 1000, "LYZ": 2000})
    >>> bulk.to_df("tpm")
               CD3E       LYZ
    blood  250000.0  750000.0
    """
    bulk = data if isinstance(data, AnnData) else modality(data, bulk_mod, "bulk_mod")
    check_writable("_tpm", bulk, ["layers/tpm"])
    counts = read_bulk_units(bulk, bulk_layer, np.arange(bulk.n_vars))["counts"]
    length = _lengths_of_genes(bulk.var, lengths, data.uns.get(SETTINGS, {}))
    is_known = np.isfinite(length) & (length > 0)
    if (lacking := ~is_known & counts.expressed).any():
        raise ValueError(
            f"{lacking.sum():,} of the bulk's {bulk.n_vars:,} genes have counts but no positive length: "
            f"{listed(bulk.var_names[lacking])}. Give their lengths, or remove them."
        )
    if counts.depth is None:
        warn("The bulk does not look like raw counts. If it is TPM or FPKM, lengths have now been divided out twice.")
    rates = normalised(dense(counts.values) / np.where(is_known, length, 1))
    rates *= MILLION
    write("_tpm", bulk, {"layers/tpm": rates})
    logger.info("Added bulk.layers[tpm]")


def _lengths_of_genes(
    var: pd.DataFrame, lengths: FilePath | pd.Series | Mapping[str, float], settings: dict[str, Any]
) -> Floats:
    if isinstance(lengths, pd.Series | Mapping):
        table = pd.Series(lengths, dtype=float).to_frame(LENGTH)
    elif not isinstance(lengths, str | PathLike):
        raise TypeError(f"`lengths` must be a column name, a Series by gene or a file, found {type(lengths).__name__}.")
    elif lengths in var:
        return pd.to_numeric(var[lengths].astype(object), errors="coerce").to_numpy(float)
    else:
        table = settings.get("gene_table", ()) if lengths == LENGTH else ()
        if Path(lengths).expanduser().is_file():
            table = read_gene_table(lengths)
        if LENGTH not in table:
            raise KeyError(
                f"{str(lengths)!r} is neither a column of the bulk's `.var` ({listed(var.columns)}) nor a file with "
                "lengths. Pass the genes' lengths as `lengths=`, in a Series by gene or as a GTF."
            )
        settings = {**settings, "gene_table": table}
        table = table.drop(columns=FORMER, errors="ignore").set_index(table.columns[0])
    pairing = best_pairing(table, var, settings)
    by_code = table[LENGTH].groupby(pairing.reference_codes).mean().drop(-1, errors="ignore")
    return by_code.reindex(pairing.bulk_codes).to_numpy()
