"""Hypotheses about cells without labels: what the user states, and what the search proposes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from backdecon._core.messages import listed, logger
from backdecon._core.types import Bools, Floats
from backdecon._tables.checks import pattern_levels
from backdecon.tl._basis import Basis

from .comparison import Candidate
from .hypotheses import NAMED, Grid, Hypothesis, of_levels
from .pattern_search import propose_patterns
from .scoring import Trial

Hypotheses: TypeAlias = str | pd.DataFrame | Sequence[str | pd.DataFrame] | Mapping[str, str | pd.DataFrame]

SEARCH = "search"
N_PROPOSALS = 3


@dataclass(frozen=True)
class Stated:
    """The hypotheses that need no cells, and whether to search for more."""

    grid: Grid
    hypotheses: dict[str, Hypothesis]
    search: bool

    def with_proposals(self, trial: Trial, learning: Bools, seed: int) -> "Stated":
        """Add the search's best patterns, found on these cells."""
        cells = np.flatnonzero(learning & trial.counts.is_filled)
        patterns = propose_patterns(_group_scores(trial)[cells], N_PROPOSALS, np.random.default_rng(seed))
        if not patterns:
            logger.info("The search found no types that stand apart in these gene groups")
        proposed = {
            f"{SEARCH} {place + 1}": of_levels(self.grid, levels, [self._describe(column) for column in levels.T])
            for place, (_, levels) in enumerate(patterns)
        }
        return replace(self, hypotheses=self.hypotheses | proposed)

    def bases(self, trial: Trial) -> list[tuple[Basis, Candidate]]:
        """Return each hypothesis's signature for the methods, and its tables for the score."""
        genes, bases = trial.markers.genes, []
        for name, hypothesis in self.hypotheses.items():
            signature = self.grid.signature(hypothesis)
            template = trial.template(hypothesis.types, signature, self.grid.table(hypothesis), name)
            bases.append((Basis(genes, np.arange(len(genes)), hypothesis.types, signature), template))
        return bases

    def tables(self) -> dict[str, pd.DataFrame]:
        """Return the hypotheses' patterns and the bulk's grid, as long tables."""
        words = np.array(["down", "neutral", "up"], dtype=object)
        groups = self.grid.groups.names
        patterns = [
            (name, group, cell_type, words[level + 1])
            for name, hypothesis in self.hypotheses.items()
            for group, row in zip(groups, hypothesis.levels, strict=True)
            for cell_type, level in zip(hypothesis.types, row, strict=True)
        ]
        grid = pd.MultiIndex.from_product([groups, self.grid.subtypes], names=["gene_group", "subtype"]).to_frame(False)
        grid = grid.assign(level=words[self.grid.levels.ravel() + 1]).astype("category")
        return {
            "patterns": pd.DataFrame(
                patterns, columns=["hypothesis", "gene_group", "cell_type", "level"], dtype="category"
            ),
            "grid": grid.assign(mean_rank=self.grid.mean_ranks.ravel()),
        }

    def _describe(self, levels: np.ndarray) -> str:
        parts = zip(self.grid.groups.names, levels, strict=True)
        return " ".join(f"{name}{'+' if level > 0 else '−'}" for name, level in parts if level) or "all neutral"


def state(hypotheses: Hypotheses | None, grid: Grid) -> Stated:
    """Build and check the hypotheses. A search alone is joined by the paper's three, for comparison."""
    if len(grid.groups.names) < 2:
        raise ValueError(f"Hypotheses need two or more gene groups, found only {listed(grid.groups.names)}.")
    named: dict[str, str | pd.DataFrame]
    if isinstance(hypotheses, Mapping):
        named = {str(name): hypothesis for name, hypothesis in hypotheses.items()}
    else:
        given = [hypotheses] if isinstance(hypotheses, str | pd.DataFrame) else list(hypotheses or [])
        named = {item if isinstance(item, str) else f"H{place + 1}": item for place, item in enumerate(given)}
    stated = {name: item for name, item in named.items() if not (isinstance(item, str) and item == SEARCH)}
    if "" in stated:
        raise ValueError("A hypothesis needs a name, and one is empty.")
    built = {name: _build(name, item, grid) for name, item in (stated or {name: name for name in NAMED}).items()}
    return Stated(grid, built, search=len(stated) < len(named))


def no_types(trial: Trial) -> Candidate:
    """Return the baseline in which all cells are of one kind."""
    table = trial.counted_table(np.zeros(len(trial.counts.counts), int), 1)
    template = trial.template(["all cells"], trial.bulk.mean(axis=1, keepdims=True), table)
    return replace(template, model="no types", tables={"reference": table})


def _build(name: str, hypothesis: str | pd.DataFrame, grid: Grid) -> Hypothesis:
    if not isinstance(hypothesis, pd.DataFrame):
        if hypothesis not in NAMED:
            raise ValueError(f"There is no hypothesis {hypothesis!r}. Use {listed([*NAMED, SEARCH])} or a DataFrame.")
        return NAMED[hypothesis](grid)
    levels = pattern_levels(hypothesis, f"The hypothesis {name!r}")
    if set(levels.index) != set(grid.groups.names):
        raise ValueError(
            f"The hypothesis {name!r} needs the gene groups {listed(grid.groups.names, 10)} as rows, "
            f"and has {listed(levels.index, 10)}."
        )
    return of_levels(grid, levels.loc[grid.groups.names].to_numpy(), list(levels.columns))


def _group_scores(trial: Trial) -> Floats:
    """Return cells x groups: the mean over a group's genes of the cell's level, relative to that of all cells."""
    (sums, _, totals), markers = trial.cells.totals(), trial.markers
    weights = np.zeros((len(sums), len(markers.names)))
    weights[np.arange(len(sums)), markers.codes] = totals.sum() / np.maximum(sums, 1e-12) / markers.sizes[markers.codes]
    projected = trial.cells.project(partial(_weighted, np.column_stack([weights, np.ones(len(sums))])))
    # Against the total, one group's rise would lower all others. So the other genes are the measure, if they can be.
    sizes = totals - projected[:, -1] * (sums.sum() < totals.sum() / 2)
    return projected[:, :-1] / np.maximum(sizes, 0.1 * totals + 1e-12)[:, None]


def _weighted(weights: Floats, counts: sparse.csr_array) -> Floats:
    return counts @ weights
