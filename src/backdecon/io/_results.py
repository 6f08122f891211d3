"""Signatures and fractions that other tools wrote."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from backdecon._files.bulk import axis_or_names
from backdecon._files.results import to_fractions, to_signature
from backdecon._files.sources import FilePath, reading
from backdecon._files.table import read_table, warn_of_gaps
from backdecon._files.text import Decimal


def read_signature(
    path: FilePath,
    *,
    types: str | Iterable[str] | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> pd.DataFrame:
    r"""Read a signature, such as LM22: a table of each gene's typical expression in each cell type.

    Pass the result as `signature=` where you have no single cells.

    Parameters
    ----------
    path
        A table of genes and cell types, saved in any way that :func:`read_bulk` reads.
    types
        The names of the cell types to read, or ``"rows"`` or ``"columns"`` to say where they are. Needed only if the
        reader asks for it.
    sheet
        The name of the table to read, if a workbook, an archive or a file of R's holds several.
    decimal
        The decimal mark, ``"."`` or ``","``. Needed only if every number could be read both ways, such as `1,234`.

    Returns
    -------
    Genes x cell types. Columns that describe the genes, such as lengths and statistics, are left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> import backdecon as bd
    >>> path = Path(mkdtemp(), "signature.tsv")
    >>> _ = path.write_text("Gene symbol\tT cells\tMonocytes\nCD3E\t310.5\t2\nLYZ\t4\t9000\n")
    >>> bd.io.read_signature(path)
          T cells  Monocytes
    CD3E    310.5        2.0
    LYZ       4.0     9000.0
    """
    path = Path(path).expanduser()
    axis, names = axis_or_names(types, "types")
    with reading(path):
        signature = to_signature(read_table(path, sheet=sheet, decimal=decimal, wanted=names), axis, names)
    warn_of_gaps(signature.to_numpy().T, signature.columns, signature.index)
    return signature


def read_proportions(
    path: FilePath,
    *,
    samples: str | Iterable[str] | None = None,
    types: str | Iterable[str] | None = None,
    sheet: str | None = None,
    decimal: Decimal | None = None,
) -> pd.DataFrame:
    r"""Read cell-type fractions that were measured, or estimated by another tool, for `tl.score`.

    Parameters
    ----------
    path
        A table of samples and cell types, either way round, saved in any way that :func:`read_bulk` reads.
    samples, types
        The names of those to read, or ``"rows"`` or ``"columns"`` to say where they are. Needed only if the reader
        asks for it.
    sheet
        The name of the table to read, if a workbook, an archive or a file of R's holds several.
    decimal
        The decimal mark, ``"."`` or ``","``. Needed only if every number could be read both ways, such as `1,234`.

    Returns
    -------
    Samples x cell types, on the file's scale, but that `25%` becomes 0.25. Columns of text, p-values, measures of
    fit and summary scores are left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> from tempfile import mkdtemp
    >>> import backdecon as bd
    >>> path = Path(mkdtemp(), "CIBERSORTx_Results.csv")
    >>> _ = path.write_text("Mixture,T,B,P-value,Correlation,RMSE\nill,0.75,0.25,0.01,0.9,0.4\n")
    >>> bd.io.read_proportions(path)
            T     B
    ill  0.75  0.25
    """
    path = Path(path).expanduser()
    with reading(path):
        fractions = to_fractions(read_table(path, sheet=sheet, decimal=decimal, annotated=False), samples, types)
    warn_of_gaps(fractions.to_numpy(), fractions.index, fractions.columns)
    return fractions
