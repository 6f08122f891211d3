"""A comparison in plain words."""

from mudata import MuData

from backdecon._backward.storage import read_comparison
from backdecon._backward.verdict import describe
from backdecon._core.docs import documented


@documented
def summary(mdata: MuData, key: str | None = None) -> str:
    """Say in a few sentences what a comparison found, and how far to trust it.

    Parameters
    ----------
    %(mdata)s
    %(key)s

    Returns
    -------
    The text that :func:`backdecon.tl.backward` also logs.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.pbmc_mixtures()
    >>> bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods=["lsfit"])
    >>> bd.get.summary(mdata).splitlines()[0]
    'lsfit explains the cells best, and clearly better than the baselines.'
    """
    return describe(read_comparison(mdata, key))
