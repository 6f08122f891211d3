"""What counts as a missing label, through the public calls."""

import numpy as np
import pandas as pd
import pytest

import backdecon as bd
from backdecon._tables.labels import read_labels


@pytest.mark.parametrize("gap", [None, np.nan, "", "nan", "'--", "[Not Available]"], ids=repr)
def test_gaps_are_missing_and_words_are_labels(gap):
    labels = read_labels(pd.DataFrame({"drug": ["None", gap, "none", "NA", "-"]}), "drug", argument="groupby")
    assert [labels.names[code] if code >= 0 else None for code in labels.codes] == ["None", None, "none", "NA", "-"]


def test_a_type_called_none_keeps_its_column(cells, bulk):
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).replace("T1", "None")
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    assert "None" in bd.get.proportions(mdata)


def test_untreated_samples_are_compared(cells, bulk):
    bulk.obs["drug"], bulk.obs["arm"] = ["None", "X"] * 6, ["Control", "X"] * 6
    mdata = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    found, expected = (bd.tl.differences(mdata, column).select_dtypes("number") for column in ("drug", "arm"))
    np.testing.assert_array_equal(found, expected)
