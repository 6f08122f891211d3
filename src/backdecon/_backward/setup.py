"""What `backward` and `score` read before any cell: the subtypes, the donors and the user's markers."""

from dataclasses import dataclass

import numpy as np

from backdecon._core.messages import logger
from backdecon._core.types import Bools, GeneGroups, Ints, Labels, Seed
from backdecon._inputs.cell_labels import read_donors
from backdecon._inputs.gene_groups import Markers, given_groups
from backdecon._inputs.inputs import Inputs
from backdecon._methods.run import draw_seed
from backdecon._tables.subtypes import SubtypeKey

from .linking import SubtypeLink, SubtypeMap, read_link
from .split import split_cells, split_donors


@dataclass(frozen=True)
class Setup:
    """The terms of a comparison."""

    inputs: Inputs
    link: SubtypeLink
    donors: Labels | None
    markers: GeneGroups | None
    """None if they are yet to be selected."""
    seed: int

    def hold_out(self, types: Ints) -> Bools:
        """Choose the half of the cells that is scored: by donor where that is possible."""
        rng, subtypes = np.random.default_rng(self.seed), self.link.cells.codes
        if self.donors is not None:
            held_out = split_donors(types, subtypes, self.donors.codes, rng)
            if held_out is not None:
                return held_out
            logger.info(
                "Splitting by cell: no split by donor has every subtype on both sides and every type to learn from"
            )
        return split_cells(types, subtypes, rng)


def read_setup(
    inputs: Inputs,
    *,
    labelled: bool,
    subtype_key: SubtypeKey,
    subtype_map: SubtypeMap,
    markers: Markers | None,
    donor_key: str | None,
    rng: Seed,
) -> Setup:
    """Read and check the terms."""
    link, donors = read_link(inputs, subtype_key, subtype_map), read_donors(inputs.single_cells, donor_key)
    return Setup(inputs, link, donors, given_groups(inputs, markers, labelled=labelled), draw_seed(rng))
