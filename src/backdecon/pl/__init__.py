"""Plots of stored results."""

from ._evaluation import evaluation

__all__ = ["evaluation"]
