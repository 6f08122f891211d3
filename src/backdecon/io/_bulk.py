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
    r"""Read a table of bulk expression, and the sheet that describes its samples.

    Give the file as you received it: a table of genes and samples, or what featureCounts, HTSeq, STAR, RSEM, salmon,
    kallisto, the GDC or GEO wrote. It may be text (also compressed), Excel, ``.rds``, ``.rda`` or h5ad. Columns of
    statistics or gene lengths are kept apart from the samples, and the log lists both. If a column could be either,
    the call stops and names it. :doc:`/input` has the details.

    Parameters
    ----------
    path
        A file, a list of files, or a folder, zip or tar file of them. A file of one sample gives that sample its name.
    metadata
        The sample sheet: a file or table with a row for each sample or patient, or a GEO series matrix. Its rows are
        matched to the samples by name, never by order.
    samples
        The names of the samples to read, or ``"rows"`` or ``"columns"`` to say where they are. Needed only if the
        reader asks for it.
    sheet
        The name of the table to read, if a workbook, an archive or a file of R's holds several.
    decimal
        The decimal mark, ``"."`` or ``","``. Needed only if every number could be read both ways, such as `1,234`.

    Returns
    -------
    An AnnData with these slots:

    `.X`
        Samples x genes. If the file holds several units, these are the counts.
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
