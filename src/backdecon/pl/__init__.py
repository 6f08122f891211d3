"""Plots of stored results."""

from ._associations import differences, trait_regression
from ._evaluation import evaluation
from ._survival import cox, kaplan_meier
from ._virtual import virtual_cells

__all__ = ["cox", "differences", "evaluation", "kaplan_meier", "trait_regression", "virtual_cells"]
