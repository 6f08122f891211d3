"""Example data and the papers' simulators."""

from ._blood import blood
from ._mixtures import mixtures
from ._pbmc import pbmc68k, pbmc_mixtures
from ._poisson import poisson
from ._pseudobulk import pseudobulk
from ._tumours import tumours

__all__ = ["blood", "mixtures", "pbmc68k", "pbmc_mixtures", "poisson", "pseudobulk", "tumours"]
