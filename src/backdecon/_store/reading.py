"""Find a stored result, and make sure that its record describes the rows that it is read for."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.fractions import convert
from backdecon._core.intervals import Uncertainty
from backdecon._core.messages import listed
from backdecon._core.types import Floats, Ints

from .migrations import upgraded_record
from .record import arguments_of
from .results import OWN_COPY, SAMPLE_IDS, Flag
from .slots import ROWS, ledger, modality, storable_frame


@dataclass(frozen=True)
class StoredResult:
    """A result, for the samples that the bulk has now."""

    key: str
    record: Mapping[str, Any]
    bulk: AnnData
    is_displaced: bool = False
    """Whether another MuData has since written over the bulk's slots, so that the record's own copy is read."""

    @property
    def types(self) -> list[str]:
        """The true names of the columns."""
        return list(self.record["types"])

    @property
    def known_types(self) -> list[str]:
        """Those of them that have a profile: all but the unknown."""
        return self.types[:-1] if self.arguments.get("unknown") else self.types

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The arguments of the call."""
        return arguments_of(self.record)

    @property
    def malignant(self) -> Any:
        """The malignant types, be they named by the call or by its reference; None if there are none."""
        read = self.record.get("read", {})
        return read.get("malignant") if "reference_kind" in read else self.arguments.get("malignant")

    def per_sample(self, name: str) -> np.ndarray | None:
        """Return ``"proportions"`` or another array with a row per sample, if the method gave it."""
        if self.is_displaced:
            table = self.record["per_sample"].get(name)
            return None if table is None else table[recorded_rows(self.bulk, self.record)]
        table = self.bulk.obsm.get(f"{name}_{self.key}")
        return self._by_name(table, self.bulk.obs_names, self.types) if isinstance(table, pd.DataFrame) else table

    def table(self, name: str = "proportions") -> pd.DataFrame:
        """Return samples x types of ``"proportions"``, ``"lower"`` or ``"upper"``."""
        if (values := self.per_sample(name)) is None:
            maker = "a calibration" if self.record["function"] == "calibrate" else self.record["method"]
            raise KeyError(f"The result {self.key!r} has no {name} bounds: {maker} gives no intervals.")
        frame = pd.DataFrame(values, index=self.bulk.obs_names.copy(), columns=self.types)
        frame.attrs = {"fraction": self.record["fraction"]}
        if self.record["fraction"] == "cell" and self.record.get("size_source"):
            frame.attrs["size_source"] = self.record["size_source"]
        if source := self.record["parameters"].get("calibrated_on"):
            frame.attrs["calibrated_on"] = source
        return frame

    def undivided(self) -> list[list[str]]:
        """Return the sets of types of which only the sum was measured."""
        groups = pd.Series(self.known_types).groupby(self.record["details"].get("groups", self.known_types))
        return [list(names) for _, names in groups if len(names) > 1]

    def flags(self) -> Ints:
        """Return why each sample has no fractions, or zero."""
        flags = self.per_sample("flag")
        if flags is None:
            return np.where(self.table().isna().any(axis=1), Flag.UNFITTED, Flag.NONE)
        return np.asarray(flags).ravel().astype(int)

    def uncertainty(self) -> Uncertainty:
        """Return what gives the interval of any sum of types."""
        details, noise = self.record["details"], self.per_sample("noise")
        if noise is None:
            raise KeyError(f"The result {self.key!r} has no intervals of sums. Run `bd.tl.deconvolve` with 'robust'.")
        return Uncertainty(details["relative_covariance"], details["absolute_covariance"], np.asarray(noise).ravel())

    def rna_fractions(self) -> Floats:
        """Return the shares of each sample's RNA, in the columns of `table`. A flagged sample's are NaN."""
        fractions = self.table().to_numpy()
        if self.record["fraction"] == "cell" and "cell_size" in self.record:
            return convert(fractions, "cell", "rna", self.record["cell_size"])
        return fractions

    def signature(self) -> pd.DataFrame:
        """Return the genes x types that were used or fitted, with the bulk's gene names."""
        genes = self.bulk.var_names
        if self.is_displaced:
            signature = pd.DataFrame(self.record["signature"], list(self.record["genes"]), self.known_types, copy=True)
            return signature[signature.index.isin(genes)].rename_axis(genes.name)
        values = self._by_name(self.bulk.varm[f"signature_{self.key}"], genes, self.known_types)
        return pd.DataFrame(values, genes.copy(), self.known_types).dropna()

    def _by_name(self, stored: pd.DataFrame, index: pd.Index, types: list[str]) -> np.ndarray:
        """Select by name, since some versions of anndata accept a frame in any order."""
        columns = storable_frame(np.empty((0, len(types))), stored.index[:0], types).columns
        rows = stored if stored.index.equals(index) else stored.loc[index]
        return rows[columns].to_numpy(copy=True)


def stored_results(mdata: MuData, bulk_mod: str) -> dict[str, StoredResult]:
    """Return the results by key: those that the bulk brought along, and then the MuData's own, the latest last.

    A comparison that named no winner is among them, with no ``"method"`` in its record.
    """
    bulk = modality(mdata, bulk_mod, "bulk_mod")
    results = {}
    for key, record in _in_order(bulk).items():
        if "parameters" in record and ("method" not in record or f"proportions_{key}" in bulk.obsm):
            results[key] = StoredResult(key, upgraded_record(record), bulk)
    for name, own in _in_order(mdata).items():
        key = name.removeprefix(OWN_COPY)
        if key == name or key not in results or own["parameters"]["bulk_mod"] != bulk_mod:
            continue
        if recorded_rows(bulk, own).min(initial=0) >= 0:
            is_displaced = results.pop(key).record.get("call") != own["call"]
            results[key] = StoredResult(key, own, bulk, is_displaced)
    return results


def result_keys(mdata: MuData, bulk_mod: str) -> list[str]:
    """Return the keys of the results that have fractions, the latest last."""
    return [key for key, stored in stored_results(mdata, bulk_mod).items() if "method" in stored.record]


def find_result(mdata: MuData, key: str | None, bulk_mod: str) -> StoredResult:
    """Return the result under a key; without one, the latest."""
    results, bulk = stored_results(mdata, bulk_mod), mdata.mod[bulk_mod]
    asked = next(reversed(results), None) if key is None else key
    calls = bulk.obsm[ROWS].drop(columns=SAMPLE_IDS) if ROWS in bulk.obsm else pd.DataFrame()
    for name in calls if asked is None else calls.columns.intersection([asked]):
        is_recorded = name in results and (results[name].is_displaced or "call" not in results[name].record)
        is_recorded = is_recorded or (name in results and (calls[name] == results[name].record["call"]).all())
        if not is_recorded and f"proportions_{name}" in bulk.obsm:
            raise KeyError(
                f"The result {name!r} has no record that holds for all samples, as after joining bulks that were "
                "deconvolved apart. Run `bd.tl.deconvolve` on the joined bulk, so that all samples are treated alike."
            )
    if not results:
        raise KeyError("No result is stored. Run `bd.tl.deconvolve` or `bd.tl.backward` first.")
    if asked not in results:
        raise KeyError(f"No result is stored under {key!r}. The keys are {listed(result_keys(mdata, bulk_mod), 20)}.")
    if "method" not in results[asked].record:
        raise KeyError(
            f"The comparison {asked!r} named no winner, so it reports no fractions. "
            "Take one of the models in `bd.get.scores` with `model=`."
        )
    return results[asked]


def recorded_rows(bulk: AnnData, record: Mapping[str, Any]) -> Ints:
    """Return each sample's row at the time of a call, or -1 if the call has not seen it."""
    if ROWS not in bulk.obsm:
        return np.full(bulk.n_obs, -1)
    return pd.Index(record["samples"]).get_indexer(bulk.obsm[ROWS][SAMPLE_IDS])


def _in_order(container: AnnData | MuData) -> dict[str, Mapping[str, Any]]:
    return dict(sorted(ledger(container).get("records", {}).items(), key=lambda item: item[1]["run"]))
