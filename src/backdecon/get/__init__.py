"""Stored results as data frames."""

from ._proportions import proportions

__all__ = ["proportions"]
