from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from outcome_data import cohort, compositions, follow_up

import backdecon as bd

TYPES = ["_$x^$", "CD4+ central memory T cells, activated, from the lamina propria", "absent"]
PLOTS = ["kaplan_meier", "cox", "trait_regression", "differences"]


@pytest.fixture
def mdata():
    rng = np.random.default_rng(0)
    fractions = compositions(24, 2, rng).assign(t2=0.0).set_axis(TYPES, axis=1)
    time, event = follow_up(np.zeros(24), rng)
    obs = {"$t^$": time, "event": event, "$g^$": ["$a^$", "_b"] * 12, "region": ["$r^$"] * 12 + ["pons"] * 12}
    return cohort(fractions, **obs, subject=np.arange(24) // 2, age=[np.nan, *rng.normal(60, 9, 23)])


def inputs(mdata, plot):
    if plot == "kaplan_meier":
        return (bd.tl.kaplan_meier(mdata, "$t^$", "event", cell_type=TYPES[0]),)
    if plot == "cox":
        return mdata, bd.tl.cox(mdata, "$t^$", "event")
    if plot == "trait_regression":
        return mdata, bd.tl.trait_regression(mdata, "$t^$", covariates="age")
    return mdata, bd.tl.differences(mdata, "$g^$", within="region", pair_key="subject")


def texts(ax):
    return [text.get_text() for text in ax.texts]


def test_kaplan_meier_draws_curves_censoring_and_numbers_at_risk(mdata):
    survival = bd.tl.kaplan_meier(mdata, "$t^$", "event", n_clusters=2)
    ax = bd.pl.kaplan_meier(survival, palette=["red", "blue"])
    expected = ["Number at risk"]
    for name, line, marks in zip("12", ax.lines, ax.collections, strict=True):
        samples, curve = mdata["bulk"].obs[survival.labels == name], survival.curves.query("cluster == @name")
        np.testing.assert_allclose(line.get_xydata(), [[0, 1], *curve[["time", "survival"]].to_numpy()])
        assert line.get_drawstyle() == "steps-post"
        np.testing.assert_allclose(marks.get_offsets()[:, 0], np.sort(samples["$t^$"][~samples["event"]]))
        expected += [name, *(str((samples["$t^$"] >= tick).sum()) for tick in ax.get_xticks())]
    assert texts(ax) == expected
    assert [line.get_color() for line in ax.lines] == ["#ff0000", "#0000ff"]
    assert ax.get_title().endswith(f"p = {survival.test['p_value'][0]:.2g}")


def test_high_and_low_are_named(mdata):
    survival = bd.tl.kaplan_meier(mdata, "$t^$", "event", cell_type=TYPES[1])
    legend = bd.pl.kaplan_meier(survival).get_legend()
    assert [text.get_text().split(" (")[0] for text in legend.get_texts()] == [f"{TYPES[1]} low", f"{TYPES[1]} high"]
    assert legend.get_title().get_text().endswith(f"split at {bd.get.proportions(mdata)[TYPES[1]].median():.2g}")
    with pytest.raises(ValueError, match="not both"):
        bd.tl.kaplan_meier(mdata, "$t^$", "event", cell_type=TYPES[1], n_clusters=2)


def test_a_rare_type_has_room_beside_a_common_one():
    fractions = compositions(40, 2, np.random.default_rng(0)) * [0.004, 1]
    fractions["t1"] = 1 - fractions["t0"]
    mdata = cohort(fractions, group=np.arange(40) % 2)
    (ax,) = bd.pl.differences(mdata, bd.tl.differences(mdata, "group"))
    rare = ax.collections[0].get_offsets()
    assert np.ptp(ax.transData.transform(rare)[:, 0]) > 0.1 * ax.bbox.width


@pytest.mark.parametrize(("method", "kind"), [("robust", "of cells"), ("deconf_fast", "of RNA")])
def test_axes_say_what_the_fractions_are(method, kind):
    mdata = bd.datasets.pbmc_mixtures()
    bd.tl.deconvolve(mdata, "cell_type", method=method)
    obs = mdata["bulk"].obs
    obs["days"], obs["died"], obs["arm"] = np.arange(80) % 7, True, np.arange(80) % 2
    assert kind in bd.pl.cox(mdata, bd.tl.cox(mdata, "days", "died")).get_xlabel()
    assert kind in bd.pl.trait_regression(mdata, bd.tl.trait_regression(mdata, "days")[:1])[0].get_xlabel()
    assert kind in bd.pl.differences(mdata, bd.tl.differences(mdata, "arm")[:1])[0].get_xlabel()


def test_cox_draws_the_rows_in_order_and_keeps_their_colours(mdata):
    table = inputs(mdata, "cox")[1].iloc[[1, 0, 2]]
    ax = bd.pl.cox(mdata, table, palette=["red", "blue", "black"])
    intervals, points = ax.collections
    np.testing.assert_allclose(
        [segment[:, 0] for segment in intervals.get_segments()[:2]], table[["lower", "upper"]][:2]
    )
    np.testing.assert_allclose(points.get_offsets()[:2, 0], table["hazard_ratio"][:2])
    assert [to_hex(colour) for colour in points.get_facecolors()[:2]] == ["#0000ff", "#ff0000"]
    assert ax.get_yticklabels()[0].get_text() == TYPES[1]
    assert texts(ax)[1:] == [*(f"{p:.2g}" for p in table["p_adjusted"][:2]), "not tested"]


def test_trait_regression_draws_the_samples_used_and_the_adjusted_line(mdata):
    first, _, absent = bd.pl.trait_regression(*inputs(mdata, "trait_regression"))
    obs, fraction = mdata["bulk"].obs[1:], bd.get.proportions(mdata)[TYPES[0]][1:]
    np.testing.assert_allclose(first.collections[0].get_offsets(), np.column_stack([fraction, obs["$t^$"]]))
    fit = np.linalg.lstsq(np.column_stack([np.ones(23), fraction, obs["age"] - obs["age"].mean()]), obs["$t^$"])[0]
    x, y = first.lines[0].get_data()
    np.testing.assert_allclose(y, fit[0] + fit[1] * x)
    assert not absent.lines
    assert absent.get_title() == "absent †\nnot tested"


def test_types_have_the_colours_that_scanpy_stored():
    mdata = bd.datasets.pbmc_mixtures()
    stored = mdata["sc"].uns["cell_type_colors"] = ["#110000", "#220000", "#330000", "#440000", "#550000"]
    mdata["bulk"].obs["trait"] = np.arange(80)
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    panels = bd.pl.trait_regression(mdata, bd.tl.trait_regression(mdata, "trait")[3:])
    assert [to_hex(panel.collections[0].get_facecolor()[0]) for panel in panels] == stored[3:]


def test_differences_draws_each_group_and_joins_the_pairs(mdata):
    table = inputs(mdata, "differences")[1]
    table = table[table["type"] == TYPES[1]]
    panels = bd.pl.differences(mdata, table, palette={"_b": "red"})
    fractions = bd.get.proportions(mdata)[TYPES[1]].to_numpy().reshape(2, 6, 2)
    for panel, pairs, p in zip(panels, fractions, table["p_adjusted"], strict=True):
        np.testing.assert_allclose([points.get_offsets()[:, 0] for points in panel.collections], pairs.T)
        np.testing.assert_allclose([line.get_xdata() for line in panel.lines if line.get_color() == "grey"], pairs)
        edges = [np.unique(box.get_path().vertices[:, 0]) for box in panel.patches]
        np.testing.assert_allclose(edges, np.quantile(pairs, [0.25, 0.75], axis=0).T)
        assert to_hex(panel.patches[1].get_edgecolor()) == "#ff0000"
        assert texts(panel) == ["adj. p", f"{p:.2g}"]


@pytest.mark.parametrize("plot", PLOTS)
def test_no_text_is_clipped_or_overlaps(mdata, plot):
    figure = np.ravel(getattr(bd.pl, plot)(*inputs(mdata, plot)))[0].figure
    figure.draw_without_rendering()
    labels = [
        label
        for ax in figure.axes
        for label in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts, ax.get_legend())
        if label is not None
    ]
    boxes = [box for box in (label.get_window_extent().padded(-1) for label in labels) if box.width > 0]
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
    drawn = figure.get_tightbbox()
    assert (drawn.min >= 0).all()
    assert (drawn.max <= figure.get_size_inches()).all()


@pytest.mark.parametrize(("plot", "n_panels"), list(zip(PLOTS, [1, 1, 3, 2], strict=True)))
def test_given_axes_and_saving(mdata, plot, n_panels, tmp_path):
    figure, given = plt.subplots(1, n_panels)
    drawn = getattr(bd.pl, plot)(*inputs(mdata, plot), ax=given, save=tmp_path / "plot.svg")
    assert np.ravel(drawn).tolist() == figure.axes
    assert plt.get_fignums() == [figure.number]
    assert (tmp_path / "plot.svg").stat().st_size


def test_a_table_is_drawn_only_beside_its_own_data(mdata):
    table = inputs(mdata, "trait_regression")[1]
    with pytest.raises(ValueError, match="3 panels and `ax` has 2"):
        bd.pl.trait_regression(mdata, table, ax=plt.subplots(2)[1])
    with pytest.raises(ValueError, match=r"table that `bd\.tl\.cox` returned"):
        bd.pl.cox(mdata, table)
    with pytest.raises(TypeError, match="found DataFrame"):
        bd.pl.kaplan_meier(table)
    bd.tl.deconvolve(mdata, signature=mdata["sc"].to_df().T.iloc[:, :2], method="lsfit", key_added="later")
    assert len(bd.pl.trait_regression(mdata, table)) == 3
    mdata["bulk"].obs["$t^$"] *= 2
    with pytest.raises(ValueError, match="have changed since"):
        bd.pl.trait_regression(mdata, table)
