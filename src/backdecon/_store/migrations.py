"""Bring what earlier versions stored up to the present format, as it is read."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .record import record_call

_REFERENCE_FREE = ("nmf", "deconf_original", "deconf_fast")


def upgraded_record(record: Mapping[str, Any], function: str | None = None) -> Mapping[str, Any]:
    """Fill in a record of format 1, which had no digests and described lists and dicts in a line of JSON."""
    if "function" in record:
        return record
    arguments = dict(record["parameters"])
    for name in {"markers", "subtype_key", "subtype_map", "cell_size", "methods", "n_types"} & set(arguments):
        if str(arguments[name]).startswith(("[", "{")):
            with suppress(ValueError):  # a long one was cut off
                arguments[name] = json.loads(arguments[name])
    function = function or ("backward" if "level_threshold" in arguments else "deconvolve")
    is_free = record.get("method") in _REFERENCE_FREE or (function == "deconvolve" and "n_types" in arguments)
    return {
        **record,
        **record_call(function, arguments),
        "version": "0.1.0",
        "digests": {},
        "from_modality": "groupby" in arguments and not is_free,
    }
