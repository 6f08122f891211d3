"""The small types and the unit that every layer shares."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating]
Ints: TypeAlias = NDArray[np.integer]
Bools: TypeAlias = NDArray[np.bool_]
Seed: TypeAlias = int | np.random.Generator | None

MILLION = 1e6
"""The total to which every cell and every bulk sample is scaled, over all of its genes."""

BASELINE = "baseline"
"""The method of a model that ignores the bulk."""
ENSEMBLE = "ensemble"
EXTERNAL = "external"
"""The method of a result that was made elsewhere."""


def as_list(names: str | Iterable[str] | None) -> list[str]:
    """Read an argument that takes one name, several or none."""
    return [] if names is None else [names] if isinstance(names, str) else list(names)


class Labels(NamedTuple):
    """A label per row."""

    codes: Ints
    """Positions in `names`; -1 where the label is missing."""
    names: list[str]


class GeneGroups(NamedTuple):
    """Genes in groups whose members are taken to behave alike, such as the markers of one cell type."""

    genes: Ints
    """Positions among the shared genes."""
    codes: Ints
    """Each of those genes' position in `names`."""
    names: list[str]

    @classmethod
    def of(cls, genes: Ints, codes: Ints, names: list[str]) -> "GeneGroups":
        """Order the genes by group, and drop the groups that have none."""
        order = np.argsort(codes, kind="stable")
        filled, codes = np.unique(codes[order], return_inverse=True)
        return cls(genes[order], codes, [names[code] for code in filled])

    @property
    def sizes(self) -> Ints:
        """The number of genes in each group."""
        return np.bincount(self.codes)
