"""Measure the accuracy of `robust` on public data with known fractions.

Usage: BACKDECON_REFERENCE_DATA=FOLDER python benchmarks/accuracy.py [SECTION ...]

docs/accuracy.md describes the folder. Without a section, all are run.
"""

from collections.abc import Iterator
from itertools import permutations, product
from typing import Any, NamedTuple
from unittest import mock

import anndata as ad
import numpy as np
import pandas as pd
from mudata import MuData
from sections import BLOOD_STUDIES, blood, data_path, main, read

import backdecon as bd
from backdecon._methods.robust import profiles, stages

UNMEASURED = ["Other", "Other cells", "Unknown"]
SEEDS = range(3)
LEFT_OUT = {
    "blood_newman": [["Monocyte"], ["B"], ["Neutrophil"]],
    "pbmc3k": [["B"], ["CD14+ Mono", "FCGR3A+ Mono", "DC"]],
    "islet_fadista": [["activated_stellate"], ["macrophage"]],
    "brca_tcga": [["Endothelial"], ["Myeloid"]],
    "crc_tcga": [["Mast"]],
}
HELD_OUT = [*BLOOD_STUDIES, "pbmc_finotello", "islet_fadista", "brca_tcga", "crc_tcga"]


class Case(NamedTuple):
    """A bulk with known fractions, and its reference."""

    mdata: MuData
    truth: pd.DataFrame | str = "truth"
    type_map: dict[str, str] | None = None

    def run(self, method: str = "robust", **options: Any) -> pd.Series:
        """Deconvolve, and return the scores."""
        groupby = None if "signature" in options else "cell_type"
        bd.tl.deconvolve(self.mdata, groupby, method=method, **options)
        return self.score(method)

    def score(self, key: str) -> pd.Series:
        """Return a stored result's RMSE and mean correlation."""
        return bd.tl.evaluate(self.mdata, self.truth, results=key, type_map=self.type_map).loc[key, ["rmse", "r"]]


def real_cases() -> Iterator[tuple[str, Case]]:
    """Yield each pair of a real bulk and a reference."""
    for row in pd.read_csv(data_path("cases.csv")).itertuples():
        truth = pd.read_csv(data_path(row.truth), index_col=0).drop(columns=UNMEASURED, errors="ignore")
        type_map = None if pd.isna(row.type_map) else pd.read_csv(data_path(row.type_map), index_col=0)["truth_type"]
        mdata = bd.pp.combine(ad.read_h5ad(data_path(row.reference)), ad.read_h5ad(data_path(row.bulk)))
        yield row.case, Case(mdata, truth, None if type_map is None else type_map.to_dict())


def with_mean(rows: dict | pd.DataFrame) -> pd.DataFrame:
    """Make a table that ends with the means of its columns."""
    table = rows if isinstance(rows, pd.DataFrame) else pd.DataFrame(rows).T
    return pd.concat([table, table.mean().to_frame("mean").T])


def both(case: Case, **options: Any) -> pd.Series:
    """Score `robust` and `dwls`."""
    return pd.concat({method: case.run(method, **options) for method in ("robust", "dwls")})


def real() -> pd.DataFrame:
    """Score the real bulks beside the other programs, as cohorts and a sample at a time."""
    rows = {}
    for name, case in real_cases():
        alone = []
        for sample in case.mdata["bulk"].obs_names:
            single = bd.pp.combine(case.mdata["sc"], case.mdata["bulk"][[sample]].copy())
            bd.tl.deconvolve(single, "cell_type")
            alone.append(bd.get.proportions(single))
        scores = bd.tl.evaluate(case.mdata, case.truth, results={"": pd.concat(alone)}, type_map=case.type_map)
        rows[name, "robust, one at a time"] = scores.loc["", ["rmse", "r"]]
        rows |= {(name, method): case.run(method) for method in ("robust", "dwls")}
    scores = pd.concat([pd.DataFrame(rows).T, pd.read_csv(data_path("peers.csv"), index_col=["case", "method"])])
    return pd.concat({metric: with_mean(scores[metric].unstack()) for metric in scores})


def retina() -> pd.DataFrame:
    """Score a bare signature against the composition of matched nuclei."""
    truth, signature = (
        pd.read_csv(data_path(f"retina_guo/{name}.csv"), index_col=0) for name in ("truth", "signature")
    )
    case = Case(MuData({"bulk": read("retina_guo", "bulk")}, axis=1), truth)
    rows = {"as published": signature, "per million": signature / signature.sum() * 1e6}
    return pd.DataFrame({name: both(case, signature=table) for name, table in rows.items()}).T


def across_studies() -> pd.DataFrame:
    """Score mixtures of another study's cells."""
    rows = {}
    for reference, source in permutations(BLOOD_STUDIES, 2):
        bulk = bd.datasets.pseudobulk(blood(source), "cell_type", platform=0, n_samples=30)["bulk"]
        rows[f"{source} by {reference}"] = both(Case(bd.pp.combine(blood(reference), bulk)))
    return with_mean(rows)


def across_donors() -> pd.DataFrame:
    """Score mixtures of other donors' islet cells, for six seeds."""
    rows = {}
    for seed in range(6):
        case = Case(bd.datasets.pseudobulk(read("islet_fadista"), "cell_type", donor_key="donor", rng=seed))
        rows[seed] = pd.concat([both(case), pd.concat({"robust with donor_key": case.run(donor_key="donor")})])
    return with_mean(rows)


def calibration() -> pd.DataFrame:
    """Calibrate on 100 random triples of samples, and give the RMSE of the other samples."""
    rng, rows = np.random.default_rng(0), {}
    for name, case in real_cases():
        case.run()
        scores = []
        for _ in range(100):
            measured = case.truth.sample(3, random_state=rng)
            bd.tl.calibrate(case.mdata, "robust", measured=measured, type_map=case.type_map)
            others = case._replace(truth=case.truth.drop(measured.index))
            scores.append([others.score(key)["rmse"] for key in ("robust", "robust_calibrated")])
        rows[name] = pd.Series(np.mean(scores, axis=0), ["before", "after"])
    return with_mean(rows)


def _coverage(case: Case) -> pd.Series:
    """Bounds are summed over types that were measured together, and scaled as the estimate is."""
    case.run()
    known = bd.get.against_truth(case.mdata, case.truth, type_map=case.type_map).pivot_table("known", "sample", "type")
    lower, estimate, upper = (
        bd.get.proportions(case.mdata, bound=bound).rename(columns=case.type_map or {}).T.groupby(level=0).sum().T
        for bound in ("lower", None, "upper")
    )
    total = estimate[known.columns].sum(axis=1)
    lower, upper = (bound.div(total, axis=0).reindex_like(known).to_numpy() for bound in (lower, upper))
    is_covered = (lower <= known.to_numpy()) & (known.to_numpy() <= upper + 1e-9)
    return pd.Series({"coverage": is_covered.mean(), "width": (upper - lower).mean()})


def intervals() -> pd.DataFrame:
    """Count the true fractions that lie within the 90% intervals."""
    tables = {}
    for title, options in {"held-out cells": {"platform": 0, "variation": 0}, "and a platform effect": {}}.items():
        rows = {}
        for name in HELD_OUT:
            made = (bd.datasets.pseudobulk(read(name), "cell_type", rng=seed, **options) for seed in SEEDS)
            rows[name] = sum(_coverage(Case(mdata)) for mdata in made) / len(SEEDS)
        tables[title] = with_mean(rows)
    return pd.concat(tables | {"real bulks": with_mean({name: _coverage(case) for name, case in real_cases()})})


def unexplained() -> pd.DataFrame:
    """Leave types out of the reference, and compare the unexplained share with theirs."""

    def shares(name: str, leave_out: list[str], seed: int) -> tuple[pd.Series, pd.Series]:
        mdata = bd.datasets.pseudobulk(read(name), "cell_type", leave_out=leave_out, rng=seed)
        bd.tl.deconvolve(mdata, "cell_type")
        return bd.tl.fit_report(mdata).samples["unexplained"], mdata["bulk"].obs["left_out"]

    rows = {}
    for name, choices in LEFT_OUT.items():
        none = np.mean([shares(name, [], seed)[0].mean() for seed in SEEDS])
        for types in choices:
            runs = [shares(name, types, seed) for seed in SEEDS]
            scores = np.mean([[found.corr(true), true.mean(), found.mean(), none] for found, true in runs], axis=0)
            rows[name, ", ".join(types)] = pd.Series(scores, ["r", "true", "found", "with nothing left out"])
    return pd.DataFrame(rows).T


def settings() -> pd.DataFrame:
    """Choose prior weight, markers and standard errors on all bulk studies but one, and score that one."""
    cases, rows = dict(real_cases()), {}
    for prior, markers, errors in product([5, 10, 20, 40], [14, 30, 60], [1, 2, 3]):
        with (
            mock.patch.object(stages, "PRIOR_WEIGHT", prior),
            mock.patch.multiple(profiles, MARKERS=markers, PAIR_MARKERS=markers // 2, STANDARD_ERRORS=errors),
        ):
            rows[prior, markers, errors] = pd.concat({name: case.run() for name, case in cases.items()})
    scores = pd.DataFrame(rows).T.swaplevel(axis=1)
    study, chosen = {name: name.split("-")[0] for name in cases}, {}
    for name in cases:
        best = scores["rmse"][[other for other in cases if study[other] != study[name]]].mean(axis=1).idxmin()
        chosen[f"{name} {tuple(map(int, best))}"] = scores.loc[best].xs(name, level=1)
    means = pd.DataFrame({metric: scores[metric].mean(axis=1) for metric in ("rmse", "r")})
    spread = means.agg(["min", "median", "max"]).add_suffix(f" of all {len(means)} settings' means", axis=0)
    return pd.concat([with_mean(chosen), spread])


if __name__ == "__main__":
    main(__doc__, [real, retina, across_studies, across_donors, calibration, intervals, unexplained, settings])
