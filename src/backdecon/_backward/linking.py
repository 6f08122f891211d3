"""Link the cells' subtypes to the bulk's: by name, by the user's map, or by a search."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._core.types import Bools, Ints, Labels, as_list
from backdecon._inputs.inputs import Inputs
from backdecon._tables.subtypes import SubtypeKey, link, mapped, read_subtypes

from .comparison import Candidate
from .evidence import Evidence
from .subtype_search import Side, search_map

SubtypeMap = Mapping[Any, Any] | Literal["search"] | None


@dataclass(frozen=True)
class SubtypeLink:
    """Both sides' subtypes."""

    cells: Labels
    own_samples: Labels
    """The samples' subtypes before any were merged."""
    samples: Ints | None = None
    """Each sample's position among the cells' subtypes; None until the search has found it."""
    sides: tuple[Side, Side] | None = None

    def resolve(self, candidates: list[Candidate], evidence: Evidence, voting: Bools) -> Ints:
        """Return `samples`, searching on these cells if need be."""
        if self.sides is None:
            assert self.samples is not None
            return self.samples
        cells, samples = self.sides
        rows = np.flatnonzero(voting & (self.cells.codes >= 0))
        if np.setdiff1d(cells.free[self.cells.codes >= 0], cells.free[rows]).size:
            raise ValueError("Some subtypes have too few cells for the search. Give `subtype_map` as a dict.")
        targets, votes, n_voters = search_map(candidates, evidence.take(rows), Side(*(p[rows] for p in cells)), samples)
        positions, found = np.full(len(samples.free), -1), {}
        for subtype, name in enumerate(self.cells.names):
            cell = np.argmax(self.cells.codes == subtype)
            own = (samples.free == targets[cells.free[cell]]) & (samples.fixed == cells.fixed[cell])
            if not own.any():
                raise ValueError(
                    f"No map gives the cells of subtype {name!r} any samples. Give `subtype_map` as a dict."
                )
            positions[own], found[name] = subtype, self.own_samples.names[self.own_samples.codes[own.argmax()]]
        logger.info(f"{votes} of {n_voters} models prefer subtype_map={found}")
        return positions


def read_link(inputs: Inputs, subtype_key: SubtypeKey, subtype_map: SubtypeMap) -> SubtypeLink:
    """Read and check both sides' subtypes."""
    cells, samples = read_subtypes(inputs.single_cells, subtype_key, "cells"), inputs.sample_subtypes(subtype_key)
    if isinstance(subtype_map, str):
        if subtype_map != "search" or subtype_key is None:
            raise ValueError(f"`subtype_map` must be a dict, or 'search' with a `subtype_key`; found {subtype_map!r}.")
        return SubtypeLink(cells, samples, sides=_sides(inputs, as_list(subtype_key)))
    cells, merged = mapped(cells, samples, subtype_map)
    kept, codes = np.unique(np.where(merged.codes < 0, -1, samples.codes), return_inverse=True)
    own_samples = Labels(codes - int(kept[0] < 0), [samples.names[code] for code in kept if code >= 0])
    return SubtypeLink(cells, own_samples, link(cells, merged))


def _sides(inputs: Inputs, keys: list[str]) -> tuple[Side, Side]:
    """Search over the columns whose values differ between the sides, or over all if none does."""

    def read(columns: list[str]) -> tuple[Labels, Labels]:
        return read_subtypes(inputs.single_cells, columns, "cells"), inputs.sample_subtypes(columns)

    free_keys = [
        key for key in keys for cells, samples in [read([key])] if set(cells.names) - set(samples.names)
    ] or keys
    free, fixed = read(free_keys), read([key for key in keys if key not in free_keys])
    if len(free[0].names) > len(free[1].names):
        raise ValueError(
            f"The search gives each subtype of cells its own subtype of samples, but the cells have "
            f"{listed(free[0].names)} and the bulk only {listed(free[1].names)}. Give `subtype_map` as a dict."
        )
    fixed_samples = np.append(pd.Index(fixed[0].names).get_indexer(fixed[1].names), -1)[fixed[1].codes]
    return Side(free[0].codes, fixed[0].codes), Side(free[1].codes, fixed_samples)
