"""Tools: deconvolve, compare methods, and analyse the fractions."""
