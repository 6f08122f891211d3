"""What plots say about a result: its key, its name and the groups of its samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from mudata import MuData

from backdecon._backward.storage import ranking_key
from backdecon._core.types import Labels
from backdecon._store.reading import find_result
from backdecon._store.slots import modality
from backdecon._tables.labels import read_labels, renamed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNRELIABLE = "†"
UNRELIABLE_NOTE = f"{UNRELIABLE} Its differences between samples are unreliable"
NO_GROUP = "NA"


def result_title(mdata: MuData, key: str | None, model: str | None, bulk_mod: str) -> tuple[str, str]:
    """Return the key of a result or of a model's comparison, and a title that names the method."""
    if model is None:
        stored = find_result(mdata, key, bulk_mod)
        key, model = stored.key, stored.record["method"]
    else:
        key = ranking_key(mdata, key)
    return key, key if key == model else f"{model} ({key})"


def name_result(drawn: Axes, given: object, key: str) -> None:
    """Write in the corner of a figure of our own which result it shows."""
    if given is None:
        footnote(drawn, f"Result: {key}")


def footnote(drawn: Axes, text: str) -> None:
    """Write in the corner of the figure."""
    drawn.figure.supxlabel(text, x=0.995, ha="right", size="small", color="dimgrey")


def sample_groups(mdata: MuData, groupby: str | None, bulk_mod: str) -> Labels:
    """Return every sample's group: one for all without `groupby`, and one more for samples without a value."""
    obs = modality(mdata, bulk_mod, "bulk_mod").obs
    if groupby is None:
        return Labels(np.zeros(len(obs), int), ["all"])
    codes, names = read_labels(obs, groupby, argument="groupby", of="bulk")
    return renamed(Labels(np.where(codes < 0, len(names), codes), [*names, NO_GROUP]))
