"""Backward deconvolution: the paper's model of the cells, and the comparison that uses it."""
