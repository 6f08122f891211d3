"""One call of every public function, in an order in which each finds the results that it reads."""

from collections.abc import Callable
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from jobs import Job

import backdecon as bd
from backdecon import _methods

PAPER_METHODS = [name for name in _methods.PAPER_METHODS if name != "scaden"]


def public_names() -> set[str]:
    """Return the names of all public functions, but the one that downloads."""
    spaces = {space: getattr(bd, space) for space in bd.__all__}
    return {f"{space}.{name}" for space, module in spaces.items() for name in module.__all__} - {"datasets.blood"}


def drawn(plot: Callable, *arguments: Any, **options: Any) -> Callable[[], None]:
    """Make a call that draws a plot and renders it. Arguments that are functions are called first."""

    def draw() -> None:
        plot(*(argument() if callable(argument) else argument for argument in arguments), save=BytesIO(), **options)
        plt.close("all")

    return draw


def all_calls(job: Job, folder: Path) -> dict[str, Callable[[], object]]:
    """Name the calls. What follows a function's name, after a space, tells its variants apart."""
    mdata, kept = job.in_memory(), {}
    cells, bulk = mdata["sc"], mdata["bulk"]
    truth, lengths = bulk.obsm["truth"], pd.Series(range(500, 500 + job.n_genes), job.genes)
    bulk.to_df().T.astype(int).to_csv(folder / "bulk.csv")
    bulk.to_df().T.iloc[:, : job.n_types].to_csv(folder / "signature.csv")
    truth.to_csv(folder / "fractions.csv")
    few_groups = dict(list(job.markers.items())[:4])
    compare = partial(bd.tl.backward, mdata, subtype_key="subtype")
    deconvolve = partial(bd.tl.deconvolve, mdata, "cell_type", donor_key="donor")

    def keep(name: str, function: Callable, *arguments: Any, **options: Any) -> Callable[[], None]:
        return lambda: kept.update({name: function(mdata, *arguments, **options)})

    def on(function: Callable, *arguments: Any, **options: Any) -> Callable[[], object]:
        return partial(function, mdata, *arguments, **options)

    return {
        "io.read_bulk": partial(bd.io.read_bulk, folder / "bulk.csv"),
        "io.read_signature": partial(bd.io.read_signature, folder / "signature.csv"),
        "io.read_proportions": partial(bd.io.read_proportions, folder / "fractions.csv"),
        "pp.combine": partial(bd.pp.combine, cells, bulk),
        "pp.reference": partial(bd.pp.reference, cells, "cell_type", donor_key="donor"),
        "pp.pool": partial(bd.pp.pool, [bd.pp.reference(cells[start::3], "cell_type") for start in range(3)]),
        "pp.tpm": partial(bd.pp.tpm, bulk.copy(), lengths),
        "pp.marker_genes": on(bd.pp.marker_genes, "cell_type"),
        "pp.gene_groups": on(bd.pp.gene_groups, seeds=job.genes[:400:5], n_groups=4, min_detected=0.02),
        "pp.filter_cells": on(bd.pp.filter_cells, min_detected=0.001),
        "pp.momf_genes": on(bd.pp.momf_genes, above=1),
        "pp.merge_types": on(bd.pp.merge_types, "cell_type", {"T0": "T1"}),
        "tl.methods": bd.tl.methods,
        "tl.signature": on(bd.tl.signature, "cell_type"),
        "tl.similar_types": on(bd.tl.similar_types, "cell_type"),
        "tl.n_types": on(bd.tl.n_types, max_types=4, n_folds=3, markers=job.markers),
        **{
            f"tl.deconvolve {name}": partial(deconvolve, method=name, **({"steps": 100} if extra else {}))
            for name, extra in bd.tl.methods()["extra"].items()
        },
        "tl.differential_expression": keep("changes", bd.tl.differential_expression, "trait", key="robust"),
        "tl.expression": on(bd.tl.expression, proportions="robust", genes=job.genes[::10]),
        "tl.expression bmind": on(bd.tl.expression, "cell_type", genes=job.genes[::10], method="bmind"),
        "tl.expression bayesprism": on(bd.tl.expression, "cell_type", genes=job.genes[::10], method="bayesprism"),
        "tl.fit_report": on(bd.tl.fit_report, "robust"),
        "io.write_report": on(bd.io.write_report, folder / "report.html", "robust"),
        "io.write_report xlsx": on(bd.io.write_report, folder / "report.xlsx", "robust"),
        "tl.calibrate": on(bd.tl.calibrate, "robust", measured=truth[:3]),
        "tl.cross_validate": on(bd.tl.cross_validate, "cell_type", donor_key="donor"),
        "tl.evaluate": on(bd.tl.evaluate),
        "tl.backward hypotheses": partial(compare, markers=few_groups, key_added="tested"),
        "tl.backward search": partial(
            compare, markers=few_groups, hypotheses="search", methods=["lsfit"], key_added="s"
        ),
        "tl.sample_cells": on(bd.tl.sample_cells, "tested"),
        "tl.compare_clusters": keep("clusters", bd.tl.compare_clusters, "tested", models="lsfit M1"),
        "tl.backward": partial(compare, "cell_type", donor_key="donor"),
        "tl.score": on(bd.tl.score, truth),
        "tl.kaplan_meier": keep("survival", bd.tl.kaplan_meier, "days", "died"),
        "tl.cox": keep("cox", bd.tl.cox, "days", "died", covariates="age"),
        "tl.trait_regression": keep("trait", bd.tl.trait_regression, "trait", covariates="age"),
        "tl.differences": keep("differences", bd.tl.differences, "subtype"),
        "tl.differences compositional": on(bd.tl.differences, "subtype", compositional=True),
        **{
            f"get.{name}": on(getattr(bd.get, name), *(["tested"] if name in ("grid", "hypotheses") else []))
            for name in bd.get.__all__
        },
        "get.change_scores": lambda: bd.get.change_scores(kept["changes"]),
        "pl.volcano": drawn(bd.pl.volcano, mdata, lambda: kept["changes"]),
        "pl.gene_change": drawn(bd.pl.gene_change, mdata, lambda: kept["changes"], lambda: kept["changes"]["gene"][0]),
        **{
            f"pl.{name}": drawn(getattr(bd.pl, name), mdata)
            for name in ["scores", "assignments", "signature", "composition", "tables", "cells", "evaluation"]
        },
        **{
            f"pl.proportions {kind}": drawn(bd.pl.proportions, mdata, "robust", groupby="subtype", kind=kind)
            for kind in ("bars", "boxes", "intervals")
        },
        "pl.grid": drawn(bd.pl.grid, mdata, "tested"),
        "pl.hypotheses": drawn(bd.pl.hypotheses, mdata, "tested"),
        "pl.virtual_cells": drawn(bd.pl.virtual_cells, lambda: kept["clusters"]),
        "pl.kaplan_meier": drawn(bd.pl.kaplan_meier, lambda: kept["survival"]),
        "pl.cox": drawn(bd.pl.cox, mdata, lambda: kept["cox"]),
        "pl.trait_regression": drawn(bd.pl.trait_regression, mdata, lambda: kept["trait"]),
        "pl.differences": drawn(bd.pl.differences, mdata, lambda: kept["differences"]),
        "datasets.pbmc68k": bd.datasets.pbmc68k,
        "datasets.pbmc_mixtures": bd.datasets.pbmc_mixtures,
        "datasets.mixtures": partial(bd.datasets.mixtures, cells, "cell_type", n_samples=max(job.n_samples // 50, 1)),
        "datasets.pseudobulk": partial(bd.datasets.pseudobulk, cells, "cell_type", n_samples=job.n_samples),
        "datasets.poisson": partial(
            bd.datasets.poisson, n_genes=job.n_genes, n_samples=job.n_samples, n_cells=job.n_cells // 10
        ),
        "datasets.tumours": partial(bd.datasets.tumours, n_cells=job.n_cells // 4),
    }
