"""Read again what a stored call read, and refuse if it has changed since."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from mudata import MuData

from backdecon._core.messages import listed
from backdecon._core.types import Floats, Ints
from backdecon._reference.merging import in_order
from backdecon._reference.reference import Reference
from backdecon._store.reading import StoredResult, recorded_rows
from backdecon._store.record import arguments_of, differ

from .inputs import Inputs, read_bulk_inputs, read_inputs


def reopen_inputs(
    mdata: MuData, key: str, record: Mapping[str, Any], sc_mod: str | None, bulk_mod: str, *, bulk_only: bool = False
) -> Inputs:
    """Read the modalities and layers that a call used. `sc_mod` serves if the cells' modality was renamed since."""
    arguments = arguments_of(record)
    sources: dict[str, Any] = {"bulk_layer": arguments.get("bulk_layer"), "bulk_mod": bulk_mod}
    sources["sc_mod"] = sc_mod or arguments.get("sc_mod", "sc")
    inputs = (
        read_bulk_inputs(mdata, **sources) if bulk_only else read_inputs(mdata, layer=arguments.get("layer"), **sources)
    )
    if "bulk" in record["digests"]:
        rows = recorded_rows(inputs.bulk, record)
        if (changed := (rows < 0) | differ(inputs.sample_digests(), record["digests"]["bulk"][rows])).any():
            raise changed_since(key, record, f"The values of the samples {listed(inputs.bulk.obs_names[changed])}")
    return inputs


def reopen(mdata: MuData, stored: StoredResult, sc_mod: str | None, bulk_mod: str) -> tuple[Inputs, Reference]:
    """Return a result's bulk and reference, on all shared genes and with the types in the result's order.

    A result that used nothing in the MuData, as from `signature=` or a reference-free method, gets its own signature.
    The samples that the result left out are flagged in the inputs.
    """
    key, record, arguments = stored.key, stored.record, stored.arguments
    inputs = reopen_inputs(mdata, key, record, sc_mod, bulk_mod, bulk_only=not record["from_modality"])
    genes, signature = stored_signature(inputs, stored)
    if not record["from_modality"]:
        own = Reference.of_signature(np.maximum(signature, 0), inputs.genes[genes], stored.known_types)
        reference = inputs.in_bulk_units(own)
    else:
        keys = {name: arguments.get(name) for name in ("donor_key", "state_key")}
        reference = inputs.reference(arguments.get("groupby"), **keys)
        _check_reference(inputs, reference, stored, genes)
        reference = in_order(reference, [name for name in stored.known_types if name in reference.types])
    if "cell_size" in record:
        sizes = dict(zip(stored.known_types, record["cell_size"], strict=False))
        reference = replace(reference.with_sizes(sizes), size_source=record.get("size_source", ""))
    return replace(inputs, flags=stored.flags()), reference.with_malignant(stored.malignant)


def stored_signature(inputs: Inputs, stored: StoredResult) -> tuple[Ints, Floats]:
    """Return the positions among the shared genes of those that a result used, and its signature on them."""
    signature = stored.signature()
    signature = signature[~signature.index.duplicated()]
    rows = signature.index.get_indexer(inputs.bulk.var_names)
    is_used = (rows >= 0) & (inputs.match.bulk_columns >= 0)
    genes, first = np.unique(inputs.match.bulk_columns[is_used], return_index=True)
    return genes, signature.to_numpy()[rows[is_used][first]]


def changed_since(key: str, record: Mapping[str, Any], what: str) -> ValueError:
    """Word the refusal."""
    return ValueError(
        f"{what} have changed since the result {key!r} was made, so it no longer describes them. "
        f"Run `bd.tl.{record['function']}` again."
    )


def _check_reference(inputs: Inputs, reference: Reference, stored: StoredResult, genes: Ints) -> None:
    digests, groupby = stored.record["digests"], stored.arguments.get("groupby")
    if not set(reference.types) <= set(stored.known_types) or len(reference.types) != len(
        digests.get("reference", stored.known_types)
    ):
        what = f"The types, which are now {listed(reference.types, 10)} and were {listed(stored.known_types, 10)},"
        raise changed_since(stored.key, stored.record, what)
    if "reference" in digests and differ(inputs.profile_digests(reference, genes), digests["reference"]).any():
        is_relabelled = "labels" in digests and digests["labels"] != inputs.label_digest(groupby)
        what = f"The cells or their labels in {groupby!r}" if is_relabelled else "The reference's values or genes"
        raise changed_since(stored.key, stored.record, what)
