"""Counts to transcripts per million."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import listed, logger, warn
from backdecon._core.types import MILLION, Floats
from backdecon._genes.pairing import best_pairing
from backdecon._matrix.bulk import dense, read_bulk_units
from backdecon._store.slots import modality


@documented
def tpm(
    data: MuData | AnnData,
    lengths: str | pd.Series | Mapping[str, float] = "length",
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
        A column of the bulk's ``.var``, or lengths by gene. Names are matched as in :func:`backdecon.pp.combine`.
    bulk_layer
        Where the counts are. By default ``layers["counts"]`` if it exists, else ``.X``.
    %(bulk_mod)s

    Returns
    -------
    Nothing. TPM is stored in ``bulk.layers["tpm"]``.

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
    counts = read_bulk_units(bulk, bulk_layer, np.arange(bulk.n_vars))["counts"]
    length = _lengths_of_genes(bulk.var, lengths)
    is_known = np.isfinite(length) & (length > 0)
    if (lacking := ~is_known & counts.expressed).any():
        raise ValueError(
            f"{lacking.sum():,} of the bulk's {bulk.n_vars:,} genes have counts but no positive length: "
            f"{listed(bulk.var_names[lacking])}. Give their lengths, or remove them."
        )
    if counts.depth is None:
        warn("The bulk does not look like raw counts. If it is TPM or FPKM, lengths have now been divided out twice.")
    rates = dense(counts.values) / np.where(is_known, length, 1)
    rates *= MILLION / rates.sum(axis=1, keepdims=True)
    bulk.layers["tpm"] = rates
    logger.info("Added bulk.layers[tpm]")


def _lengths_of_genes(var: pd.DataFrame, lengths: str | pd.Series | Mapping[str, float]) -> Floats:
    if isinstance(lengths, str):
        if lengths not in var:
            raise KeyError(
                f"The bulk's `.var` has no column {lengths!r}, only {listed(var.columns)}. "
                "Pass the genes' lengths as `lengths=`, in a Series by gene."
            )
        return pd.to_numeric(var[lengths].astype(object), errors="coerce").to_numpy(float)
    if not isinstance(lengths, pd.Series | Mapping):
        raise TypeError(f"`lengths` must be a column name or a Series by gene, found {type(lengths).__name__}.")
    given = pd.Series(lengths, dtype=float)
    pairing = best_pairing(pd.DataFrame(index=given.index), var, {})
    by_code = given.groupby(pairing.reference_codes).mean().drop(-1, errors="ignore")
    return by_code.reindex(pairing.bulk_codes).to_numpy()
