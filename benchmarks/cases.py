"""The real bulks with measured fractions, each with a reference. docs/accuracy.md describes the folder."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import anndata as ad
import pandas as pd
from mudata import MuData
from sections import data_path

import backdecon as bd


class Measured(NamedTuple):
    """A cohort's measured fractions, and the measured type that each of the reference's belongs to."""

    truth: pd.DataFrame
    type_map: pd.Series

    @classmethod
    def read(cls, truth: str, type_map: object) -> "Measured":
        """Read both tables; without a map, the types have the same names."""
        table = pd.read_csv(data_path(truth), index_col=0).rename(index=str)
        names = table.columns.to_series()
        if isinstance(type_map, str):
            names = pd.read_csv(data_path(type_map), index_col=0)["truth_type"]
        table = table[table.columns.intersection(names).difference(["Other", "Other cells", "Unknown"])]
        return cls(table[table.sum(axis=1) > 0], names)

    def accuracy(self, mdata: MuData, key: str = "robust") -> pd.Series:
        """Return a result's RMSE, and its mean correlation within the types."""
        return bd.tl.evaluate(mdata, self.truth, results=key, type_map=self.type_map).loc[key, ["rmse", "r"]]

    def scores(self, mdata: MuData) -> pd.DataFrame:
        """Add each model's real error to the scores of a cross-validation, and drop the baselines."""
        scores = bd.get.scores(mdata).query("method != 'baseline'").set_index("model")
        results = {model: bd.get.proportions(mdata, model=model) for model in scores.index}
        return scores.join(bd.tl.evaluate(mdata, self.truth, results=results, type_map=self.type_map))


class Case(NamedTuple):
    """A real bulk with a reference, and the arguments that a user would give."""

    name: str
    group: str
    mdata: MuData
    arguments: dict[str, Any]
    measured: Measured

    def run(self) -> pd.Series:
        """Deconvolve by the default method, and return its accuracy."""
        bd.tl.deconvolve(self.mdata, **self.arguments)
        return self.measured.accuracy(self.mdata)


def cases(*groups: str, fewest_samples: int = 1) -> Iterator[Case]:
    """Read the cases of these groups, or of all."""
    for row in pd.read_csv(data_path("cases.csv")).itertuples():
        if groups and row.group not in groups:
            continue
        bulk, path = ad.read_h5ad(data_path(row.bulk)), data_path(row.reference)
        if bulk.n_obs < fewest_samples:
            continue
        arguments = {"fraction": row.fraction, "malignant": None if pd.isna(row.malignant) else row.malignant}
        if path.suffix == ".csv":
            reference = bd.pp.reference(pd.read_csv(path, index_col=0).rename(index=str))
        else:
            reference, arguments = ad.read_h5ad(path), arguments | {"groupby": "cell_type"}
        measured = Measured.read(row.truth, row.type_map)
        yield Case(row.case, row.group, bd.pp.combine(reference, bulk), arguments, measured)
