import numpy as np
from reference_data import expected, given
from regression_data import assert_matches, mixtures, signature_and_bulk

from backdecon._methods.lsfit import lsfit


def test_matches_the_original(case):
    assert_matches(lsfit(*signature_and_bulk(case)), "lsfit", case)


def test_matches_the_original_where_it_differs_from_nnls():
    signature, bulk = (given(f"lsfit_tiny_{name}", "real").to_numpy(float) for name in ("signature", "bulk"))
    np.testing.assert_allclose(lsfit(signature, bulk), expected("lsfit_tiny", "real"), atol=1e-8)


def test_matches_one_regression_at_a_time():
    rng = np.random.default_rng(0)
    signature, bulk = rng.random((9, 7)), rng.random((9, 50))
    for sample, found in zip(bulk.T, lsfit(signature, bulk), strict=True):
        kept = list(range(7))
        while (x := np.linalg.lstsq(signature[:, kept], sample)[0]).min() < 0:
            del kept[x.argmin()]
        np.testing.assert_allclose(found[kept], x / x.sum(), atol=1e-10)


def test_a_type_that_depends_on_others_enters_once_one_of_them_is_dropped():
    rng = np.random.default_rng(0)
    signature, bulk = rng.random((12, 6)), rng.random((12, 50))
    signature[:, 3] = signature[:, 0] + signature[:, 1]
    for sample, found in zip(bulk.T, lsfit(signature, bulk), strict=True):
        kept = list(range(6))
        while True:
            used = [k for k in kept if k != 3 or not {0, 1} <= set(kept)]
            if (x := np.linalg.lstsq(signature[:, used], sample)[0]).min() >= 0:
                break
            kept.remove(used[x.argmin()])
        np.testing.assert_allclose(found[used], x / x.sum(), atol=1e-8)


def test_a_duplicate_type_and_an_empty_sample_get_zeros():
    signature, bulk, truth = mixtures()
    bulk[:, 0] = truth[0] = 0
    fractions = lsfit(np.column_stack([signature, signature[:, 1]]), bulk)
    np.testing.assert_allclose(fractions, np.column_stack([truth, np.zeros(len(truth))]), atol=1e-10)
