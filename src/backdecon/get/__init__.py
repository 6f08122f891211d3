"""Stored results as data frames."""

from ._against_truth import against_truth
from ._change_scores import change_scores
from ._flagged import flagged, tree
from ._grids import grid, hypotheses
from ._model import assignments, model, scores
from ._proportions import colors, proportions, proportions_adata, signature
from ._reliability import reliability
from ._summary import summary

__all__ = [
    "against_truth",
    "assignments",
    "change_scores",
    "colors",
    "flagged",
    "grid",
    "hypotheses",
    "model",
    "proportions",
    "proportions_adata",
    "reliability",
    "scores",
    "signature",
    "summary",
    "tree",
]
