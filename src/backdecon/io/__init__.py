"""Readers of bulk tables, signatures and other tools' results."""
