import numpy as np
import pytest

from backdecon._solvers import gram


@pytest.mark.parametrize("entries", [1, 100, 10**6])
def test_matches_the_definition_whole_or_in_blocks(monkeypatch, entries):
    monkeypatch.setattr(gram, "_TABLE_ENTRIES", entries)
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(53, 4)), rng.random((53, 7))
    np.testing.assert_allclose(gram.WeightedGram(design)(weights), np.einsum("gn,gk,gl->nkl", weights, design, design))
