"""The subtypes that link cells to bulk samples."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, logger
from backdecon._core.types import Ints, Labels

from .labels import read_joint_labels, read_name_map, renamed

SubtypeKey = str | Sequence[str] | None


def read_subtypes(adata: AnnData, key: SubtypeKey, of: str) -> Labels:
    """Read one side's subtypes."""
    keys = [key] if isinstance(key, str) else list(key or [])
    subtypes = read_joint_labels(adata.obs, keys, argument="subtype_key", of=of)
    if not subtypes.names:
        raise ValueError(f"subtype_key={key!r} is missing for all of the {of}.")
    return subtypes


def mapped(cells: Labels, samples: Labels, subtype_map: Mapping[Any, Any] | None) -> tuple[Labels, Labels]:
    """Rename the subtypes of either side. Those mapped to None are dropped."""
    new_names = read_name_map(subtype_map, dict.fromkeys(cells.names + samples.names), "subtype_map")
    return renamed(cells, new_names), renamed(samples, new_names)


def link(cells: Labels, samples: Labels) -> Ints:
    """Return each sample's position among the cells' subtypes, or -1. Every subtype of cells needs samples."""
    if not cells.names:
        raise ValueError("`subtype_map` drops every subtype of the cells, so that none is left to score.")
    if orphans := [name for name in cells.names if name not in samples.names]:
        n_cells = np.isin(cells.codes, [cells.names.index(name) for name in orphans]).sum()
        raise ValueError(
            f"{n_cells:,} cells have the subtypes {listed(orphans)}, which no bulk sample has; the bulk has "
            f"{listed(samples.names, 10)}. Map them with `subtype_map={{{orphans[0]!r}: {samples.names[0]!r}}}`, "
            f"drop them with `subtype_map={{{orphans[0]!r}: None}}`, or pass `subtype_map='search'`."
        )
    positions = np.append(pd.Index(cells.names).get_indexer(samples.names), -1)[samples.codes]
    if n_unlinked := np.count_nonzero(positions < 0):
        logger.info(f"{n_unlinked:,} samples have no cells of their subtype, so they are deconvolved and not scored")
    if n_unknown := np.count_nonzero(cells.codes < 0):
        logger.info(f"{n_unknown:,} cells have no subtype, so they are typed and not scored")
    return positions
