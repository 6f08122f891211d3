"""Example data and the papers' simulators."""

from ._mixtures import mixtures
from ._pbmc import pbmc68k, pbmc_mixtures

__all__ = ["mixtures", "pbmc68k", "pbmc_mixtures"]
