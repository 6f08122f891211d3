import numpy as np
import pytest
from tissue_data import Tissue, deconvolved

import backdecon as bd
from backdecon._reference.tree import read_tree

TYPES = ["naive", "memory", "CD8", "B"]
PIECES = {f"T0 {piece}": "T0" for piece in range(6)}


def cut(mdata, pieces):
    """Name the cells of the first type by their pieces."""
    labels = mdata["sc"].obs["cell_type"].astype(str)
    labels[labels == "T0"] = [f"T0 {piece}" for piece in pieces]
    mdata["sc"].obs["pieces"] = labels


def test_random_pieces_keep_their_sum_and_are_reported_as_undivided(caplog):
    mdata = Tissue().mdata(platform=0.7)
    whole = deconvolved(mdata)
    cut(mdata, np.arange(60) % 6)
    deconvolved(mdata, "pieces")
    np.testing.assert_allclose(bd.get.proportions(mdata, type_map=PIECES)[whole.columns], whole, atol=0.005)
    assert set(bd.get.tree(mdata).query("not divided").index) == set(PIECES)
    assert "only the sums" in caplog.text
    lower, upper = (bd.get.proportions(mdata, bound=bound)["T0 0"] for bound in ("lower", "upper"))
    assert (upper > 10 * lower).all()


def test_states_that_surely_differ_are_divided_within_one_branch():
    tissue = Tissue(n_genes=1200)
    cells, state = tissue.cells(per_type=300), np.arange(300) % 3
    counts = cells.X.toarray()
    for own in range(3):
        genes = slice(600 + 15 * own, 615 + 15 * own)
        counts[np.flatnonzero(state == own), genes] = tissue.rng.poisson(tissue.profiles[0, genes] * 4000, (100, 15))
    cells.X = counts
    mdata = bd.pp.combine(cells, tissue.bulk(platform=0.7))
    whole = deconvolved(mdata)
    cut(mdata, state)
    deconvolved(mdata, "pieces")
    tree = bd.get.tree(mdata)
    assert tree["divided"].all()
    assert tree.loc["T0 0", "branch"] == "T0 0 + T0 1 + T0 2"
    np.testing.assert_allclose(
        bd.get.proportions(mdata, type_map=dict.fromkeys(tree.index[:3], "T0"))[whole.columns], whole, atol=0.005
    )


def test_a_branch_of_the_users_tree_gets_what_its_cells_get_under_one_label():
    mdata, pair = Tissue().mdata(platform=0.5), {"T0": "pair", "T1": "pair"}
    mdata["sc"].obs["coarse"] = mdata["sc"].obs["cell_type"].astype(str).replace(pair)
    coarse = deconvolved(mdata, "coarse", fraction="rna")
    deconvolved(mdata, tree=pair, fraction="rna")
    np.testing.assert_allclose(bd.get.proportions(mdata, type_map=pair)[coarse.columns], coarse, atol=0.005)
    assert bd.get.tree(mdata).loc["T1", "branch"] == "T0 + T1"


@pytest.mark.parametrize(
    "tree",
    [
        {"T": {"CD4": ["naive", "memory"], "CD8": []}},
        {"T": [{"CD4": ["naive", "memory"]}, "CD8"]},
        {"T": ["CD4", "CD8"], "CD4": ["naive", "memory"]},
        {"naive": "CD4", "memory": "CD4", "CD4": "T", "CD8": "T", "B": None},
    ],
)
def test_every_way_to_write_a_tree_gives_the_same_branches(tree):
    np.testing.assert_array_equal(read_tree(tree, TYPES), [[0, 0, 0, -1], [0, 0, -1, -1]])


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({"T": ["naive", "CD9"]}, "has 'CD9', and the reference has"),
        ({"T": ["naive"], "CD4": ["naive"]}, "under both"),
        ({"naive": "memory", "memory": "naive"}, "below itself"),
        (["naive", "memory"], "must be a dict"),
    ],
)
def test_a_faulty_tree_is_refused(tree, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_tree(tree, TYPES)
