"""Find a stored comparison, whether it ranked its models by the cells or by held-out genes."""

from collections.abc import Mapping
from typing import Any

from mudata import MuData

from backdecon._backward.comparison import Comparison
from backdecon._backward.storage import unpack
from backdecon._core.messages import listed
from backdecon._store.slots import checked_version, ledger
from backdecon._validation.ranking import CrossValidation, is_cross_validation


def comparison_keys(mdata: MuData) -> list[str]:
    """Return the keys of the stored comparisons, the latest last."""
    records = ledger(mdata).get("records", {})
    return sorted((key for key in records if key in mdata.uns and key[0] != "_"), key=lambda key: records[key]["run"])


def backward_keys(mdata: MuData) -> list[str]:
    """Return the keys of those that have models of the cells."""
    return [key for key in comparison_keys(mdata) if not is_cross_validation(mdata.uns[key])]


def comparison_key(mdata: MuData, key: str | None) -> str:
    """Check the key of a comparison. Without one, return that of the latest, which need not be the latest result."""
    keys = comparison_keys(mdata)
    if not keys:
        raise KeyError("No comparison is stored. Run `bd.tl.cross_validate` or `bd.tl.backward` first.")
    if key is not None and key not in keys:
        raise KeyError(f"No comparison is stored under {key!r}. The keys are {listed(keys, 20)}.")
    return keys[-1] if key is None else key


def backward_key(mdata: MuData, key: str | None) -> str:
    """Check the key of a comparison that has models of the cells. Without one, return that of the latest."""
    keys = backward_keys(mdata)
    key = comparison_key(mdata, keys[-1] if key is None and keys else key)
    if key not in keys:
        raise KeyError(
            f"{key!r} is a cross-validation, which has no models of the cells. Run `bd.tl.backward` for this."
        )
    return key


def find_comparison(mdata: MuData, key: str | None) -> Mapping[str, Any]:
    """Return a comparison as it is stored; without a key, the latest."""
    return checked_version(mdata.uns[comparison_key(mdata, key)])


def read_comparison(mdata: MuData, key: str | None) -> Comparison | CrossValidation:
    """Return a comparison of either kind; without a key, the latest."""
    stored = find_comparison(mdata, key)
    return CrossValidation.unpack(stored) if is_cross_validation(stored) else unpack(stored)


def read_backward(mdata: MuData, key: str | None) -> Comparison:
    """Return a comparison that has models of the cells; without a key, the latest."""
    return unpack(find_comparison(mdata, backward_key(mdata, key)))
