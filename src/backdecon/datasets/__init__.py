"""Example data and the papers' simulators."""
