import numpy as np
import pytest
from reference_data import expected
from regression_data import assert_matches, mixtures, signature_and_bulk

from backdecon._methods import dwls
from backdecon._methods.contract import Problem
from backdecon._methods.dwls_subsets import gene_subsets


@pytest.mark.parametrize(
    ("case", "name", "factor"), [("synthetic", "dwls", 1), ("real", "dwls", 1), ("real", "dwls_bulk_x1000", 1000)]
)
def test_matches_the_original(case, name, factor):
    signature, bulk = signature_and_bulk(case)
    result = dwls.dwls(signature, bulk * factor)
    assert_matches(result.fractions, name, case)
    np.testing.assert_array_equal(np.column_stack([result.dampening, result.rounds]), expected(f"{name}_trace", case))


def test_subsets_are_the_originals(case):
    drawn = expected("dwls_subsets", case).to_numpy()
    subsets = gene_subsets(2 * drawn.shape[1])
    np.testing.assert_array_equal([np.flatnonzero(subset) for subset in subsets.T], np.sort(drawn))


def test_hard_samples_leave_the_others_alone():
    signature, bulk, truth = mixtures()
    signature[:10, 1:] = 0
    bulk = signature @ truth.T
    bulk[:, 0] = truth[0] = 0
    bulk[:, 1], truth[1] = signature[:, 1], [0, 1, 0, 0]  # Its fit is exactly zero in ten genes.
    np.testing.assert_allclose(dwls.dwls(signature, bulk).fractions, truth, atol=1e-8)


def test_too_few_genes_to_choose_a_cap_are_reported():
    signature, bulk, truth = mixtures(n_genes=6)
    problem = Problem(
        genes=np.array(list("fedcba")),
        bulk=bulk,
        depth=None,
        types=list("ABCD"),
        signature=signature,
        reference=None,
        rng=np.random.default_rng(0),
    )
    with pytest.warns(UserWarning, match="6 samples without weights"):
        result = dwls.fit(problem)
    np.testing.assert_allclose(result.fractions, truth, atol=1e-8)
