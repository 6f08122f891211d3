"""Signatures and fractions that other tools wrote."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._files.layouts import FIT_COLUMNS, TYPE_COLUMN, folded
from backdecon._files.table import Table, read_table, warn_of_gaps
from backdecon._files.text import Decimal, FilePath, reading


def read_signature(path: FilePath, *, sheet: str | None = None, decimal: Decimal | None = None) -> pd.DataFrame:
    r"""Read the expression profiles of cell types, such as LM22, for `signature=`.

    Parameters
    ----------
    path
        A CSV, TSV, GCT or xlsx table with a row per gene and a column per cell type.
    sheet
        The sheet to read, where several in a workbook hold tables.
    decimal
        The decimal mark. Needed only where every number could be read both ways, such as `1,234`.

    Returns
    -------
    Genes x cell types. Annotation columns are left out.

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
    with reading(path):
        table = _read(path, sheet, decimal, annotated=True)
        signature = table.to_frame().T if _lists_types(table) else table.to_frame()
        _check_unique(signature.columns, "cell types")
    warn_of_gaps(signature.to_numpy().T, signature.columns, signature.index)
    return signature


def read_proportions(path: FilePath, *, sheet: str | None = None, decimal: Decimal | None = None) -> pd.DataFrame:
    r"""Read cell-type fractions that were measured, or estimated by another tool, for `tl.score`.

    Parameters
    ----------
    path
        A CSV, TSV or xlsx table with a row per sample. It is transposed if its first column is called `cell_type`,
        or if its columns sum to 1 or 100 and its rows do not.
    sheet
        The sheet to read, where several in a workbook hold tables.
    decimal
        The decimal mark. Needed only where every number could be read both ways, such as `1,234`.

    Returns
    -------
    Samples x cell types, on the file's scale. Columns of text and CIBERSORTx's measures of fit are left out.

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
        table = _read(path, sheet, decimal, annotated=False)
        fractions = table.to_frame()
        is_type = [[not re.fullmatch(FIT_COLUMNS, folded(name)) for name in axis] for axis in fractions.axes]
        fractions = fractions.loc[is_type[0], is_type[1]]
        if _lists_types(table) or (_sums_to_whole(fractions.T) and not _sums_to_whole(fractions)):
            logger.info("The rows of %s were read as cell types, and its columns as samples.", path.name)
            fractions = fractions.T
        _check_unique(fractions.index, "samples")
        _check_unique(fractions.columns, "cell types")
    warn_of_gaps(fractions.to_numpy(), fractions.index, fractions.columns)
    return fractions


def _read(path: Path, sheet: str | None, decimal: Decimal | None, *, annotated: bool) -> Table:
    table = read_table(path, sheet=sheet, decimal=decimal, annotated=annotated)
    if not table.named:
        raise ValueError("no header was found. Add a line that names the cell types.")
    if len(table.rows.columns):
        logger.info("Left out columns that are no cell types: %s.", listed(table.rows.columns))
    return table


def _lists_types(table: Table) -> bool:
    return bool(re.fullmatch(TYPE_COLUMN, folded(table.key)))


def _sums_to_whole(fractions: pd.DataFrame) -> bool:
    return any(np.allclose(fractions.sum(axis=1), whole, rtol=0.01) for whole in (1, 100))


def _check_unique(names: pd.Index, what: str) -> None:
    if not names.is_unique:
        raise ValueError(f"several {what} have the same name: {listed(names[names.duplicated()].unique())}.")
