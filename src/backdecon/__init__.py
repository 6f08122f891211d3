"""Cell-type fractions of bulk RNA-seq, and which deconvolution method to trust."""

from importlib.metadata import version

from . import datasets, get, io, pl, pp, tl

__all__ = ["datasets", "get", "io", "pl", "pp", "tl"]
__version__ = version("backdecon")
