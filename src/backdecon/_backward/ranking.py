"""Score the candidates and their baselines on the held-out cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from backdecon._core.messages import progress
from backdecon._core.types import BASELINE, Floats, Ints

from .bootstrap import Bootstrap
from .comparison import Candidate, Comparison, Ranking, Split
from .evidence import Evidence
from .likelihood import Likelihood
from .tables import composition, count_parameters, diluted

INTERVAL = (0.025, 0.975)
TIE = 0.1
"""A difference of log-likelihoods that the tolerance of the pooled baseline's fit could account for."""
PURITIES = (1.0, 0.8, 0.6, 0.4, 0.2)
"""A signature from the bulk takes mixed samples for pure types, which exaggerates fractions by an unknown factor."""


@dataclass(frozen=True)
class _Scored:
    """One model under one table."""

    candidate: Candidate
    table: str
    row: dict[str, Any]
    replicates: Floats
    """The BIC of each bootstrap replicate."""
    assigned: Ints

    @property
    def bic(self) -> float:
        return self.row["bic"]

    @property
    def family(self) -> tuple[str, str]:
        return self.candidate.expression.hypothesis, self.table


class _Scorer:
    """The held-out cells, sorted by subtype."""

    def __init__(self, evidence: Evidence, split: Split, rng: np.random.Generator) -> None:
        cells = np.flatnonzero(split.held_out)
        self.order = np.argsort(split.subtypes.codes[cells], kind="stable")
        self.cells = cells[self.order]
        self.split, self.evidence = split, evidence.take(self.cells)
        self.subtypes, self.n_subtypes = split.subtypes.codes[self.cells].astype(int), len(split.subtypes.names)
        donors = None if split.donors is None else split.donors.codes[self.cells].astype(int)
        self.bootstrap = Bootstrap(self.subtypes, donors, split.sample_subtypes, rng)
        self.fits_purity = evidence.uses_prior and split.types is None
        self._shared: dict[bytes, Likelihood] = {}

    def likelihood(self, candidate: Candidate, table: str) -> Likelihood:
        """Explain the cells by a table, once for all the candidates that share it."""
        key = candidate.expression.tables[table].tobytes()
        if key in self._shared:
            return self._shared[key]
        explained = self.evidence.explain(
            candidate.expression.tables[table], composition(candidate.fractions, self.split)[self.subtypes]
        )
        likelihood = Likelihood(explained, self.subtypes, self.n_subtypes)
        if not self.evidence.uses_prior and not (table == "signature" and candidate.expression.own_signature):
            self._shared[key] = likelihood
        return likelihood

    def score(self, candidate: Candidate, table: str, likelihood: Likelihood, shares: Floats | None = None) -> _Scored:
        """Score a candidate, or the given shares in place of its composition."""
        fractions, purity = None, np.nan
        if shares is None:
            purity = self._purity(candidate, likelihood)
            fractions = diluted(candidate.fractions, self.split, purity)
            shares = composition(fractions, self.split)
        marginal = likelihood.marginal(shares)
        total, n_cells = float(marginal.per_cell.sum()), len(self.cells)
        n_params = count_parameters(self.n_subtypes, *candidate.expression.tables[table].shape[:2])
        bic = total - n_params / 2 * np.log(n_cells)
        best_total = max(likelihood.best_total, total)
        row = {
            "model": candidate.model,
            "method": candidate.method,
            "hypothesis": candidate.expression.hypothesis,
            "n_types": len(candidate.expression.types),
            "table": table,
            "log_likelihood": total,
            "n_params": n_params,
            "bic": bic,
            **self._against_labels(candidate.expression.types, likelihood, shares, marginal.assigned),
            "expression_per_cell": best_total / n_cells,
            "composition_per_cell": (total - best_total) / n_cells,
        }
        if self.evidence.uses_prior:
            row.update(dropout=likelihood.dropout, contrast=likelihood.contrast, purity=purity)
        assigned = np.empty(n_cells, np.uint8)
        assigned[self.order] = marginal.assigned
        return _Scored(candidate, table, row, bic + self.bootstrap.deviations(marginal, fractions), assigned)

    def baselines(self, anchor: _Scored) -> list[_Scored]:
        """Score equal fractions, and one composition for all subtypes, under the anchor's table."""
        likelihood = self.likelihood(anchor.candidate, anchor.table)
        choices = {
            "equal": np.full_like(likelihood.pooled, 1 / len(anchor.candidate.expression.types)),
            "pooled": likelihood.pooled,
        }
        suffix = f" {anchor.candidate.expression.hypothesis}".rstrip()
        scored = []
        for name, shares in choices.items():
            fractions = np.tile(shares[0], (len(anchor.candidate.fractions), 1))
            baseline = replace(
                anchor.candidate, model=name + suffix, method=BASELINE, fractions=fractions, fraction="cell"
            )
            scored.append(self.score(baseline, anchor.table, likelihood, shares))
        return scored

    def _purity(self, candidate: Candidate, likelihood: Likelihood) -> float:
        if not self.fits_purity:
            return 1.0
        choices = [composition(diluted(candidate.fractions, self.split, purity), self.split) for purity in PURITIES]
        return PURITIES[np.argmax([likelihood.marginal(shares).per_cell.sum() for shares in choices])]

    def _against_labels(self, names: list[str], likelihood: Likelihood, shares: Floats, assigned: Ints) -> dict:
        if self.split.types is None:
            return {}
        positions = np.array([names.index(name) if name in names else -1 for name in self.split.types.names])
        types = positions[self.split.types.codes[self.cells]]
        joint = likelihood.joint(shares, types) if types.min() >= 0 else np.nan
        return {"accuracy": float(np.mean(assigned == types)), "joint_log_likelihood": joint}


def rank(candidates: list[Candidate], evidence: Evidence, split: Split, rng: np.random.Generator) -> Ranking:
    """Rank by BIC, and say which differences are beyond chance. Baselines may be among the candidates."""
    scorer = _Scorer(evidence, split, rng)
    scored = [
        scorer.score(candidate, table, scorer.likelihood(candidate, table))
        for candidate in progress(candidates, "Scoring models")
        for table in candidate.expression.tables
    ]

    def place(entry: _Scored) -> tuple[bool, float]:
        # Labelled cells give the better table. Only with zeros excluded can another outscore it, and by ignoring them.
        return split.types is not None and entry.table != "reference", -entry.bic

    contenders = sorted((entry for entry in scored if entry.candidate.method != BASELINE), key=place)
    best = contenders[0]

    # A family's baselines use the table that its methods share, unless the overall best brought its own.
    anchors: dict[tuple[str, str], _Scored] = {}
    for entry in sorted(contenders, key=lambda entry: entry is not best and entry.candidate.expression.own_signature):
        anchors.setdefault(entry.family, entry)
    rivals = [entry for entry in scored if entry.candidate.method == BASELINE]
    for anchor in anchors.values():
        baselines = scorer.baselines(anchor)
        scored += baselines
        rivals += baselines if anchor is best else []
    is_clear = all(np.quantile(best.replicates - rival.replicates, INTERVAL[0]) > TIE for rival in rivals)
    # A model that chose its purity on these cells can edge past a baseline by chance, so it must win clearly.
    can_rank = is_clear if scorer.fits_purity else all(best.bic - rival.bic > TIE for rival in rivals)

    scored.sort(key=place)
    given = {candidate.model for candidate in candidates}
    added = {entry.candidate.model: entry.candidate for entry in reversed(scored) if entry.candidate.model not in given}
    return Ranking(
        scores=_table(scored, contenders),
        assignments=np.column_stack([entry.assigned for entry in scored]),
        can_rank=can_rank,
        is_clear=is_clear,
        resampled=scorer.bootstrap.resampled,
        baselines=list(added.values()),
    )


def scored_composition(comparison: Comparison, candidate: Candidate) -> Floats:
    """Return a model's P(type | subtype), at the purity with which it scored best."""
    scores = comparison.ranking.scores
    purities = scores["purity"][scores["model"] == candidate.model] if "purity" in scores else []
    return composition(diluted(candidate.fractions, comparison.split, next(iter(purities), 1)), comparison.split)


def _table(scored: list[_Scored], contenders: list[_Scored]) -> pd.DataFrame:
    """Add each row's distance from the best of its kind of table, and its weight in the ensemble."""
    leaders = {entry.table: entry for entry in reversed(contenders)}
    leader_of = [leaders.get(entry.table, contenders[0]) for entry in scored]
    gaps = np.array([entry.replicates - leader.replicates for entry, leader in zip(scored, leader_of, strict=True)])
    lower, upper = np.quantile(gaps, INTERVAL, axis=1)

    best = contenders[0]
    members = [
        entry
        for entry in contenders
        if entry.family == best.family and entry.candidate.expression.types == best.candidate.expression.types
    ]
    # Averaging over the replicates keeps a lead that is within the noise from taking all the weight.
    weights = softmax([entry.replicates for entry in members], axis=0).mean(axis=1)
    weight_of = {id(entry): weight for entry, weight in zip(members, weights, strict=True)}
    return pd.DataFrame([entry.row for entry in scored]).assign(
        distance=[entry.bic - leader.bic for entry, leader in zip(scored, leader_of, strict=True)],
        distance_lower=lower,
        distance_upper=upper,
        tied_with_best=upper >= 0,
        weight=[weight_of.get(id(entry), 0.0) for entry in scored],
    )
