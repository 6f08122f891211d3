import numpy as np
import pytest
from matplotlib.colors import to_hex
from tissue_data import Tissue, deconvolved

import backdecon as bd


def grouped(n_samples):
    mdata = Tissue().mdata(n_samples)
    mdata["bulk"].obs["group"] = np.resize(np.array(["b", "a", None]), n_samples)
    return mdata, deconvolved(mdata)


def test_bars_stack_each_samples_fractions_under_its_name():
    mdata, fractions = grouped(8)
    mdata["sc"].uns["cell_type_colors"] = colours = ["#ff0000", "#00ff00", "#0000ff", "#000000"]
    ax = bd.pl.proportions(mdata, groupby="group")
    samples = [label.get_text() for label in ax.get_xticklabels()]
    assert samples == ["s1", "s4", "s7", "s0", "s3", "s6", "s2", "s5"]
    tops = [shape.get_paths()[0].vertices[2:33:4, 1] for shape in ax.collections[::-1]]
    np.testing.assert_allclose(np.transpose(tops), fractions.loc[samples].cumsum(axis=1))
    assert [to_hex(shape.get_facecolor()[0]) for shape in ax.collections[::-1]] == colours


def test_the_axis_says_what_the_fractions_are_of():
    mdata = Tissue().mdata()
    deconvolved(mdata, fraction="rna")
    assert bd.pl.proportions(mdata).get_ylabel() == "Fraction of RNA"


def test_boxes_hold_each_groups_samples():
    mdata, fractions = grouped(12)
    for name, ax in zip(fractions, bd.pl.proportions(mdata, groupby="group", kind="boxes"), strict=True):
        for points, start in zip(ax.collections, (1, 0, 2), strict=True):
            np.testing.assert_allclose(points.get_offsets()[:, 0], fractions[name][start::3])


def test_intervals_run_from_bound_to_bound():
    mdata, fractions = grouped(6)
    lower, upper = (bd.get.proportions(mdata, bound=bound) for bound in ("lower", "upper"))
    for name, ax in zip(fractions, bd.pl.proportions(mdata, kind="intervals"), strict=True):
        np.testing.assert_allclose(ax.lines[0].get_ydata().reshape(-1, 3)[:, :2], np.c_[lower[name], upper[name]])
        np.testing.assert_allclose(ax.lines[1].get_ydata(), fractions[name])


def test_a_column_of_numbers_is_no_grouping():
    mdata, _ = grouped(150)
    mdata["bulk"].obs["age"] = np.arange(150)
    with pytest.raises(ValueError, match="150 values, too many"):
        bd.pl.proportions(mdata, groupby="age")


def test_sums_are_drawn_with_their_own_intervals_and_the_unknown_share_is_grey():
    mdata = Tissue().mdata(6)
    first, second, *_ = deconvolved(mdata, unknown=True)
    type_map = {first: "both", second: "both"}
    panels = bd.pl.proportions(mdata, type_map=type_map, kind="intervals")
    assert len(panels) == 4
    upper = bd.get.proportions(mdata, type_map=type_map, bound="upper")["both"]
    np.testing.assert_allclose(panels[0].lines[0].get_ydata()[1::3], upper)
    assert to_hex(panels[-1].lines[0].get_color()) == to_hex("lightgrey")
