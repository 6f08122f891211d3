import anndata as ad
import numpy as np
import pandas as pd
import pytest
from cohort_data import cohort
from reference_data import expected
from scipy import stats

import backdecon as bd
from backdecon.tl import _expression

TYPES = ["A", "B", "L2/3", "0"]
N_SAMPLES, N_GENES = 60, 600
CHANGED = np.arange(0, 40, 4)  # markers of A, which treatment triples in A alone
STEADY = np.arange(40, 200, 4)  # its other markers
PUBLISHED = [
    {"prior": "bulk"},
    {"method": "bmind"},
    {"method": "bmind", "donor_key": "donor"},
    {"method": "bayesprism"},
]
SETTINGS = [*PUBLISHED, {}, {"donor_key": "donor"}]


@pytest.fixture(scope="module")
def planted():
    """A cohort with a type-specific effect, its true log2(CPM + 1) and its RNA fractions."""
    rng = np.random.default_rng(0)
    base = rng.lognormal(0, 0.7, (1, N_GENES)) * rng.lognormal(0, 0.5, (4, N_GENES))
    base[np.arange(200) % 4, np.arange(200)] *= 10
    people = base * rng.lognormal(0, 0.2, (N_SAMPLES + 3, 4, N_GENES))
    people[N_SAMPLES // 2 : N_SAMPLES, 0, CHANGED] *= 3
    people /= people.sum(axis=2, keepdims=True)
    truth, donors = people[:N_SAMPLES], people[N_SAMPLES:]

    var = pd.DataFrame(index=[f"g{i:03}" for i in range(N_GENES)])
    counts = rng.poisson((donors * [[8000], [4000], [4000], [2000]]).reshape(12, -1).repeat(20, axis=0))
    obs = pd.DataFrame(
        {"type": pd.Categorical(np.tile(np.repeat(TYPES, 20), 3), TYPES), "donor": np.repeat(list("xyz"), 80)},
        index=[f"c{i}" for i in range(240)],
    )
    samples = pd.DataFrame({"treated": np.arange(N_SAMPLES) >= N_SAMPLES // 2}, [f"s{i}" for i in range(N_SAMPLES)])
    fractions = pd.DataFrame(rng.dirichlet(np.full(4, 3), N_SAMPLES), samples.index, TYPES)
    fractions.attrs["fraction"] = "rna"
    bulk = rng.poisson(1e7 * np.einsum("nk,nkg->ng", fractions, truth))
    mdata = bd.pp.combine(ad.AnnData(counts.astype("f"), obs, var), ad.AnnData(bulk.astype("f"), samples, var))
    return mdata, np.log2(1e6 * truth + 1), fractions


def cube(adata):
    return adata.X.reshape(-1, 4, adata.n_vars)


@pytest.mark.parametrize("options", SETTINGS)
@pytest.mark.parametrize("own_fractions", [True, False])
def test_finds_the_planted_genes_in_their_type(planted, options, own_fractions):
    mdata, _, fractions = planted
    adata = bd.tl.expression(mdata, "type", proportions=None if own_fractions else fractions, **options)
    rows = adata[adata.obs["type"] == "A"]
    treated = rows.obs["treated"].to_numpy()
    t = stats.ttest_ind(rows.X[treated], rows.X[~treated], nan_policy="omit").statistic
    assert set(np.argsort(-t)[: len(CHANGED)]) == set(CHANGED)


@pytest.mark.parametrize("options", SETTINGS[1:])
def test_the_scale_does_not_follow_the_fraction(planted, options):
    mdata, _, fractions = planted
    found = cube(bd.tl.expression(mdata, "type", **options))[:, 0, STEADY].mean(axis=1)
    in_bulk = np.log2(mdata["bulk"].X[:, STEADY]).mean(axis=1)
    slopes = [np.polyfit(np.log2(fractions["A"]), values, 1)[0] for values in (found, in_bulk)]
    assert abs(slopes[0]) < 0.1 < 0.5 < slopes[1]


def test_the_cells_bring_the_estimate_closer_to_the_truth(planted):
    mdata, truth, _ = planted
    errors = [np.nanstd(cube(bd.tl.expression(mdata, "type", **options)) - truth) for options in SETTINGS]
    assert errors[4] < errors[3]
    assert errors[3] < errors[1] < errors[0]
    assert errors[2] < errors[0]


def test_bayesprism_allocates_reads_by_its_posterior(mdata):
    adata = bd.tl.expression(mdata, "cell_type", method="bayesprism")
    cells, bulk = mdata["sc"], mdata["bulk"][:, adata.var_names].X
    phi = cells[:, adata.var_names].to_df().groupby(cells.obs["cell_type"]).sum().to_numpy()
    kept = (bulk > 0.01 * bulk.sum(axis=1, keepdims=True)).mean(axis=0) <= 0.1
    theta = expected("bayesprism_first")[adata.obs["cell_type"].cat.categories].to_numpy()
    reads = theta[:, :, None] * (phi / phi[:, kept].sum(axis=1, keepdims=True) + 1e-8)
    reads *= (bulk / reads.sum(axis=1))[:, None]
    np.testing.assert_allclose(cube(adata), np.log2(1e6 * reads / reads.sum(axis=2, keepdims=True) + 1), atol=0.03)


def test_states_give_each_sample_its_own_mix_within_a_type(planted):
    mdata, truth, fractions = planted
    mdata = mdata.copy()
    mdata["sc"].obs["coarse"] = mdata["sc"].obs["type"].astype(str).replace({"0": "L2/3"})
    weights = fractions.to_numpy()[:, 2:, None]
    merged = np.log2((weights * 2 ** truth[:, 2:]).sum(axis=1) / weights.sum(axis=1))
    errors = []
    for state_key in ("type", None):
        adata = bd.tl.expression(mdata, "coarse", method="bayesprism", state_key=state_key)
        errors.append((adata[adata.obs["coarse"] == "L2/3"].X - merged).std())
    assert errors[0] < errors[1]


@pytest.mark.parametrize("options", SETTINGS)
def test_a_choice_of_genes_changes_no_value(planted, options):
    whole = bd.tl.expression(planted[0], "type", **options)
    part = bd.tl.expression(planted[0], "type", genes=["g300", "g002", "g300"], **options)
    pd.testing.assert_frame_equal(part.to_df(), whole[:, ["g300", "g002"]].to_df())


@pytest.mark.parametrize("method", ["bmind", "bayesprism"])
def test_fractions_of_cells_are_weighted_by_their_size(planted, method):
    mdata, _, fractions = planted
    of_cells = pd.DataFrame(fractions.to_numpy() / [4, 2, 2, 1], fractions.index, TYPES).iloc[::-1, ::-1]
    adata = bd.tl.expression(mdata, "type", method=method, proportions=of_cells)
    np.testing.assert_allclose(adata.obs["fraction"], fractions.to_numpy().ravel(), atol=0.002)


def test_a_stored_result_is_converted_by_its_own_cell_sizes(planted):
    mdata = planted[0].copy()
    bd.tl.deconvolve(mdata, "type", method="lsfit", fraction="rna", key_added="rna")
    bd.tl.deconvolve(mdata, "type", method="lsfit", cell_size=dict(zip(TYPES, [1, 5, 2, 9], strict=True)))
    adata = bd.tl.expression(mdata, "type", proportions="lsfit", genes=["g000"])
    np.testing.assert_allclose(adata.obs["fraction"], bd.get.proportions(mdata, "rna").to_numpy().ravel())


@pytest.mark.parametrize("options", PUBLISHED)
def test_absent_types_and_silent_genes_have_values(planted, options):
    mdata, fractions = planted[0].copy(), planted[2].assign(B=0)
    mdata["bulk"].X[:, 0] = mdata["sc"].X[:, 1] = 0
    adata = bd.tl.expression(mdata, "type", proportions=fractions, **options)
    assert adata.n_vars == N_GENES
    assert np.isfinite(adata.X).all()
    assert adata.X.min() >= 0


def test_the_result_is_labelled_and_can_be_saved(planted, tmp_path):
    mdata = planted[0].copy()
    mdata["bulk"].obs["sample"] = "biopsy"
    bd.tl.expression(mdata, "type", genes=["g001"]).write_h5ad(tmp_path / "expression.h5ad")
    adata = ad.read_h5ad(tmp_path / "expression.h5ad")
    assert list(adata.obs.columns) == ["sample", "type", "fraction", "treated", "sample_bulk"]
    assert adata.obs.loc["s59|L2/3", ["sample", "type", "treated"]].tolist() == ["s59", "L2/3", True]
    assert np.array_equal(adata.layers["sd"] > 0, np.isfinite(adata.X))
    assert not mdata["bulk"].obsm


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"method": "dwls"}, ValueError, "'bmind' or 'bayesprism'"),
        ({"prior": "flat"}, ValueError, "'cells' or 'bulk'"),
        ({"method": "bayesprism", "prior": "bulk"}, ValueError, "Leave `prior` out"),
        ({"method": "bayesprism", "donor_key": "donor"}, ValueError, "`donor_key` serves only"),
        ({"state_key": "type"}, ValueError, "`state_key` serves only"),
        ({"genes": []}, ValueError, "`genes` is empty"),
        ({"genes": ["g000", "CD4"]}, KeyError, "'CD4' are not in both"),
        ({"proportions": "dwls"}, KeyError, "No result"),
        ({"proportions": np.ones((N_SAMPLES, 4))}, TypeError, "must be a DataFrame"),
    ],
)
def test_bad_arguments_are_explained(planted, options, error, message):
    with pytest.raises(error, match=message):
        bd.tl.expression(planted[0], "type", **options)


def test_too_large_a_result_is_refused(planted, monkeypatch):
    monkeypatch.setattr(_expression, "MAX_VALUES", 2400)
    with pytest.raises(ValueError, match="at most 10 `genes`"):
        bd.tl.expression(planted[0], "type")


def test_the_default_values_are_cpm_that_mix_back_to_the_bulk(planted):
    mdata, _, fractions = planted
    values = 2 ** cube(bd.tl.expression(mdata, "type", proportions=fractions)).astype(float) - 1
    is_whole = ~np.isnan(values).any(axis=(1, 2))
    np.testing.assert_allclose(values[is_whole].sum(axis=2), 1e6, rtol=1e-3)
    mixed, bulk = np.einsum("skg,sk->sg", values, fractions)[is_whole], mdata["bulk"].X[is_whole]
    assert np.median(np.abs(np.log(mixed / 1e6 / (bulk / bulk.sum(axis=1, keepdims=True))))) < 0.03


def test_a_rare_type_has_values_only_for_its_own_genes(planted):
    mdata, _, fractions = planted
    rare = ((fractions["A"] > 0.03) & (fractions["A"] < 0.05)).to_numpy()
    is_missing = np.isnan(cube(bd.tl.expression(mdata, "type", proportions=fractions))[rare, 0])
    assert is_missing[:, STEADY].mean() < 0.5 < 0.8 < is_missing[:, 200:].mean()


def test_a_gene_that_only_some_tumours_amplify_is_put_in_the_malignant_type():
    mdata, _ = cohort(())
    bulk = mdata["bulk"]
    bulk.X[:, -1] *= np.where(np.arange(bulk.n_obs) < 6, 100, 4)
    bd.tl.deconvolve(mdata, "cell_type", malignant="T2")
    means = np.nanmean(cube(bd.tl.expression(mdata, genes="g599"))[:6, :, 0], axis=0)
    assert means[2] > np.delete(means, 2).max() + 2


def test_one_sample_is_no_surer_than_a_cohort():
    mdata, _ = cohort(())
    in_cohort = bd.tl.expression(mdata).layers["sd"][:4]
    mdata.mod["bulk"] = mdata["bulk"][:1].copy()
    alone = bd.tl.expression(mdata)
    np.testing.assert_array_equal(np.isnan(alone.layers["sd"]), np.isnan(alone.X))
    assert np.nanmedian(alone.layers["sd"]) > np.nanmedian(in_cohort)
