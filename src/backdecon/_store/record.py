"""The record of a call: its arguments in a form that files can hold, and digests of the data that it read."""

import json
from collections.abc import Collection, Mapping
from functools import cache
from hashlib import blake2b
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from backdecon._core.types import Bools, Floats, Labels

CHECKSUM_TOLERANCE = 2e-6
"""Above what single precision and the order of a sum can change."""


def record_call(function: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Start a record. Call this first, while a random generator is still in the state in which it was given."""
    parameters = {name: _encode(value) for name, value in arguments.items()}
    return {"function": function, "version": _version(), "parameters": parameters}


def arguments_of(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a call's arguments. A function or a whole data set comes back as its description."""
    return {name: _decode(value) for name, value in record["parameters"].items()}


def same_argument(value: object, stored: object) -> bool:
    """Tell whether an argument equals one from `arguments_of`, be it a list, a tuple or an array."""
    return repr(_decode(_encode(value))) == repr(stored)


def checksums(matrix: Any, genes: pd.Index) -> Floats:
    """Digest each row of rows x genes, whatever its scale and the order of the genes."""
    hashes = pd.util.hash_array(genes.to_numpy(object), categorize=False)
    weights = np.column_stack([hashes >> np.uint64(32), hashes % np.uint64(2**32), np.full(len(genes), 2**32)]) / 2**32
    weights[:, :2] -= 0.5  # centred, so that rounding errors do not add up
    sums = matrix @ weights.astype(np.result_type(matrix.dtype, np.float32))
    return sums[:, :2].astype(float) / np.where(sums[:, 2:] == 0, 1, sums[:, 2:])


def differ(now: Floats, then: Floats) -> Bools:
    """Tell which rows' `checksums` have changed."""
    return np.abs(now - then).max(axis=1) > CHECKSUM_TOLERANCE


def label_digest(labels: Labels) -> str:
    """Digest the cells' labels in their order, whatever the order of the categories."""
    ranks = np.append(np.argsort(np.argsort(labels.names)), -1).astype(np.int16)
    return blake2b(ranks[labels.codes].tobytes() + "\n".join(sorted(labels.names)).encode(), digest_size=16).hexdigest()


@cache
def _version() -> str:
    return version("backdecon")


def _encode(value: Any) -> Any:
    """Keep a scalar as it is, and turn anything else into a dict of text and arrays."""
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, pd.DataFrame):
        columns = [own.to_numpy() if own.dtype.kind in "biuf" else own.astype(object) for _, own in value.items()]
        return {"index": _encode(value.index), "columns": _encode(value.columns), "table": _encode(columns)}
    if isinstance(value, Mapping | pd.Series):
        return {"keys": _encode(list(value.keys())), "values": _encode([item for _, item in value.items()])}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size > 100:
        return {"array": value.copy()}
    if isinstance(value, np.random.Generator):
        return {"description": json.dumps(value.bit_generator.state, default=np.ndarray.tolist)}
    if isinstance(value, Collection) and not hasattr(value, "obs"):
        items = value.tolist() if hasattr(value, "tolist") else list(value)
        if not all(isinstance(item, str) for item in items):
            items = [_encode(item) for item in items]
        if any(isinstance(item, dict) for item in items):
            return {"items": {str(place): item for place, item in enumerate(items)}}
        return {"list": json.dumps(items, ensure_ascii=False)}
    name = getattr(value, "__qualname__", None)
    return {"description": f"{value.__module__}.{name}" if name else str(value)}


def _decode(stored: Any) -> Any:
    if not isinstance(stored, Mapping):
        return stored.item() if isinstance(stored, np.generic) else stored
    if "table" in stored:
        table = pd.DataFrame(dict(enumerate(_decode(stored["table"]))), index=range(len(_decode(stored["index"]))))
        return table.set_axis(_decode(stored["index"])).set_axis(_decode(stored["columns"]), axis=1)
    if "keys" in stored:
        keys = [tuple(key) if isinstance(key, list) else key for key in _decode(stored["keys"])]
        return dict(zip(keys, _decode(stored["values"]), strict=True))
    if "items" in stored:
        return [_decode(stored["items"][str(place)]) for place in range(len(stored["items"]))]
    return json.loads(stored["list"]) if "list" in stored else stored.get("array", stored.get("description"))
