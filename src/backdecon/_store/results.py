"""One method's result, and how it is written: on the bulk for all to see, and in the MuData that made it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy.sparse import csr_array

from backdecon._core.fractions import Fraction
from backdecon._core.types import Floats, Ints

from .shared_columns import keep_writable
from .slots import ROWS, Container, check_name, check_writable, ledger, storable_frame, write

SAMPLE_IDS = "_sample"
OWN_COPY = "_result "
"""Several MuData may hold one bulk, whose slots show the latest result. Each keeps its own under this prefix."""
UNKNOWN = "unknown"
"""The last column of a result that was made with ``unknown=True``. It has no profile and no cell size."""


class Flag(IntEnum):
    """Why a sample has no fractions. The numbers are stored."""

    NONE = 0
    FAILED = 1
    FOREIGN = 2
    EMPTY = 3
    UNFITTED = 4


FLAGS: dict[int, str] = {
    Flag.FAILED: "the library failed, with a small part of the other samples' reads",
    Flag.FOREIGN: "the reference's types make up little of the sample, as in another tissue",
    Flag.EMPTY: "all the genes that the method uses are zero",
    Flag.UNFITTED: "the method found no fractions",
}


@dataclass(frozen=True, kw_only=True)
class Result:
    """Fractions, and the profiles that go with them."""

    method: str
    types: list[str]
    fractions: Floats
    """Samples x types; each row sums to one, but that of a flagged sample is NaN."""
    fraction: Fraction
    genes: Ints
    """The positions among the shared genes of those that were used."""
    signature: Floats
    """Those genes x types, without `UNKNOWN`."""
    own_signature: bool = False
    """Whether the method fitted `signature` itself."""
    reference_free: bool = False
    """Whether it did so without seeing a reference."""
    cell_size: Floats | None = None
    """The sizes that relate RNA fractions to cell fractions, where they are known."""
    size_source: str = ""
    per_sample: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Further arrays with a row per sample, such as ``"lower"`` and ``"upper"``, for ``obsm["<name>_<key>"]``."""
    loadings: Callable[[csr_array], Floats] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)


def check_key(key: str, mdata: MuData, bulk: AnnData, sc: AnnData | None, *, is_comparison: bool = False) -> None:
    """Refuse, before any fitting, a key whose result could not be stored."""
    check_name(key)
    check_writable(key, bulk, [f"obsm/proportions_{key}", f"varm/signature_{key}"])
    check_writable(key, mdata, [f"uns/{key}"] if is_comparison else [])
    if sc is not None:
        check_writable(key, sc, [f"obs/{key}_type", f"obsm/{key}_posterior"] if is_comparison else [])


def sample_ids(bulk: AnnData, digests: Floats) -> Floats:
    """Return a number for each sample, which stays with its row when samples are renamed, sorted or selected."""
    known = bulk.obsm[ROWS][SAMPLE_IDS].to_numpy() if ROWS in bulk.obsm else np.full(bulk.n_obs, np.nan)
    if not np.isnan(known).any() and len(np.unique(known)) == len(known):
        return known
    names = pd.util.hash_array(bulk.obs_names.to_numpy(object), categorize=False)
    return ((names ^ pd.util.hash_array(digests[:, 0])) >> np.uint64(12)).astype(float)


def mark_rows(bulk: AnnData, ids: Floats, calls: Mapping[str, float]) -> None:
    """Note in each row which sample it is, and which call wrote its slots under each key."""
    before = {name: own.to_numpy() for name, own in bulk.obsm[ROWS].items()} if ROWS in bulk.obsm else {}
    bulk.obsm[ROWS] = pd.DataFrame(before | {SAMPLE_IDS: ids, **calls}, index=bulk.obs_names)


def store_result(
    key: str,
    mdata: MuData,
    result: Result | None,
    record: Mapping[str, Any],
    bulk_columns: Ints,
    *,
    cell_slots: Mapping[str, Any] | None = None,
    comparison: Mapping[str, Any] | None = None,
) -> list[str]:
    """Replace all that is stored under `key`, and return the slots written. A comparison may have no result.

    `bulk_columns` is each of the bulk's genes' position among the shared genes.
    """
    bulk, sc = mdata.mod[record["parameters"]["bulk_mod"]], mdata.mod.get(record["parameters"]["sc_mod"])
    keep_writable(mdata)  # columns may have come since `pp.combine`, or the object from a file
    record, bulk_slots, own_copy = {**record, "call": 0.0}, {}, {}
    if result is not None:
        tables = {"proportions": result.fractions, **result.per_sample}
        record.update(_described(result), call=_call_id(tables.values()))
        n_profiles = result.signature.shape[1]
        profiles = np.full((bulk_columns.max() + 2, n_profiles), np.nan)  # the extra row is for unmatched genes
        profiles[result.genes] = result.signature
        profiles = profiles[bulk_columns]
        for name, table in tables.items():
            is_by_type = table.shape == result.fractions.shape
            bulk_slots[f"obsm/{name}_{key}"] = (
                storable_frame(table, bulk.obs_names, result.types) if is_by_type else table
            )
        bulk_slots[f"varm/signature_{key}"] = storable_frame(profiles, bulk.var_names, result.types[:n_profiles])
        used = ~np.isnan(profiles[:, 0])
        own_copy = {"per_sample": {name: table.copy() for name, table in tables.items()}, "signature": profiles[used]}
        own_copy["genes"] = bulk.var_names.to_numpy(object)[used]

    changes: dict[str, tuple[Container, dict[str, Any], Mapping[str, Any] | None]] = {
        "bulk": (bulk, bulk_slots, record),
        "mdata": (mdata, {}, None) if comparison is None else (mdata, {f"uns/{key}": comparison}, {}),
    }
    if sc is bulk:  # the bulk was scored as if it were cells
        bulk_slots.update(cell_slots or {})
    elif sc is not None:
        changes["sc"] = (sc, dict(cell_slots or {}), None)
    for container, slots, _ in changes.values():
        check_writable(key, container, slots)
    for change in changes.values():
        write(key, *change)
    mark_rows(bulk, record["samples"], {key: record["call"]})
    write(OWN_COPY + key, mdata, {}, {**ledger(bulk)["records"][key], **own_copy})
    return [f"{name}.{slot.replace('/', '[', 1)}]" for name, (_, slots, _) in changes.items() for slot in slots]


def _described(result: Result) -> dict[str, Any]:
    return {
        "method": result.method,
        "fraction": result.fraction,
        "types": np.array(result.types, dtype=object),
        "details": dict(result.details),
        **({} if result.cell_size is None else {"cell_size": result.cell_size, "size_source": result.size_source}),
    }


def _call_id(tables: Iterable[np.ndarray]) -> float:
    """Tell results apart by their values. A float survives being joined with missing values."""
    digest = blake2b(digest_size=6)
    for table in tables:
        digest.update(np.ascontiguousarray(table).data)
    return float(int.from_bytes(digest.digest()))
