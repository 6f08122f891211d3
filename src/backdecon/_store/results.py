"""Store and retrieve one method's fractions and signature."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.messages import listed
from backdecon._core.result import Estimate
from backdecon._inputs.inputs import Inputs

from .slots import Container, check_name, check_writable, ledger, storable_frame, storable_parameters, write


def check_key(key: str, mdata: MuData, inputs: Inputs, *, is_comparison: bool = False) -> None:
    """Refuse, before any fitting, a key whose result could not be stored."""
    check_name(key)
    check_writable(key, inputs.bulk, [f"obsm/proportions_{key}", f"varm/signature_{key}"])
    check_writable(key, mdata, [f"uns/{key}"] if is_comparison else [])
    if inputs.sc is not None:
        check_writable(key, inputs.sc, [f"obs/{key}_type", f"obsm/{key}_posterior"] if is_comparison else [])


def store_estimate(
    key: str,
    mdata: MuData,
    inputs: Inputs,
    estimate: Estimate | None,
    parameters: Mapping[str, Any],
    *,
    cell_slots: Mapping[str, Any] | None = None,
    comparison: Mapping[str, Any] | None = None,
) -> list[str]:
    """Replace all that is stored under `key`, and return the slots written. A comparison may have no estimate."""
    bulk_slots, cell_slots = {}, dict(cell_slots or {})
    record: dict[str, Any] = {"parameters": storable_parameters(parameters)}
    if estimate is not None:
        bulk_slots = _bulk_slots(key, inputs, estimate)
        record.update(method=estimate.method, fraction=estimate.fraction, details=dict(estimate.details))
        record["types"] = np.array(estimate.types, dtype=object)
        if estimate.cell_size is not None:
            record["cell_size"] = estimate.cell_size
        if estimate.loadings is not None:
            cell_slots[f"obsm/X_{key}"] = inputs.cells.select(estimate.genes).project(estimate.loadings)

    changes: dict[str, tuple[Container, dict[str, Any], Mapping[str, Any] | None]] = {
        "bulk": (inputs.bulk, bulk_slots, record),
        "mdata": (mdata, {}, None) if comparison is None else (mdata, {f"uns/{key}": comparison}, {}),
    }
    if inputs.sc is inputs.bulk:  # the bulk was scored as if it were cells
        bulk_slots.update(cell_slots)
    elif inputs.sc is not None:
        changes["sc"] = (inputs.sc, cell_slots, None)
    for container, slots, _ in changes.values():
        check_writable(key, container, slots)
    for change in changes.values():
        write(key, *change)
    return [f"{name}.{slot.replace('/', '[', 1)}]" for name, (_, slots, _) in changes.items() for slot in slots]


def _bulk_slots(key: str, inputs: Inputs, estimate: Estimate) -> dict[str, Any]:
    profiles = np.full((len(inputs.genes) + 1, len(estimate.types)), np.nan)  # the extra row is for unmatched genes
    profiles[estimate.genes] = estimate.signature
    tables = {"proportions": estimate.fractions}
    if estimate.interval is not None:
        tables["lower"], tables["upper"] = estimate.interval
    samples, genes = inputs.bulk.obs_names, inputs.bulk.var_names
    return {
        **{f"obsm/{name}_{key}": storable_frame(table, samples, estimate.types) for name, table in tables.items()},
        f"varm/signature_{key}": storable_frame(profiles[inputs.match.bulk_columns], genes, estimate.types),
    }


def stored_keys(bulk: AnnData) -> list[str]:
    """Return the keys of the stored results, the latest last."""
    records = ledger(bulk).get("records", {})
    return sorted((key for key in records if f"proportions_{key}" in bulk.obsm), key=lambda key: records[key]["run"])


def find_record(bulk: AnnData, key: str | None) -> tuple[str, Mapping[str, Any]]:
    """Return a result's key and record; without a key, the latest."""
    keys, records = stored_keys(bulk), ledger(bulk).get("records", {})
    results = {name: record for name, record in records.items() if "parameters" in record}
    asked = max(results, key=lambda name: results[name]["run"], default=None) if key is None else key
    if asked in results and "method" not in results[asked]:
        raise KeyError(
            f"The comparison {asked!r} named no winner, so it reports no fractions. "
            "Take one of the models in `bd.get.scores` with `model=`."
        )
    if not keys:
        raise KeyError("No result is stored. Run `bd.tl.deconvolve` or `bd.tl.backward` first.")
    if key is not None and key not in keys:
        raise KeyError(f"No result is stored under {key!r}. The keys are {listed(keys, 20)}.")
    key = keys[-1] if key is None else key
    return key, records[key]


def load_samples_table(bulk: AnnData, key: str | None, table: str = "proportions") -> pd.DataFrame:
    """Return a result's ``"proportions"``, ``"lower"`` or ``"upper"``, with the true type names."""
    key, record = find_record(bulk, key)
    if f"{table}_{key}" not in bulk.obsm:
        raise KeyError(f"The result {key!r} has no {table} bounds: {record['method']} gives no intervals.")
    frame = _with_true_names(bulk.obsm[f"{table}_{key}"], bulk.obs_names, record)
    frame.attrs = {"fraction": record["fraction"]}
    if source := record["parameters"].get("calibrated_on"):
        frame.attrs["calibrated_on"] = source
    return frame


def load_signature(bulk: AnnData, key: str | None) -> pd.DataFrame:
    """Return the genes x types that a result used or fitted, with the bulk's gene names."""
    key, record = find_record(bulk, key)
    return _with_true_names(bulk.varm[f"signature_{key}"], bulk.var_names, record).dropna()


def _with_true_names(stored: pd.DataFrame, index: pd.Index, record: Mapping[str, Any]) -> pd.DataFrame:
    """Select by name, since some versions of anndata accept a frame in any order."""
    types = list(record["types"])
    columns = storable_frame(np.empty((0, len(types))), stored.index[:0], types).columns
    rows = stored if stored.index.equals(index) else stored.loc[index]
    return pd.DataFrame(rows[columns].to_numpy(copy=True), index=index.copy(), columns=types)
