"""Stored results as data frames."""
