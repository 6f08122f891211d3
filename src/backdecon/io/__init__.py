"""Readers of bulk tables, signatures and other tools' results."""

from ._bulk import read_bulk
from ._results import read_proportions, read_signature

__all__ = ["read_bulk", "read_proportions", "read_signature"]
