import anndata as ad
import numpy as np
import pandas as pd
import pytest
from regression_data import assert_matches, mixtures, pools, whole_bulk
from scipy import optimize, special

import backdecon as bd
from backdecon._methods.bayesprism import _adapt, bayesprism, kept_genes


def test_both_stages_match_the_original(case):
    types, bulk = pools(case, "cell_type"), whole_bulk(case)
    genes = kept_genes(types.counts, 1e6 * bulk / bulk.sum(axis=0))
    result = bayesprism(types.counts[genes], types.type, bulk[genes])
    assert_matches(result.states, "bayesprism_first", case, tolerance=0.005)
    assert_matches(result.fractions, "bayesprism", case, tolerance=0.005)


def test_the_update_maximises_its_posterior():
    rng = np.random.default_rng(0)
    phi, reads = rng.dirichlet(np.ones(30)), rng.poisson(rng.lognormal(1, 2, 30)).astype(float)

    def loss(gamma):
        log_psi = special.log_softmax(np.log(phi) + gamma)
        return gamma @ gamma / 8 - reads @ log_psi, gamma / 4 - reads + reads.sum() * np.exp(log_psi)

    gamma = optimize.minimize(loss, np.zeros(30), jac=True, tol=1e-10).x
    np.testing.assert_allclose(_adapt(phi[:, None], reads[:, None])[:, 0], special.softmax(np.log(phi) + gamma), 1e-5)


def test_states_follow_a_type_whose_make_up_varies():
    counts, _, truth = mixtures(n_types=4, n_samples=10)
    counts[:, 2] = 0.7 * counts[:, 1] + 0.3 * counts[:, 2]  # The second state resembles the next type.
    bulk = 1e6 * (counts / counts.sum(axis=0)) @ truth.T
    state_type = np.array([0, 0, 1, 2])
    membership = np.eye(3)[state_type]
    by_state = bayesprism(counts, state_type, bulk, update=False)
    by_type = bayesprism(counts @ membership, np.arange(3), bulk, update=False)
    np.testing.assert_allclose(by_state.fractions, truth @ membership, atol=1e-3)
    assert np.abs(by_type.fractions - truth @ membership).max() > 0.05


def test_a_malignant_type_gets_its_own_reads_as_its_profile():
    counts, _, truth = mixtures(n_samples=3)
    phi = counts / counts.sum(axis=0)
    bulk = 1e6 * phi @ truth.T
    bulk += 1e6 * phi[:, :1] * truth[:, 0] * (np.random.default_rng(0).lognormal(0, 1, bulk.shape) - 1)
    result = bayesprism(counts, np.arange(4), bulk, malignant=0)

    reads = np.einsum("gk,nk,gn->gnk", phi, result.states, bulk / (phi @ result.states.T))
    psi = _adapt(phi, reads.sum(axis=1))
    for sample, found in enumerate(result.fractions):
        psi[:, 0] = reads[:, sample, 0] / reads[:, sample, 0].sum()
        theta = np.ones(4)
        for _ in range(3000):
            theta = 1 + theta * (bulk[:, sample] / (psi @ theta) @ psi)
        np.testing.assert_allclose(found, theta / theta.sum(), atol=1e-6)


def test_a_sample_without_reads_gets_zeros():
    counts, bulk, _ = mixtures()
    bulk[:, 0] = 0
    np.testing.assert_allclose(bayesprism(counts, np.arange(4), bulk).fractions.sum(axis=1), [0, 1, 1, 1, 1, 1])


def exact_mixtures(counts, truth):
    var = pd.DataFrame(index=[f"g{i}" for i in range(len(counts))])
    obs = pd.DataFrame({"type": np.repeat(list("ABCD"), 5)}, index=[f"c{i}" for i in range(20)])
    bulk = ad.AnnData(1e6 * truth @ (counts / counts.sum(axis=0)).T, var=var)
    return bd.pp.combine(ad.AnnData(counts.T.repeat(5, axis=0), obs=obs, var=var), bulk)


def test_fractions_count_the_rna_of_genes_that_are_left_out():
    counts, _, truth = mixtures(n_genes=2000)
    counts = counts.round()
    counts[0, 0] = 3 * counts[:, 0].sum()  # as haemoglobin in red cells
    mdata = exact_mixtures(counts, truth)
    bd.tl.deconvolve(mdata, "type", method="bayesprism", fraction="rna")
    np.testing.assert_allclose(bd.get.proportions(mdata), truth, atol=1e-3)


def test_a_panel_of_dominant_genes_is_refused():
    counts, _, truth = mixtures(n_genes=60)
    with pytest.raises(ValueError, match="express none of the other 0"):
        bd.tl.deconvolve(exact_mixtures(1000 + counts.round() // 100, truth), "type", method="bayesprism")


def test_the_malignant_type_is_named(mdata):
    name = mdata["sc"].obs["cell_type"].iloc[0]
    bd.tl.deconvolve(mdata, "cell_type", method="bayesprism")
    bd.tl.deconvolve(mdata, "cell_type", method="bayesprism", malignant=name, key_added="tumour")
    assert (
        0 < (bd.get.proportions(mdata, "tumour") - bd.get.proportions(mdata, "bayesprism")).abs().max(axis=None) < 0.1
    )
    with pytest.raises(ValueError, match="'tumour' is not a cell type"):
        bd.tl.deconvolve(mdata, "cell_type", method="bayesprism", malignant="tumour")
    with pytest.raises(ValueError, match="update=True"):
        bd.tl.deconvolve(mdata, "cell_type", method="bayesprism", malignant=name, update=False)
