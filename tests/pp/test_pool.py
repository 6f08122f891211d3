import anndata as ad
import numpy as np
import pandas as pd
import pytest

import backdecon as bd

TYPES, GENES = list("ABCD"), [f"g{i}" for i in range(400)]
SIZES = pd.Series([1.0, 2.0, 0.5, 3.0], TYPES)


def true_profiles():
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 0.7, 400) * rng.lognormal(0, 0.3, (4, 400))
    profiles[np.arange(80) % 4, np.arange(80)] *= 10
    return pd.DataFrame(profiles / profiles.sum(axis=1, keepdims=True), TYPES, GENES)


def study(seed, types, depth=2000, n_cells=60, genes=slice(None), names=None):
    rng = np.random.default_rng(seed)
    platform, labels = rng.lognormal(0, 0.7, 400), np.repeat(list(types), n_cells)
    counts = rng.poisson(true_profiles().loc[labels].mul(SIZES[labels], axis=0) * platform * depth)
    obs = pd.DataFrame({"type": [(names or {}).get(name, name) for name in labels]}).rename(index=str)
    return bd.pp.reference(ad.AnnData(counts.astype("float32"), obs, pd.DataFrame(index=GENES))[:, genes], "type")


def contrast_error(profiles, one, other):
    """Measure the error in the log ratio of two types, in which a common platform cancels."""
    truth = true_profiles()[profiles.columns]
    return np.std(np.log(profiles.loc[one] / profiles.loc[other] / truth.loc[one] * truth.loc[other]))


def test_a_platform_does_not_pass_for_the_markers_of_a_type_that_one_study_has():
    first, second = study(1, "ABC"), study(2, "ABD", depth=9000)
    assert contrast_error(pd.concat([first.to_df().loc[["C"]], second.to_df().loc[["D"]]]), "C", "D") > 0.8
    pooled = bd.pp.pool([first, second])
    assert contrast_error(pooled.to_df(), "C", "D") < 0.2
    np.testing.assert_allclose(pooled.X.sum(axis=1), 1e6)
    assert pooled.obs["n_donors"].to_dict() == {"A": 2, "B": 2, "C": 1, "D": 1}


def test_sizes_come_to_one_scale_whatever_the_depths():
    sizes = bd.pp.pool([study(1, "ABC"), study(2, "ABD", depth=20_000)]).obs["cell_size"]
    np.testing.assert_allclose(sizes / sizes["A"], SIZES, rtol=0.15)


def test_platforms_average_out_and_the_largest_study_does_not_decide():
    studies = [study(seed, "ABCD", n_cells=600 if seed == 1 else 60) for seed in range(1, 5)]
    error = np.log(bd.pp.pool(studies).X / true_profiles().to_numpy()).std()
    # That of the plain mean of four log-normal platforms. One study alone has 0.7.
    assert error == pytest.approx(np.sqrt(np.log1p(np.expm1(0.7**2) / 4)), abs=0.03)


def test_the_order_of_studies_does_not_matter():
    studies = [study(1, "ABC"), study(2, "BD", genes=slice(350)), study(3, "ACD")]
    forward, backward = bd.pp.pool(studies), bd.pp.pool(studies[::-1])
    np.testing.assert_allclose(backward[forward.obs_names, forward.var_names].X, forward.X)


def test_a_gene_is_kept_if_every_type_has_it_somewhere():
    whole, panel = study(1, "ABC"), study(2, "AB", genes=slice(300))
    assert bd.pp.pool([panel, whole]).n_vars == 400
    assert contrast_error(bd.pp.pool([panel, whole]).to_df(), "A", "C") < 0.2
    assert list(bd.pp.pool([whole, study(2, "AD", genes=slice(300))]).var_names) == GENES[:300]


def test_types_are_renamed_for_all_studies_or_for_one():
    plain = bd.pp.pool([study(1, "ABC"), study(2, "AB")])
    numbered = {"x": study(1, "ABC", names={"A": "0", "B": "1"}), "y": study(2, "AB", names={"A": "1", "B": "b"})}
    mapped = bd.pp.pool(numbered, type_map={"x": {0: "A", 1: "B"}, "y": {"1": "A"}, "b": "B"})
    pd.testing.assert_frame_equal(mapped.to_df(), plain.to_df())


def test_a_saved_pool_recovers_mixtures(tmp_path):
    bd.pp.pool([study(1, "ABC"), study(2, "ABD"), study(3, "CD")]).write_h5ad(tmp_path / "pool.h5ad")
    truth = pd.DataFrame(np.random.default_rng(0).dirichlet([3] * 4, 10), columns=TYPES).rename(index=str)
    mdata = bd.pp.combine(ad.read_h5ad(tmp_path / "pool.h5ad"), (truth * SIZES) @ true_profiles() * 1e6)
    bd.tl.deconvolve(mdata)
    assert np.sqrt(((bd.get.proportions(mdata) - truth) ** 2).mean(axis=None)) < 0.04


def test_a_type_without_a_size_leaves_fractions_of_rna():
    with pytest.warns(UserWarning, match="fractions of RNA"):
        pooled = bd.pp.pool([study(1, "ABC"), bd.pp.reference(true_profiles().T)])
    assert "cell_size" not in pooled.obs


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: [study(1, "AB")], {}, "two or more"),
        (lambda: [study(1, "AB"), study(2, "CD")], {}, "shares no type"),
        (lambda: [study(1, "AB"), ad.AnnData(np.ones((2, 2)))], {}, "not references"),
        (lambda: [study(1, "AB"), study(2, "AB")], {"type_map": {"E": "A"}}, "maps 'E'"),
        (lambda: [study(1, "AB"), study(2, "AB")], {"type_map": {"A": ["A", "B"]}}, "one new name each"),
        (lambda: [study(1, "AB"), bd.pp.reference(true_profiles().add_prefix("x").T)], {}, "study 1"),
    ],
)
def test_bad_input_is_named(make, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        bd.pp.pool(make(), **options)


def test_a_series_maps_types_and_a_missing_name_drops_one():
    pooled = bd.pp.pool([study(1, "ABC"), study(2, "ABD")], type_map=pd.Series({"C": "D", "B": pd.NA}))
    assert list(pooled.obs_names) == ["A", "D"]


def test_guessed_sizes_stay_a_guess_and_one_study_s_markers_are_not_the_pool_s():
    first = study(1, "AB")
    first.uns["backdecon_reference"]["size_source"] = "a guess by the number of detected genes"
    first.var["gene_group"] = pd.Categorical(["A", "B"] + [None] * 398)
    pooled = bd.pp.pool([first, study(2, "ABC")])
    assert pooled.uns["backdecon_reference"]["size_source"].startswith("a guess")
    assert "gene_group" not in pooled.var
