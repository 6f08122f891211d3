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
