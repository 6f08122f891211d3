"""Plots of stored results."""

from ._assignments import assignments
from ._associations import differences, trait_regression
from ._evaluation import evaluation
from ._proportions import proportions
from ._scores import scores
from ._survival import cox, kaplan_meier
from ._virtual import virtual_cells

__all__ = [
    "assignments",
    "cox",
    "differences",
    "evaluation",
    "kaplan_meier",
    "proportions",
    "scores",
    "trait_regression",
    "virtual_cells",
]
