"""Preprocessing: pair the two data sets and choose genes."""

from ._combine import combine
from ._gene_groups import filter_cells, gene_groups
from ._marker_genes import marker_genes
from ._merge_types import merge_types
from ._momf_genes import momf_genes
from ._pool import pool
from ._reference import reference
from ._tpm import tpm

__all__ = [
    "combine",
    "filter_cells",
    "gene_groups",
    "marker_genes",
    "merge_types",
    "momf_genes",
    "pool",
    "reference",
    "tpm",
]
