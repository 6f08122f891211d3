"""Write slots under a key: a rerun replaces its own whole, and nothing else is ever overwritten.

Each object keeps a ledger in ``uns["backdecon"]`` of the slots that each key wrote.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

from backdecon._core.messages import listed

LEDGER = "backdecon"
FORMAT_VERSION = 2
ROWS = "backdecon"
"""The table in the bulk's ``.obsm`` that tells, for each row, its sample and the call behind each key."""
PER_SAMPLE = ("proportions", "lower", "upper", "noise", "flag")
"""Every name that a result's arrays can have in ``.obsm``, before its key."""

Container: TypeAlias = AnnData | MuData


def modality(mdata: MuData, name: str, argument: str) -> AnnData:
    """Return a modality, for the argument of that name."""
    if not isinstance(mdata, MuData):
        raise TypeError(f"Expected a MuData, found {type(mdata).__name__}. Make one with `bd.pp.combine(adata, bulk)`.")
    if name not in mdata.mod:
        advice = f"Name one with `{argument}=`."
        if argument == "sc_mod" and len(mdata.mod) == 1:
            advice = "This call needs cells or a reference. Pair the bulk with them: `bd.pp.combine(reference, bulk)`."
        raise KeyError(f"The MuData has no modality {name!r}, only {listed(mdata.mod)}. {advice}")
    return mdata.mod[name]


def check_name(key: str) -> None:
    """Refuse a key that could not be saved. Those that start with an underscore are the package's own."""
    if not isinstance(key, str) or not re.fullmatch(r"[^\W_][\w +.-]*", key) or key == LEDGER:
        raise ValueError(f"{key!r} cannot be a key. Use letters, digits, spaces and `_+-.`, and not {LEDGER!r} itself.")


def check_writable(key: str, container: Container, slots: Iterable[str]) -> None:
    """Refuse if one of the slots, such as ``"obs/x"``, holds something that was not written under this key."""
    if container.is_view and (isinstance(container, MuData) or container.isbacked):
        raise ValueError(
            "Results cannot be stored in a view of a MuData or of a backed AnnData. "
            "Select on the AnnData objects and pass those to `bd.pp.combine`."
        )
    own = _own_slots(key, container)
    for slot in slots:
        attribute, name = slot.split("/")
        if slot not in own and name in getattr(container, attribute):
            raise ValueError(
                f"`.{attribute}[{name!r}]` already holds something else, which would be lost. Rename or delete it"
                + ("." if key.startswith("_") else ", or store the result under another key.")
            )


def write(key: str, container: Container, slots: Mapping[str, Any], record: Mapping[str, Any] | None = None) -> None:
    """Replace all that `key` stored in this object, and its record in the ledger."""
    current = ledger(container)
    written, records = dict(current.get("slots", {})), dict(current.get("records", {}))
    if not slots and record is None and key not in (*written, *records):
        return
    stale = _own_slots(key, container) - set(slots)
    written.pop(key, None)
    records.pop(key, None)
    if slots:
        written[key] = np.array(list(slots), dtype=object)
    if record is not None:
        records[key] = {**record, "run": 1 + max((other["run"] for other in records.values()), default=0)}
    # Assigning to the top level of `.uns` turns a view into a copy; changing it deeper down would reach the parent.
    container.uns[LEDGER] = {"format_version": FORMAT_VERSION, "slots": written, "records": records}
    for slot in stale:
        attribute, name = slot.split("/")
        if name in getattr(container, attribute):
            del getattr(container, attribute)[name]
    for slot, value in slots.items():
        attribute, name = slot.split("/")
        getattr(container, attribute)[name] = value


def _own_slots(key: str, container: Container) -> set[str]:
    written = ledger(container).get("slots", {})
    if key in written or not isinstance(container, AnnData) or key not in container.obsm.get(ROWS, ()):
        return set(written.get(key, ()))
    # Joining AnnData objects drops the ledger, but keeps the results and the mark in each row.
    return {f"obsm/{name}_{key}" for name in PER_SAMPLE} | {f"varm/signature_{key}"}


def ledger(container: Container) -> Mapping[str, Any]:
    """Return what was stored in this object."""
    return checked_version(container.uns[LEDGER]) if LEDGER in container.uns else {}


def checked_version(stored: Mapping[str, Any]) -> Mapping[str, Any]:
    """Refuse what a later version stored in a format that this one does not know."""
    if stored["format_version"] > FORMAT_VERSION:
        raise ValueError(
            f"These results have format {stored['format_version']}, and this version reads up to {FORMAT_VERSION}. "
            "Upgrade backdecon."
        )
    return stored


def storable_frame(values: np.ndarray, index: pd.Index, types: Iterable[str]) -> pd.DataFrame:
    """Make a frame whose column names HDF5 and zarr can use as paths. The true names are kept in the record."""
    columns: list[str] = []
    for name in types:
        column = name.replace("/", "∕").replace("\\", "⧵")
        while column in (*columns, "_index", "zarr.json", index.name) or column.startswith((".", "__")):
            column = f"type {column}"
        columns.append(column)
    return pd.DataFrame(values, index=index, columns=columns)
