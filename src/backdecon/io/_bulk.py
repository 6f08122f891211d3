"""Bulk expression files as one AnnData."""

from collections.abc import Iterable

import anndata as ad
import pandas as pd

from backdecon._files.bulk import read_samples
from backdecon._files.sources import FilePath
from backdecon._files.text import Decimal


def read_bulk(
    path: FilePath | Iterable[FilePath],
    *,
    metadata: FilePath | pd.DataFrame | None = None,
    samples: str | Iterable[str] | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> ad.AnnData:
    r"""Read bulk expression as samples x genes.

    The layout is recognised from the content: wide and long tables, featureCounts, HTSeq, STAR, GDC, RSEM, salmon,
    kallisto, Cufflinks, GCT, GEO files and CIBERSORTx mixtures. It may be saved as UTF-8 text, which may be
    compressed, or as Excel, ``.rds``, ``.rda`` or h5ad. Columns of statistics or lengths never become samples: if one
    is in doubt, the error names it.

    Parameters
    ----------
    path
        A file, a list of files, or a folder or zip file of them. A file of one sample gives that sample its name.
    metadata
        A table with a row per sample, or a GEO series matrix. It is joined by the column that holds the samples'
        names or else their patients', never by position.
    samples
        The names of the samples to read, or where they are: ``"rows"`` or ``"columns"``. Needed only where the file
        leaves that in doubt.
    sheet
        The table to read, where a workbook, a zip file or a file of R's holds several.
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
    return read_samples(path, metadata=metadata, samples=samples, sheet=sheet, decimal=decimal)
