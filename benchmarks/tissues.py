"""Real profiles to mix into cohorts, each with a reference that is not made from them."""

from functools import cache
from typing import NamedTuple

import pandas as pd
from anndata import AnnData
from sections import blood, data_path, read


class Tissue(NamedTuple):
    """What a cohort is mixed from, and what it is analysed with."""

    cells: AnnData
    """The reference."""
    people: dict[str, pd.DataFrame]
    """For each type, genes x the profiles from which each sample draws one."""
    usual: pd.Series
    """The mean fractions of RNA."""
    malignant: str | None = None


@cache
def blood_cells() -> Tissue:
    """Mix the types of one single-cell study, with another as the reference."""
    usual = {"B": 0.15, "CD4 T": 0.35, "CD8 T": 0.15, "Monocyte": 0.25, "NK": 0.1}
    sums = _sums(blood("pbmc_kang"), "cell_type")
    return _tissue(blood("pbmc3k"), {name: sums[[name]] for name in usual}, usual, 40)


@cache
def sorted_blood() -> Tissue:
    """Mix bulk libraries of sorted cells, so that the platform's effect and the differences between people are real."""
    cells = read("blood_newman")
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).replace({"CD4T": "T", "CD8T": "T"})
    names = {"B": "Bcells", "T": "Tcells", "Monocyte": "Monocytes", "Neutrophil": "Granulocytes"}
    usual = {"B": 0.1, "T": 0.35, "Monocyte": 0.25, "Neutrophil": 0.3}
    return _tissue(cells, _libraries("blood_sorted_leucegene", names), usual, 2000)


@cache
def sorted_brain() -> Tissue:
    """Do the same for the brain."""
    usual = {"Astrocyte": 0.25, "Endothelial": 0.05, "Microglia": 0.08, "Neuron": 0.42, "Oligodendrocyte": 0.2}
    people = _libraries("brain_zhang_sorted", {name: name for name in usual})
    cells = read("brain_darmanis")
    names = pd.read_csv(data_path("brain_zhang_sorted", "celltype_map_brain_darmanis.csv"), index_col=0)["truth_type"]
    cells.obs["cell_type"] = cells.obs["cell_type"].astype(str).map(names)
    return _tissue(cells[cells.obs["cell_type"].isin(usual)], people, usual, 60)


@cache
def tumours() -> Tissue:
    """Give each patient the cancer cells of a breast cell line, and the stroma of half of one tumour's cells."""
    usual = {"Cancer Epithelial": 0.6, "CAFs": 0.15, "Myeloid": 0.1, "Endothelial": 0.05, "T-cells": 0.05, "PVL": 0.05}
    cells = read("brca_tcga")
    cells = cells[cells.obs["cell_type"].isin(usual)]
    stroma = _sums(cells[::2], "cell_type")
    symbols = read("brca_tcga", "bulk").var["symbol"].astype(str).rename(lambda name: name.split(".")[0])
    lines = _sums(read("brca_cell_lines"), "donor").groupby(symbols).sum()
    people = {name: stroma[[name]] for name in usual} | {"Cancer Epithelial": lines}
    return _tissue(cells[1::2], people, usual, 400)._replace(malignant="Cancer Epithelial")


def _sums(cells: AnnData, column: str) -> pd.DataFrame:
    groups = pd.get_dummies(cells.obs[column], dtype=float)
    return pd.DataFrame(cells.X.T @ groups.to_numpy(), cells.var_names, groups.columns)


def _libraries(study: str, names: dict[str, str]) -> dict[str, pd.DataFrame]:
    bulk = read(study, "bulk")
    return {name: bulk[bulk.obs["cell_type"] == own].to_df().T for name, own in names.items()}


def _tissue(cells: AnnData, people: dict[str, pd.DataFrame], usual: dict[str, float], least: float) -> Tissue:
    """Keep the shared genes whose values sum to `least`, and scale each profile to one."""
    totals = pd.concat(people, axis=1, join="inner").sum(axis=1)
    genes = totals.index[(totals >= least) & totals.index.isin(cells.var_names)]
    people = {name: own.loc[genes] + 0.3 for name, own in people.items()}
    return Tissue(cells.copy(), {name: own / own.sum() for name, own in people.items()}, pd.Series(usual))
