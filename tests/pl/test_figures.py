"""What holds for every plot of a result."""

from functools import cache
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import pytest
from tissue_data import Tissue

import backdecon as bd

PLOTS = {
    "scores": {},
    "proportions": {"groupby": "subtype"},
    "assignments": {},
    "signature": {},
    "composition": {},
    "tables": {},
    "cells": {},
    "grid": {"value": "zeros"},
}


@cache
def compared(n_types, n_samples):
    names = [r"$\oops$", "_hidden", *(f"CD4-positive, alpha-beta memory T cell {k}" for k in range(n_types - 2))]
    tissue = Tissue(names=names)
    mdata = bd.pp.combine(tissue.cells(per_type=12), tissue.bulk(n_samples))
    for data in mdata.mod.values():
        data.obs["subtype"] = np.resize(["$a^$", "a very long name for a kind of sample", "c"], data.n_obs)
    bd.tl.backward(mdata, "cell_type", subtype_key="subtype", methods={"$x^$": "lsfit"})
    return mdata


def draw(plot, mdata, **options):
    return np.ravel(np.array(getattr(bd.pl, plot)(mdata, **PLOTS[plot], **options), dtype=object))


@pytest.mark.parametrize("size", [(3, 8), (30, 200)])
@pytest.mark.parametrize("plot", PLOTS)
def test_odd_names_stay_text_and_nothing_is_clipped_or_overlaps(plot, size):
    drawn = draw(plot, compared(*size))
    figure = drawn[0].figure
    figure.draw_without_rendering()
    assert all(figure.bbox_inches.padded(0.01).contains(*corner) for corner in figure.get_tightbbox().corners())
    for ax in drawn:
        for labels in (ax.get_xticklabels(), ax.get_yticklabels()):
            boxes = [label.get_window_extent().padded(-1) for label in labels]
            assert not any(first.overlaps(second) for first, second in pairwise(boxes))


@pytest.mark.parametrize("plot", PLOTS)
def test_a_plot_goes_into_the_given_axes_and_is_saved(plot, tmp_path):
    figure, ax = plt.subplots()
    assert draw(plot, compared(3, 8), ax=ax, save=tmp_path / "plot.png")[0].figure is figure
    assert plt.get_fignums() == [figure.number]
    assert (tmp_path / "plot.png").stat().st_size > 0


@pytest.mark.parametrize(("save", "files"), [(True, ["tables.pdf"]), (".svg", ["tables.svg"]), (False, [])])
def test_save_follows_scanpy(save, files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    draw("tables", compared(3, 8), save=save)
    assert [path.name for path in tmp_path.glob("figures/*")] == files


@pytest.mark.parametrize("show", [False, True])
def test_show_is_obeyed(monkeypatch, show):
    shown = []
    monkeypatch.setattr(plt, "show", lambda: shown.append(True))
    bd.pl.composition(compared(3, 8), show=show)
    assert bool(shown) == show
