import numpy as np
import pandas as pd
import pytest

import backdecon as bd

FRACTIONS = pd.DataFrame({"0": [0.75, 0.125, 0.5], "L2/3": [0.25, 0.875, 0.5]}, index=["1", "s.2", "s 3"])
SIGNATURE = pd.DataFrame({"0": [310.5, 4, 0], "T cells": [2, 9000, 1.25]}, index=["CD3E", "LYZ", "NA"])
FIT = {"P-value": 0.01, "Correlation": 0.9, "RMSE": 0.4, "Absolute score (sig.score)": 2.0}


@pytest.mark.parametrize(
    "text",
    [
        FRACTIONS.to_csv(),
        FRACTIONS.assign(**FIT).to_csv(index_label="Mixture"),
        FRACTIONS.assign(**{"P.value": 9999}).to_csv(sep="\t", index_label=False),
        FRACTIONS.assign(group="ill").to_csv(sep=";", decimal=",", index_label="sample"),
        FRACTIONS.T.to_csv(),
        FRACTIONS.T.to_csv(index_label="cell_type"),
    ],
)
def test_proportions(tmp_path, text):
    (tmp_path / "fractions.csv").write_text(text)
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "fractions.csv"), FRACTIONS)


@pytest.mark.parametrize(
    "text",
    [
        SIGNATURE.to_csv(),
        SIGNATURE.to_csv(sep="\t", index_label="Gene symbol"),
        SIGNATURE.assign(Length=900, description="a gene").to_csv(index_label="NAME"),
        SIGNATURE.T.to_csv(index_label="cell type"),
    ],
)
def test_signature(tmp_path, text):
    (tmp_path / "signature.txt").write_text(text)
    pd.testing.assert_frame_equal(bd.io.read_signature(tmp_path / "signature.txt"), SIGNATURE)


@pytest.mark.parametrize("read", [bd.io.read_signature, bd.io.read_proportions])
@pytest.mark.parametrize(
    ("text", "message"), [("id,T,T\na,0.1,0.9\nb,0.2,0.8\n", "same name: 'T'"), ("a,1\nb,2\n", "no header")]
)
def test_types_need_names_of_their_own(tmp_path, read, text, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        read(tmp_path / "table.csv")


SCORES = pd.DataFrame({"B-cells": [0.1, 0.2], "CD8+ T-cells": [0.05, 0], "Fibroblasts": [0.3, 0.1]}, ["ctl", "drug"])


@pytest.mark.parametrize(
    "text",
    [
        SCORES.assign(ImmuneScore=0.1, StromaScore=0.15, MicroenvironmentScore=0.25).T.to_csv(sep="\t"),
        SCORES.to_csv(index_label="cell_type"),
        SCORES.T.to_csv(index_label="cell_type"),
        SCORES.T.to_csv(),
        SCORES.assign(**{"R.squared": 0.8, "p.value": 0.1, "Total": 0.4}).to_csv(),
        SCORES.assign(Fibroblasts_sd=0.01, Fibroblasts_upper=0.4).to_csv(),
        SCORES.rename_axis("sample").reset_index().melt("sample", var_name="cell_type").to_csv(index=False),
        SCORES.rename_axis("patient").reset_index().melt("patient", var_name="cell_type").to_csv(),
    ],
    ids=["xCell", "TIMER2", "immunedeconv", "MCP-counter", "fit", "error bars", "long", "long by patient"],
)
def test_results_that_make_no_whole(tmp_path, text):
    (tmp_path / "results.csv").write_text(text)
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv"), SCORES)


def test_sums_outweigh_the_name_of_the_first_column(tmp_path):
    FRACTIONS.to_csv(tmp_path / "results.csv", index_label="cell_type")
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv"), FRACTIONS)


@pytest.mark.parametrize(
    "option", [{"samples": "columns"}, {"samples": ["ctl", "drug"]}, {"types": list("pqr")}], ids=str
)
def test_an_orientation_in_doubt_is_asked_for(tmp_path, option):
    scores = SCORES.set_axis(list("pqr"), axis=1)
    scores.T.to_csv(tmp_path / "results.csv")
    with pytest.raises(ValueError, match=r"may be its rows \('p'.*columns \('ctl'.*samples="):
        bd.io.read_proportions(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv", **option), scores)


def test_a_column_beyond_the_whole_is_named(tmp_path):
    FRACTIONS.assign(quality=[0.9, 0.8, 0.95]).to_csv(tmp_path / "results.csv", index_label="sample")
    with pytest.raises(ValueError, match="'quality' may be no cell types"):
        bd.io.read_proportions(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv", types=list(FRACTIONS)), FRACTIONS)


def test_a_weight_is_no_fraction(tmp_path):
    SCORES.assign(weight=[41, 35]).to_csv(tmp_path / "results.csv")
    with pytest.raises(ValueError, match="'weight' may be no cell types"):
        bd.io.read_proportions(tmp_path / "results.csv")


WHOLE = pd.DataFrame(
    np.random.default_rng(0).dirichlet([3] * 3, 4).round(4), list("wxyz"), ["B cells", "T cells", "Monocytes"]
)
STACKED = WHOLE.reset_index(names="sample").melt("sample", var_name="cell_type", value_name="fraction")


@pytest.mark.parametrize(
    "text",
    [
        WHOLE.map("{:.2%}".format).to_csv(),
        WHOLE.assign(age=[41, 35, 50, 61], gof=0.7, AIC=-500).iloc[:, [3, 0, 1, 2, 4, 5]].to_csv(),
        pd.concat([WHOLE, WHOLE.agg(["mean", "std"])]).to_csv(),
        WHOLE.T.assign(Mean=WHOLE.mean()).to_csv(),
        WHOLE.reset_index(names="slide").assign(arm="a").iloc[:, [4, 0, 1, 2, 3]].to_csv(index=False),
        STACKED.assign(sd=np.arange(12) / 100, count=(1000 * STACKED["fraction"]).round()).to_csv(index=False),
    ],
    ids=["percent signs", "traits and fit", "mean and spread", "column of means", "group first", "long with counts"],
)
def test_only_the_fractions_are_read(tmp_path, text):
    (tmp_path / "results.csv").write_text(text)
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv"), WHOLE)


@pytest.mark.parametrize(
    "table",
    [
        WHOLE.set_axis(["Cor_neuron", "Residual_tumour", "B cells"], axis=1) / 2,
        WHOLE.set_axis(["R2", "Residual", "B cells"], axis=1),
        WHOLE.set_axis(["ctl_R1", "ctl_R2", "R1", "R2"]) / 2,
        WHOLE.set_axis(["Control", "Treatment", "SD", "PD"]),
        WHOLE.set_axis(pd.Index(["3", "1", "20", "4"], name="patient")),
    ],
    ids=range(5),
)
def test_types_and_samples_may_be_named_like_statistics(tmp_path, table):
    table.to_csv(tmp_path / "results.csv")
    pd.testing.assert_frame_equal(bd.io.read_proportions(tmp_path / "results.csv"), table.rename_axis(None))


def test_a_column_before_the_whole_is_named(tmp_path):
    WHOLE.assign(quality=[0.9, 0.3, 0.5, 0.7]).iloc[:, ::-1].to_csv(tmp_path / "results.csv")
    with pytest.raises(ValueError, match="'quality' may be no cell types"):
        bd.io.read_proportions(tmp_path / "results.csv")


def test_scores_alone_are_no_fractions(tmp_path):
    (tmp_path / "results.csv").write_text("NAME,a,b\nStromalScore,-281,3\nImmuneScore,171,4\n")
    with pytest.raises(ValueError, match="no cell type: 'StromalScore'"):
        bd.io.read_proportions(tmp_path / "results.csv")
