"""Plots of stored results."""

from ._assignments import assignments
from ._associations import differences, trait_regression
from ._cells import cells
from ._changes import gene_change, volcano
from ._evaluation import evaluation
from ._grids import grid, hypotheses
from ._model import composition, tables
from ._proportions import proportions
from ._scores import scores
from ._signature import signature
from ._survival import cox, kaplan_meier
from ._virtual import virtual_cells

__all__ = [
    "assignments",
    "cells",
    "composition",
    "cox",
    "differences",
    "evaluation",
    "gene_change",
    "grid",
    "hypotheses",
    "kaplan_meier",
    "proportions",
    "scores",
    "signature",
    "tables",
    "trait_regression",
    "virtual_cells",
    "volcano",
]
