"""Preprocessing: pair the two data sets and choose genes."""
