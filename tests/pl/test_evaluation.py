import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from tissue_data import Tissue, deconvolved, rmse

import backdecon as bd


def test_points_and_scores_are_those_of_the_result():
    mdata = Tissue().mdata(platform=1)
    mdata["sc"].uns["cell_type_colors"] = colours = ["#ff0000", "#00ff00", "#0000ff", "#000000"]
    result, truth = deconvolved(mdata), mdata["bulk"].obsm["truth"]
    ax = bd.pl.evaluation(mdata)
    for name, points, label in zip(result, ax.collections, ax.get_legend().get_texts(), strict=True):
        np.testing.assert_allclose(points.get_offsets(), np.c_[truth[name], result[name]])
        assert label.get_text() == f"{name} (r = {truth[name].corr(result[name]):.2f})"
    assert [to_hex(points.get_facecolor()[0]) for points in ax.collections] == colours
    assert f"RMSE {rmse(result, truth):.3f}" in ax.get_title()


def test_a_table_of_one_sample_is_drawn_on_given_axes(tmp_path):
    mdata, ax = Tissue().mdata(1), plt.subplots()[1]
    assert bd.pl.evaluation(mdata, key=mdata["bulk"].obsm["truth"], ax=ax, save=tmp_path / "plot.png") is ax
    assert ax.get_title().endswith("RMSE 0.000")
    assert (tmp_path / "plot.png").exists()


@pytest.mark.parametrize("n_types", [3, 30])
def test_long_and_odd_names_stay_text_and_fit_the_figure(n_types):
    names = [r"$\oops$", "_hidden", *(f"CD4-positive, alpha-beta memory T cell {k}" for k in range(n_types - 2))]
    mdata = Tissue(names=names).mdata(8)
    figure = (ax := bd.pl.evaluation(mdata, key=mdata["bulk"].obsm["truth"])).figure
    figure.draw_without_rendering()
    assert len(ax.get_legend().get_texts()) == n_types
    assert all(figure.bbox.contains(*corner) for corner in ax.get_legend().get_window_extent().corners())
    assert ax.bbox.width / figure.dpi > 2.5


def test_a_type_that_maps_to_itself_keeps_its_colour():
    mdata = Tissue().mdata()
    mdata["sc"].uns["cell_type_colors"] = colours = ["#ff0000", "#00ff00", "#0000ff", "#000000"]
    ax = bd.pl.evaluation(mdata, type_map={name: name for name in deconvolved(mdata)})
    assert [to_hex(points.get_facecolor()[0]) for points in ax.collections] == colours
