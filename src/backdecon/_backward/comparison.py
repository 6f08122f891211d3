"""The parts of a comparison of models: what the model ranks, and what is stored."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from backdecon._core.fractions import Fraction
from backdecon._core.types import BASELINE, ENSEMBLE, Bools, Floats, Ints, Labels
from backdecon._validation.verdict import ensemble_fractions, find_model

Zeros = Literal["include", "exclude", "dropout"]


@dataclass(frozen=True, kw_only=True)
class Split:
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
class ExpressionModel:
    """What the cells of each type look like, by the labelled cells, a hypothesis or a method's own signature."""

    types: list[str]
    signature: Floats
    """Markers x types."""
    tables: dict[str, Floats]
    """P(bin | group, type) as groups x types x bins: the ``"signature"`` table, and perhaps the ``"reference"`` one."""
    hypothesis: str = ""
    own_signature: bool = False


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """A model of the cells: how many there are of each type, and what they look like."""

    model: str
    method: str
    fractions: Floats
    """Samples x types."""
    fraction: Fraction
    expression: ExpressionModel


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
    baselines: list[Candidate]
    """Equal fractions, and one composition for all samples, for the labels or for each hypothesis."""

    @property
    def best(self) -> pd.Series:
        """The first row that is no baseline."""
        return self.scores[self.scores["method"] != BASELINE].iloc[0]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All that is needed to report on a comparison, and to add to it."""

    split: Split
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
    expressions: list[ExpressionModel]
    """That of the labelled cells, or those of the hypotheses."""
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
    record: Mapping[str, Any] = field(default_factory=dict)
    """Of the call that started it."""

    def candidate(self, name: str | None) -> Candidate:
        """Look a model up. Without a name, take the reported one, or else the best."""
        if name is None and self.reported is not None:
            return self.reported
        models = {candidate.model: candidate for candidate in (*self.candidates, *self.ranking.baselines)}
        return find_model(models, self.ranking.best["model"] if name is None else name)

    def ensemble(self) -> Candidate:
        """Average the models by their weights, taking the reported one as it was refitted on all cells."""
        weights = self.ranking.scores.query("weight > 0").set_index("model")["weight"]
        refitted = {} if self.reported is None else {self.reported.model: self.reported}
        members = [refitted.get(model) or self.candidate(model) for model in weights.index]
        fractions = ensemble_fractions([member.fractions for member in members], weights.tolist())
        return replace(members[weights.argmax()], model=ENSEMBLE, fractions=fractions)
