"""Tools: deconvolve, compare methods, and analyse the fractions."""

from ._choice import methods
from ._deconvolve import deconvolve
from ._expression import expression
from ._signature import signature

__all__ = ["deconvolve", "expression", "methods", "signature"]
