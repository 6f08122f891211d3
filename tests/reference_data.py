"""Where the tests find the original programs' results and the real data."""

import os
from pathlib import Path

import anndata as ad
import pandas as pd
import pytest
from scipy import sparse

SYNTHETIC = Path(__file__).parent / "data" / "synthetic"


def outside(*parts):
    """Return a path among the public data that the repository may not hold, or skip the test without them."""
    root = os.environ.get("BACKDECON_REFERENCE_DATA")
    if not root:
        pytest.skip("BACKDECON_REFERENCE_DATA is not set")
    return Path(root, *parts)


def read_table(folder, name, **options):
    (path,) = folder.glob(f"{name}.csv*")
    return pd.read_csv(path, **{"index_col": 0, **options})


def given(name, case="synthetic", **options):
    """Read an input of the original programs, from the "synthetic" or the "real" case."""
    folder = SYNTHETIC if case == "synthetic" else outside("reference", "real")
    return read_table(folder / "input", name, **options)


def expected(name, case="synthetic", **options):
    """Read a result of the original programs."""
    return read_table(SYNTHETIC / "expected" if case == "synthetic" else outside("reference", "real"), name, **options)


def synthetic_cells():
    counts = given("sc_counts").T
    values = sparse.csr_matrix(counts.to_numpy("float32"))
    return ad.AnnData(values, obs=given("sc_meta"), var=pd.DataFrame(index=counts.columns))


def synthetic_bulk():
    counts = given("bulk").T
    return ad.AnnData(counts.to_numpy(float, copy=True), given("bulk_meta"), pd.DataFrame(index=counts.columns))
