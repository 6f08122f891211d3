import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex

import backdecon as bd

SUBTYPES = {"_$x^$": "#110000", "a subtype with a name that goes on and on": "#220000", "c": "#330000", "d": "#440000"}


@pytest.fixture(scope="module")
def tumours():
    mdata = bd.datasets.tumours("M1", n_cells=50)
    for adata in mdata.mod.values():
        adata.obs["subtype"] = adata.obs["subtype"].cat.rename_categories(list(SUBTYPES))
    mdata["sc"].uns["subtype_colors"] = list(SUBTYPES.values())
    bd.tl.backward(mdata, subtype_key="subtype", methods={"$m^$ with a rather long name of its own": "lsfit"})
    return mdata


@pytest.fixture(scope="module")
def clusters(tumours):
    return bd.tl.compare_clusters(tumours)


def test_each_cell_is_drawn_in_its_subtypes_colour_on_common_axes(clusters):
    panels = bd.pl.virtual_cells(clusters)
    for panel, row in zip(panels, clusters.scores.itertuples(), strict=True):
        own, (points,) = clusters.cells[clusters.cells["model"] == row.model], panel.collections
        drawn = zip(*points.get_offsets().T.tolist(), map(to_hex, points.get_facecolors()), strict=True)
        assert sorted(drawn) == sorted(zip(own["x"], own["y"], own["subtype"].map(SUBTYPES), strict=True))
        assert f"ARI with subtypes: {row.ari_subtype:.2f}" in panel.get_title()
        assert (panel.get_xlim(), panel.get_ylim()) == (panels[0].get_xlim(), panels[0].get_ylim())


def test_the_bars_are_the_confusion_table(clusters):
    for panel, model in zip(bd.pl.virtual_cells(clusters, kind="confusion"), clusters.scores["model"], strict=True):
        table = clusters.confusion.loc[model]
        counts, bottoms = table.stack(), (table.cumsum(axis=1) - table).stack()
        expected = [(key[0], SUBTYPES[key[1]], bottoms[key], n) for key, n in counts.items() if n]
        bars = [
            (round(bar.get_center()[0]), to_hex(bar.get_facecolor()), bar.get_y(), bar.get_height())
            for bar in panel.patches
        ]
        assert bars == expected


def test_real_cells_without_a_type_are_grey_in_a_tsne(tumours):
    clusters = bd.tl.compare_clusters(tumours, models="no types", n_cells=20, embedding="tsne")
    real, virtual = bd.pl.virtual_cells(clusters, color="cell_type", palette=["red"])
    assert set(map(to_hex, real.collections[0].get_facecolors())) == {to_hex("lightgrey")}
    assert set(map(to_hex, virtual.collections[0].get_facecolors())) == {"#ff0000"}
    assert real.get_xlabel() == "t-SNE 1"


@pytest.mark.parametrize("options", [{"color": "cell_type"}, {"kind": "confusion"}])
def test_nothing_is_clipped(clusters, options):
    figure = bd.pl.virtual_cells(clusters, **options)[0].figure
    figure.draw_without_rendering()
    assert (figure.get_tightbbox().min >= 0).all()
    assert (figure.get_tightbbox().max <= figure.get_size_inches()).all()


def test_given_axes_and_bad_input(clusters):
    figure, given = plt.subplots(2, 2)
    assert bd.pl.virtual_cells(clusters, ax=given) == np.ravel(given).tolist()
    with pytest.raises(TypeError, match="found DataFrame"):
        bd.pl.virtual_cells(clusters.scores)
    for option in ("kind", "color"):
        with pytest.raises(ValueError, match=f"`{option}` must be"):
            bd.pl.virtual_cells(clusters, **{option: "other"})
    assert plt.get_fignums() == [figure.number]
