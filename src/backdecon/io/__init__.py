"""Readers of bulk tables, signatures and other tools' results, and the report."""

from ._bulk import read_bulk
from ._report import write_report
from ._results import read_proportions, read_signature

__all__ = ["read_bulk", "read_proportions", "read_signature", "write_report"]
