"""A result or a comparison in plain words."""

from mudata import MuData

from backdecon._core.docs import documented
from backdecon._results.summary import summary_text


@documented
def summary(mdata: MuData, key: str | None = None, *, bulk_mod: str = "bulk") -> str:
    """Say in a few sentences what a call found, and how far to trust it.

    Parameters
    ----------
    %(mdata)s
    key
        The key of a stored result or comparison. By default that of the latest call.
    %(bulk_mod)s

    Returns
    -------
    A few lines of text. The first is the finding, and the last names the result and the others that are stored.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.summary(mdata).splitlines()[0]
    'lsfit explains the cells best, and clearly better than the baselines.'
    """
    return summary_text(mdata, key, bulk_mod)
