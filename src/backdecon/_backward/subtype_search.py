"""The paper's search for the map between the cells' subtypes and the bulk's."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from backdecon._core.types import Floats, Ints

from .comparison import Candidate
from .evidence import Evidence
from .tables import floored

IMPOSSIBLE = -1e300


class Side(NamedTuple):
    """The cells' or the samples' subtypes, in two parts. Either is -1 where it is missing."""

    free: Ints
    """The part that is to be mapped, such as the brain region."""
    fixed: Ints
    """The part that both sides name alike, such as the diagnosis."""


def search_map(candidates: list[Candidate], evidence: Evidence, cells: Side, samples: Side) -> tuple[Ints, int, int]:
    """Let each candidate vote for its best one-to-one map. Return the winner, its votes and the number of voters."""
    from scipy.optimize import linear_sum_assignment

    voters = [candidate for candidate in candidates if "reference" in candidate.expression.tables] or candidates
    gains = [_gains(candidate, evidence, cells, samples) for candidate in voters]
    votes = Counter(tuple(linear_sum_assignment(gain, maximize=True)[1]) for gain in gains)
    total = np.sum(gains, axis=0)
    winner = max(votes, key=lambda choice: (votes[choice], total[np.arange(len(choice)), choice].sum()))
    return np.array(winner), votes[winner], len(voters)


def _gains(candidate: Candidate, evidence: Evidence, cells: Side, samples: Side) -> Floats:
    """Return the log-likelihood of each subtype of cells under each subtype of samples."""
    fractions = np.nan_to_num(candidate.fractions)
    prior = np.broadcast_to(floored(fractions.mean(axis=0)), (len(cells.free), len(candidate.expression.types)))
    table = candidate.expression.tables.get("reference", candidate.expression.tables["signature"])
    log_likelihood = evidence.explain(table, prior).log_likelihood
    gains = np.zeros((cells.free.max() + 1, samples.free.max() + 1))
    for fixed in np.unique(cells.fixed):
        here = cells.fixed == fixed
        for target in range(gains.shape[1]):
            own = (samples.fixed == fixed) & (samples.free == target)
            if own.any():
                per_cell = logsumexp(log_likelihood[here] + np.log(floored(fractions[own].sum(axis=0))), axis=1)
                gains[:, target] += np.bincount(cells.free[here], per_cell, len(gains))
            else:
                gains[cells.free[here], target] = IMPOSSIBLE
    return gains
