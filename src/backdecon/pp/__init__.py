"""Preprocessing: pair the two data sets and choose genes."""

from ._combine import combine
from ._marker_genes import marker_genes

__all__ = ["combine", "marker_genes"]
