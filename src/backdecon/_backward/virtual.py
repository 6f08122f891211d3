"""Virtual cells drawn from a model, and real cells in the same bins."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Floats, Ints
from backdecon._matrix.blocks import CellBlock

from .comparison import Candidate, Comparison
from .dropout import entry_probabilities, faded
from .ranks import N_BINS, Edges, bins_of
from .tables import composition, diluted

VALUES_PER_DRAW = 250_000


class Recipe(NamedTuple):
    """All that it takes to draw cells from a model. Bin 0 is for zeros, where the model keeps them apart."""

    composition: Floats
    """Subtypes x types."""
    probabilities: Floats
    """Genes x (1 + bins) x types."""

    def draw(self, subtypes: Ints, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Draw a type for a cell of each of these subtypes, then its bin of each gene. Returns both."""
        types = (rng.random((len(subtypes), 1)) >= self.composition.cumsum(axis=1)[subtypes, :-1]).sum(axis=1)
        n_genes = len(self.probabilities)
        bins = np.empty((len(types), n_genes), np.uint8)
        for k, thresholds in enumerate(self.probabilities.cumsum(axis=1)[:, :-1].T.astype(np.float32, order="C")):
            cells = np.flatnonzero(types == k)
            for rows in np.array_split(cells, 1 + len(cells) * n_genes // VALUES_PER_DRAW):
                uniform = rng.random((len(rows), 1, n_genes), np.float32)
                bins[rows] = (uniform >= thresholds).sum(axis=1, dtype=np.uint8)
        return types, bins


class ChosenModel(NamedTuple):
    """A candidate, and its row of scores under one table."""

    candidate: Candidate
    scores: pd.Series

    def recipe(self, comparison: Comparison, zero_share: Floats | None) -> Recipe:
        """Describe the model as it was scored. `zero_share` is each gene's, if zeros are drawn apart."""
        split, groups = comparison.split, comparison.markers.cat.codes.to_numpy(int)
        table = self.candidate.expression.tables[self.scores["table"]]
        shares = composition(diluted(self.candidate.fractions, split, self.scores.get("purity", 1)), split)
        if zero_share is None:
            return Recipe(shares, _by_gene(table, groups))
        overall = shares[split.subtypes.codes[split.held_out]].mean(axis=0)
        sharp = entry_probabilities(table, overall, groups, zero_share, self.scores["dropout"])
        return Recipe(shares, faded(sharp, zero_share, self.scores["contrast"]))


def choose_model(comparison: Comparison, model: str | None, table: str | None) -> ChosenModel:
    """Look a model up, by default the reported one, under this table or else its best."""
    candidate, scores = comparison.candidate(model), comparison.ranking.scores
    if table is not None and table not in candidate.expression.tables:
        raise KeyError(
            f"The model {candidate.model!r} has no table {table!r}, only {listed(candidate.expression.tables)}."
        )
    rows = scores[scores["table"].isin([table] if table else list(candidate.expression.tables))]
    own = rows[rows["model"] == candidate.model]
    # The estimator that is reported when nothing can be ranked may not have been scored. It shares the best's table.
    return ChosenModel(candidate, (own if len(own) else rows).iloc[0])


def _by_gene(table: Floats, groups: Ints) -> Floats:
    """Give each gene its group's table, in which zeros belong to the first bin."""
    return np.pad(table, ((0, 0), (0, 0), (1, 0))).transpose(0, 2, 1)[groups]


def real_bins(block: CellBlock, edges: Edges, *, zeros_apart: bool) -> Ints:
    """Return cells x genes, numbered like the bins of virtual cells."""
    counts = block.counts
    bins = np.full(counts.shape, 0 if zeros_apart else 1, np.uint8)
    bins[np.repeat(np.arange(len(bins)), np.diff(counts.indptr)), counts.indices] = 1 + bins_of(block, edges)
    return bins


def as_ranks(bins: Ints, zero_share: Floats | None) -> Floats:
    """Return the highest rank of each bin. Given the genes' shares of zeros, the bins are those of the non-zeros."""
    below = np.float32(0) if zero_share is None else zero_share.astype(np.float32)
    ranks = bins * ((1 - below) / N_BINS)
    ranks += below
    ranks *= bins > 0
    return ranks
