import anndata as ad
import numpy as np
import pandas as pd
import pytest
from reference_data import outside

import backdecon as bd

PLANTED = pd.DataFrame({"x": [1, 1, -1, -1], "y": [-1, 1, 1, -1], "z": [-1, -1, 1, 1]}, index=list("ABCD"))


def compare(mdata, **options):
    bd.tl.backward(mdata, **{"subtype_key": "subtype", "methods": ["lsfit", "deconrnaseq"], **options})
    return bd.get.scores(mdata)


def order(mdata):
    return list(bd.get.hypotheses(mdata))


@pytest.mark.parametrize("truth", ["M1", "M2"])
@pytest.mark.parametrize("options", [{}, {"counts_per_gene": 0.35}, {"n_cells": [840, 120, 120, 120]}])
def test_the_generating_hypothesis_wins(truth, options):
    mdata = bd.datasets.tumours(truth, **options, rng=1)
    assert compare(mdata).attrs["can_rank"]
    assert order(mdata)[0] == truth
    obs = mdata["sc"].obs
    assert np.mean(obs["backward_type"].cat.codes == obs["true_type"].cat.codes) > 0.8


def test_every_hypothesis_meets_every_method_under_both_tables():
    scores = compare(bd.datasets.tumours(n_cells=50), methods=["lsfit", "deconf_fast"]).set_index(["model", "table"])
    assert scores.loc["lsfit M1", "n_params"].tolist() == [120, 120]
    assert scores.loc["lsfit M2", "n_params"].tolist() == [89, 89]
    assert len(scores.loc["lsfit M3"]) == 2
    assert {"no types", "deconf_fast K=3", "deconf_fast K=4"} <= set(scores.index.get_level_values("model"))


@pytest.mark.parametrize("zeros", ["include", "exclude", "auto"])
def test_the_papers_zero_rules_are_options(zeros):
    mdata = bd.datasets.tumours(n_cells=50)
    assert "dropout" not in compare(mdata, zeros=zeros)
    assert f"zeros='{zeros.replace('auto', 'include')}'" in bd.get.summary(mdata)


def test_with_shuffled_subtypes_no_winner_is_named():
    mdata = bd.datasets.tumours()
    mdata["sc"].obs["subtype"] = np.random.default_rng(0).permutation(mdata["sc"].obs["subtype"])
    assert not compare(mdata).attrs["can_rank"]
    assert "backward_type" not in mdata["sc"].obs
    with pytest.raises(KeyError, match="named no winner"):
        bd.get.proportions(mdata)


def test_a_table_of_the_users_own_competes():
    mdata = bd.datasets.tumours(PLANTED)
    words = PLANTED.replace({1: "Up", -1: "down"}).iloc[::-1]
    compare(mdata, hypotheses={"inverse": -PLANTED, "mine": words, "M2": "M2"})
    assert order(mdata)[0] == "mine"
    assert list(bd.get.proportions(mdata)) == ["x", "y", "z"]


def test_the_search_finds_a_planted_pattern_and_is_scored_on_other_cells():
    shares = pd.DataFrame([[6, 3, 1], [1, 6, 3], [3, 1, 6], [8, 1, 1], [1, 1, 8]], list("PQRST"), PLANTED.columns)
    mdata = bd.datasets.tumours(PLANTED, subtypes=shares)
    compare(mdata, hypotheses="search")
    name, found = next(iter(bd.get.hypotheses(mdata).items()))
    assert name == "search 1"
    assert sorted((found == "up").T.to_numpy().tolist()) == sorted((PLANTED == 1).T.to_numpy().tolist())
    assert {"M1", "M2", "M3"} < set(order(mdata))
    assert len(bd.get.assignments(mdata)) == 750


def test_gene_groups_are_found_from_the_subtypes_alone():
    mdata = bd.datasets.tumours("M1")
    planted = mdata["bulk"].var.pop("gene_group")
    compare(mdata)
    assert order(mdata)[0] == "M1"
    assert set(planted.dropna().index) <= set(bd.get.model(mdata).gene_groups.index)


def test_the_bulk_can_be_scored_as_if_it_were_cells():
    mdata = bd.datasets.tumours("M1")
    compare(mdata, sc_mod="bulk")
    obs = mdata["bulk"].obs
    assert order(mdata)[0] == "M1"
    assert (obs["backward_type"].astype(str) == obs["subtype"].astype(str) + "-like").all()


def test_several_subtypes_of_the_bulk_can_stand_for_one_of_the_cells():
    mdata = bd.datasets.tumours("M1")
    mdata["sc"].obs["subtype"] = mdata["sc"].obs["subtype"].astype(str).replace({"S1": "ER+", "S2": "ER+"})
    compare(mdata, subtype_map={"S1": "ER+", "S2": "ER+"})
    composition = bd.get.model(mdata).composition
    assert order(mdata)[0] == "M1"
    assert set(composition.loc["ER+"].nlargest(2).index) == {"S1-like", "S2-like"}


@pytest.mark.parametrize("groupby", [None, "true_type"])
def test_the_search_over_maps_finds_the_true_one(groupby):
    mdata, disguise = bd.datasets.tumours("M1"), {"S1": "c", "S2": "a", "S3": "d", "S4": "b"}
    mdata["sc"].obs["subtype"] = mdata["sc"].obs["subtype"].astype(str).map(disguise)
    compare(mdata, groupby=groupby, subtype_map="search")
    dominant = bd.get.model(mdata).composition.loc[list(disguise.values())].to_numpy().argmax(axis=1)
    assert dominant.tolist() == [0, 1, 2, 3]


def test_on_real_cells_the_true_pattern_beats_its_inverse_and_the_baseline():
    types = ["Naive CD4 T", "CD14+ Mono", "FCGR3A+ Mono", "B", "NK"]
    subtypes = pd.DataFrame(np.where(np.eye(5), 0.9, 0.025), types, types)
    cells, pattern = ad.read_h5ad(outside("data/pbmc3k/sc.h5ad")), np.sign(subtypes - 0.5)
    mdata = bd.datasets.mixtures(cells, "cell_type", subtypes=subtypes, n_samples=20)
    bd.pp.marker_genes(mdata, "cell_type")
    scores = compare(mdata, markers="gene_group", hypotheses={"inverse": -pattern, "true": pattern})
    assert scores.attrs["can_rank"]
    assert scores.loc[0, "hypothesis"] == "true"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hypotheses": "M4"}, "no hypothesis 'M4'"),
        ({"hypotheses": PLANTED}, "needs the gene groups"),
        ({"hypotheses": PLANTED * 2}, "Use 'up'"),
        ({"hypotheses": PLANTED.assign(y=PLANTED["x"])}, "equal patterns"),
        ({"subtype_key": None}, "fewer than two"),
        ({"markers": {"A": ["gene1", "gene2"]}}, "two or more gene groups"),
        ({"methods": ["bayesprism"]}, "labelled cells"),
    ],
)
def test_bad_hypotheses_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        compare(bd.datasets.tumours(n_cells=10), **options)
