"""Set-up that the tests and the docstring examples share."""

import os

# Test workers run side by side, and small matrices gain nothing from threads, whether ours or those of BLAS.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")
