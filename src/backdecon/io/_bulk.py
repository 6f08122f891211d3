"""Bulk expression files as one AnnData."""

from collections.abc import Iterable

import anndata as ad
import pandas as pd

from backdecon._files.bulk import read_samples
from backdecon._files.text import Decimal, FilePath


def read_bulk(
    path: FilePath | Iterable[FilePath],
    *,
    metadata: FilePath | pd.DataFrame | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> ad.AnnData:
    r"""Read bulk expression as samples x genes.

    The layout is recognised from the content: CSV, TSV and xlsx tables, featureCounts, HTSeq, STAR, GDC, RSEM,
    salmon, kallisto, GCT, GEO series matrices, CIBERSORTx mixtures, tables written by R, and h5ad.
    Text is UTF-8 and may be gzipped.

    Parameters
    ----------
    path
        A file, a list of files or a folder of them. A file of one sample gives that sample its name.
    metadata
        A table with a row per sample, or a GEO series matrix. It is joined by the column that holds the samples'
        names, never by position.
    sheet
        The sheet to read, where several in a workbook hold tables.
    decimal
        The decimal mark. Needed only where every number could be read both ways, such as `1,234`.

    Returns
    -------
    An AnnData with these slots:

    `.X`
        The values; counts, where a file holds several units.
    `.layers["tpm"]`
        TPM, where a file holds it beside counts. Other units become layers too.
    `.var["symbol"]`, `.var["length"]`
        Where the file has them, beside its other annotation columns.
    `.obs`
        The metadata, and summary rows such as `__no_feature`.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> import backdecon as bd
    >>> path = Path(mkdtemp(), "counts.csv")
    >>> _ = path.write_text("Geneid;Length;healthy;ill\nCD3E;1500;10,5;3\nLYZ;900;0;250\n")
    >>> bd.io.read_bulk(path).to_df()
             CD3E    LYZ
    healthy  10.5    0.0
    ill       3.0  250.0
    """
    return read_samples(path, metadata, sheet, decimal)
