"""Write a result down for a colleague."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import pandas as pd
from mudata import MuData

from backdecon._core.docs import documented
from backdecon._core.messages import logger
from backdecon._core.replacing import replacing


@documented
def write_report(
    mdata: MuData,
    path: str | PathLike[str],
    key: str | None = None,
    *,
    groups: str | pd.DataFrame | Sequence[str | pd.DataFrame] | None = None,
    sc_mod: str | None = None,
    bulk_mod: str = "bulk",
) -> None:
    """Write a result as one web page that opens offline, or as an Excel workbook.

    The page starts with the answer in a few sentences. Then come the types and which of them are reliable, each
    sample's fractions with their intervals, the samples that fit badly, the comparison of methods if one was run, the
    groups of samples, what was read and matched, and a methods paragraph. The workbook has the same tables in full.

    Parameters
    ----------
    %(mdata)s
    path
        A file name that ends in ``.html`` or ``.xlsx``. An existing file is replaced once the new one is complete.
    %(key)s
    groups
        The columns of the bulk's ``.obs`` whose groups are compared. To choose the control group, or to allow for
        covariates or pairs, pass the table from :func:`backdecon.tl.differences` in place of a column. By default the
        first ten columns that have two to six groups; ``[]`` compares none.
    %(recorded_modalities)s

    Returns
    -------
    Nothing. The MuData is not changed.

    Examples
    --------
    >>> from tempfile import mkdtemp
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.deconvolve(mdata, "cell_type")
    >>> bd.io.write_report(mdata, f"{mkdtemp()}/report.html")
    """
    # These load libraries that nothing else needs.
    from backdecon._report.findings import gather
    from backdecon._report.page import write_page
    from backdecon._report.workbook import write_workbook

    path = Path(path).expanduser()
    write = {".html": write_page, ".htm": write_page, ".xlsx": write_workbook}.get(path.suffix.lower())
    if write is None:
        raise ValueError(f"The report's name must end in .html or .xlsx, found {path.name!r}.")
    with replacing(path) as draft:
        write(
            gather(mdata, key, [groups] if isinstance(groups, str | pd.DataFrame) else groups, sc_mod, bulk_mod), draft
        )
    logger.info(f"Wrote {path}")
