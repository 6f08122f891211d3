"""The parts of a comparison of models: what the model ranks, and what is stored."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from backdecon._core.result import Fraction
from backdecon._core.types import Bools, Floats, Ints, Labels

Zeros = Literal["include", "exclude", "dropout"]

BASELINE = "baseline"
ENSEMBLE = "ensemble"


@dataclass(frozen=True, kw_only=True)
class Design:
    """Which cells are scored, and against which samples."""

    subtypes: Labels
    """The cells' subtypes."""
    sample_subtypes: Ints
    """Each sample's position in those names; -1 if its subtype has no cells."""
    held_out: Bools
    """The cells that are scored. Nothing is learnt from them."""
    types: Labels | None = None
    donors: Labels | None = None


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A deconvolution, as a model of the cells."""

    model: str
    method: str
    hypothesis: str = ""
    types: list[str]
    fractions: Floats
    """Samples x types."""
    fraction: Fraction
    signature: Floats
    """Markers x types."""
    own_signature: bool = False
    tables: dict[str, Floats]
    """P(bin | group, type) as groups x types x bins: the ``"signature"`` table, and perhaps the ``"reference"`` one."""


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """How well the candidates explain the scored cells."""

    scores: pd.DataFrame
    """A row per model and table, best first."""
    assignments: Ints
    """Scored cells x those rows: a position in the model's types."""
    can_rank: bool
    """Whether the best candidate beats its baselines."""
    is_clear: bool
    """Whether it does so by more than chance."""
    resampled: Literal["cells", "donors"]

    @property
    def best(self) -> pd.Series:
        """The first row that is no baseline."""
        return self.scores[self.scores["method"] != BASELINE].iloc[0]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All that is needed to report on a comparison, and to add to it."""

    design: Design
    samples: pd.Index
    markers: pd.Series
    """Each marker's group, as a categorical indexed by gene."""
    zeros: Zeros
    zero_grid: pd.DataFrame
    """The zero rule's z-scores, gene groups x cell types or subtypes."""
    fingerprint: str
    """Identifies the binned cells and the bulk, so that only like is compared with like."""
    cell_order: str
    """Identifies the cells' names and their order, since cells are stored by position."""
    templates: list[Candidate]
    """For the labelled cells or for each hypothesis, its signature and tables, with equal fractions."""
    candidates: list[Candidate]
    ranking: Ranking
    seed: int
    cell_size: Floats | None = None
    reported: Candidate | None = None
    """The model whose fractions are reported, refitted on all cells."""
    temperature: float = np.nan
    patterns: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Each hypothesis's ``hypothesis``, ``gene_group``, ``cell_type`` and ``level``."""
    grid: pd.DataFrame = field(default_factory=pd.DataFrame)
    """For hypotheses, the bulk's ``gene_group``, ``subtype``, ``mean_rank`` and ``level``."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each method that did not run, or failed."""
    parameters: dict[str, Any] = field(default_factory=dict)
