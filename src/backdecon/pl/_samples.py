"""What plots say about a result: its key, its unreliable types and the groups of its samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from mudata import MuData

from backdecon._core.types import Labels
from backdecon._store.slots import modality
from backdecon._tables.labels import read_labels, renamed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNRELIABLE = "†"
UNRELIABLE_NOTE = f"{UNRELIABLE} Its differences between samples are unreliable"
NO_GROUP = "NA"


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
