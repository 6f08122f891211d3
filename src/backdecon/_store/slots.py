"""Write slots under a key: a rerun replaces its own whole, and nothing else is ever overwritten.

Each object keeps a ledger in ``uns["backdecon"]`` of the slots that each key wrote.
"""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData

LEDGER = "backdecon"
FORMAT_VERSION = 1

Container: TypeAlias = AnnData | MuData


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
    own = set(ledger(container).get("slots", {}).get(key, ()))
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
    stale = set(written.pop(key, ())) - set(slots)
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


def storable_parameters(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Keep the arguments of a call: scalars as they are, and a short description of anything else."""
    return {
        name: value if isinstance(value, str | int | float) else describe(value)
        for name, value in parameters.items()
        if value is not None
    }


def describe(value: object) -> str:
    """Describe an argument in a line."""
    return json.dumps(value, default=_plain, skipkeys=True, ensure_ascii=False)[:500]


def _plain(value: Any) -> Any:
    if isinstance(value, pd.DataFrame):
        return f"table of {value.shape[0]} x {value.shape[1]}"
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__name__", type(value).__name__)
