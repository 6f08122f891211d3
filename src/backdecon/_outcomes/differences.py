"""Rank tests of each type's fraction between groups of samples."""

from collections.abc import Sequence
from itertools import combinations, product
from math import comb
from typing import NamedTuple

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats, Ints
from backdecon._tables.labels import Labels, as_text, read_joint_labels, read_labels

from .fractions import is_constant, without_dust, zeros_note
from .significance import permutation_p, with_adjusted

MIN_UNTIED = 8
"""With fewer values outside the largest tie expected in a group, the normal approximation makes p-values too small."""


class Design(NamedTuple):
    """Which samples are compared with which."""

    groups: Labels
    reference: str
    strata: Labels
    subjects: Labels | None

    @classmethod
    def of(
        cls, obs: pd.DataFrame, groupby: str, reference: object, within: Sequence[str], pair_key: str | None
    ) -> "Design":
        """Read the design from columns that have no missing values."""
        groups = read_labels(obs, groupby, argument="groupby", of="bulk")
        if len(groups.names) < 2 or len(groups.names) > max(2, len(obs) / 2):
            raise ValueError(
                f"groupby={groupby!r} must split the {len(obs):,} samples into two or more groups of several, found "
                f"{listed(groups.names)}. For a measurement, use `bd.tl.trait_regression`."
            )
        name = groups.names[0] if reference is None else as_text(reference)
        if name not in groups.names:
            raise KeyError(f"reference={reference!r} is not among the groups of {groupby!r}: {listed(groups.names)}.")
        strata = read_joint_labels(obs, within, argument="within", of="bulk")
        subjects = None if pair_key is None else read_labels(obs, pair_key, argument="pair_key", of="bulk")
        return cls(groups, name, strata, subjects)

    def members(self, stratum: str, group: str) -> Ints:
        """Return the rows of a group in a stratum."""
        is_inside = self.strata.codes == self.strata.names.index(stratum)
        return np.flatnonzero(is_inside & (self.groups.codes == self.groups.names.index(group)))

    def rows(self, stratum: str, group: str) -> tuple[Ints, Ints]:
        """Return the rows that are compared, of a group and of the reference group; pairs are in the same order."""
        rows, reference_rows = self.members(stratum, group), self.members(stratum, self.reference)
        return (rows, reference_rows) if self.subjects is None else _paired(rows, reference_rows, self.subjects)


def difference_table(
    fractions: pd.DataFrame, design: Design, *, compositional: bool, rng: np.random.Generator
) -> pd.DataFrame:
    """Compare each group with the reference group, in each stratum."""
    values, paired = without_dust(fractions.to_numpy(float)), design.subjects is not None
    tables = []
    for stratum, group in product(design.strata.names, design.groups.names):
        if group != design.reference:
            x, y = (values[rows] for rows in design.rows(stratum, group))
            about = {"stratum": stratum, "group": group, "reference": design.reference, "type": fractions.columns}
            tests = _compare(x, y, paired, compositional, rng)
            tables.append(pd.DataFrame({**about, "n": len(x), "n_reference": len(y), **tests}))
    table = pd.concat(tables, ignore_index=True)
    if not table["n"].mul(table["n_reference"]).any():
        unit = "subject" if paired else "stratum"
        raise ValueError(f"No {unit} has samples both of {design.reference!r} and of another group.")
    return with_adjusted(table)


def _paired(rows: Ints, reference_rows: Ints, subjects: Labels) -> tuple[Ints, Ints]:
    for side in (rows, reference_rows):
        repeated = np.flatnonzero(np.bincount(subjects.codes[side]) > 1)
        if repeated.size:
            raise ValueError(
                f"The subjects {listed([subjects.names[code] for code in repeated])} have several samples in one "
                "group. Keep one each, or name the column that tells them apart with `within=`."
            )
    _, first, second = np.intersect1d(subjects.codes[rows], subjects.codes[reference_rows], return_indices=True)
    return rows[first], reference_rows[second]


def _compare(x: Floats, y: Floats, paired: bool, compositional: bool, rng: np.random.Generator) -> dict[str, object]:
    """Return the columns of results for two tables of samples x types."""
    columns = ["mean", "mean_reference", "difference", "log2_fold_change", "p_value"]
    if not (len(x) and len(y)):
        reason = "no pairs" if paired else "a group has no samples"
        return {**dict.fromkeys(columns, np.nan), "note": f"not tested: {reason}"}
    both = np.vstack([x, y])
    mean, mean_reference = x.mean(axis=0), y.mean(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.log2(mean / mean_reference)
    zeros = [zeros_note(fraction) for fraction in both.T]
    if compositional:
        is_yardstick = np.isfinite(change) & np.array([not note for note in zeros])
        tails, baseline = _against_majority(x, y, change, is_yardstick, paired, rng)
        change -= baseline
    else:
        tails = _tails(x, y, paired, rng)
    p_values = np.minimum(2 * tails.min(axis=0), 1)

    n_arrangements = 2 ** len(x) if paired else comb(len(both), len(x))
    too_few = "too few samples to reach p < 0.05" if n_arrangements <= 40 else ""
    notes = ["; ".join(filter(None, (note, too_few))) for note in zeros]
    for k, fraction in enumerate(both.T):
        if is_constant(fraction):
            p_values[k], notes[k] = np.nan, f"not tested: {fraction[0]:.3g} in every sample"
        elif np.isnan(p_values[k]):
            notes[k] = "not tested: no other type is present in most samples"
    results = mean, mean_reference, mean - mean_reference, change, p_values
    return {**dict(zip(columns, results, strict=True)), "note": notes}


def _against_majority(
    x: Floats, y: Floats, change: Floats, is_yardstick: Bools, paired: bool, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Test whether each type rose, or fell, against most others; and return the others' median change.

    The ratio of two types ignores what a third does, which a centred log-ratio does not. A share a / (a + b) has
    the ranks of the ratio, and needs no pseudocount for zeros.
    """
    n_types = len(change)
    first, second = np.array(list(combinations(range(n_types), 2)), int).reshape(-1, 2).T
    shares = []
    for side in (x, y):
        total = side[:, first] + side[:, second]
        shares.append(np.divide(side[:, first], total, out=np.full(total.shape, 0.5), where=total > 0))
    pairwise = np.empty((2, n_types, n_types))
    pairwise[:, first, second] = _tails(shares[0], shares[1], paired, rng)
    pairwise[:, second, first] = pairwise[::-1, first, second]

    tails, baseline = np.full((2, n_types), np.nan), np.full(n_types, np.nan)
    for k in range(n_types):
        others = np.flatnonzero(is_yardstick & (np.arange(n_types) != k))
        if others.size:
            tails[:, k] = np.sort(pairwise[:, k, others])[:, len(others) // 2]
            baseline[k] = np.median(change[others])
    return tails, baseline


def _tails(x: Floats, y: Floats, paired: bool, rng: np.random.Generator) -> Floats:
    """Return the p-values of each column being greater in `x`, and of its being less."""
    x, y = x.round(12), y.round(12)  # rounding errors must not break ties
    return _signed_rank_tails((x - y).round(12)) if paired else _rank_sum_tails(x, y, rng)


def _signed_rank_tails(differences: Floats) -> Floats:
    from scipy.stats import wilcoxon

    tails = np.ones((2, differences.shape[1]))
    for k, column in enumerate(differences.T):
        if column.any():
            tails[:, k] = [wilcoxon(column[column != 0], alternative=side).pvalue for side in ("greater", "less")]
    return tails


def _rank_sum_tails(x: Floats, y: Floats, rng: np.random.Generator) -> Floats:
    from scipy.stats import mannwhitneyu, mode, rankdata

    both, smaller = np.vstack([x, y]), min(len(x), len(y))
    largest_tie = mode(both).count
    is_exact = (largest_tie == 1) & (smaller <= MIN_UNTIED)
    is_lumpy = (largest_tie > 1) & (smaller * (1 - largest_tie / len(both)) < MIN_UNTIED)
    tails = np.empty((2, both.shape[1]))
    for method, chosen in (("exact", is_exact), ("asymptotic", ~is_exact & ~is_lumpy)):
        if chosen.any():
            for row, side in enumerate(("greater", "less")):
                tails[row, chosen] = mannwhitneyu(x[:, chosen], y[:, chosen], alternative=side, method=method).pvalue
    if is_lumpy.any():
        ranks = rankdata(both[:, is_lumpy], axis=0)
        signed, labels = np.hstack([ranks, -ranks]), np.repeat([1, 0], [len(x), len(y)])
        tails[:, is_lumpy] = permutation_p(lambda labellings: labellings @ signed, labels, rng).reshape(2, -1)
    return tails
