"""Each type's fraction, compared between groups of samples."""

from functools import partial
from itertools import combinations, product
from math import comb

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats

from .clinical import read_covariates
from .contrasts import Contrasts
from .fractions import is_constant, joined_notes, without_dust, zeros_note
from .significance import with_adjusted
from .two_groups import AdjustedTest, Test, rank_sum, signed_rank

RESULTS = ("mean", "mean_reference", "difference", "log2_fold_change", "p_value")


def difference_table(
    fractions: pd.DataFrame,
    contrasts: Contrasts,
    covariates: pd.DataFrame,
    *,
    compositional: bool,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Compare each group with the reference group, in each stratum."""
    values, paired = without_dust(fractions.to_numpy(float)), contrasts.subjects is not None
    design = read_covariates(covariates)
    tables, obstacles = [], []
    for stratum, group in product(contrasts.strata.names, contrasts.groups.names):
        if group == contrasts.reference:
            continue
        rows, reference_rows = contrasts.rows(stratum, group)
        x, y = values[rows], values[reference_rows]
        test: Test = signed_rank if paired else partial(rank_sum, rng=rng)
        obstacle = "" if len(x) and len(y) else "no pairs" if paired else "a group has no samples"
        if design.size and not obstacle:
            test = AdjustedTest(design[rows], design[reference_rows], test, paired=paired)
            obstacles.append(obstacle := test.obstacle())
        if obstacle:
            results: dict[str, object] = dict.fromkeys(RESULTS, np.nan) | {"note": f"not tested: {obstacle}"}
        else:
            results = _compare(x, y, test, paired, compositional)
        about = {"stratum": stratum, "group": group, "reference": contrasts.reference, "type": fractions.columns}
        tables.append(pd.DataFrame({**about, "n": len(x), "n_reference": len(y), **results}))
    table = pd.concat(tables, ignore_index=True)
    if not table["n"].mul(table["n_reference"]).any():
        unit = "subject" if paired else "stratum"
        raise ValueError(f"No {unit} has samples both of {contrasts.reference!r} and of another group.")
    if obstacles and all(obstacles):
        raise ValueError(f"Cannot adjust for {listed(covariates.columns)}: {obstacles[0]}. Leave out a covariate.")
    return with_adjusted(table)


def _compare(x: Floats, y: Floats, test: Test, paired: bool, compositional: bool) -> dict[str, object]:
    """Return the columns of results for two tables of samples x types."""
    both = np.vstack([x, y])
    adjusted, adjusted_reference = mean, mean_reference = x.mean(axis=0), y.mean(axis=0)
    remark = ""
    if isinstance(test, AdjustedTest):
        adjusted, adjusted_reference = test.means(x, y)
    elif (2 ** len(x) if paired else comb(len(both), len(x))) <= 40:
        remark = "too few samples to reach p < 0.05"
    with np.errstate(divide="ignore", invalid="ignore"):
        change = np.log2(adjusted / adjusted_reference)
    zeros = [zeros_note(fraction) for fraction in both.T]
    if compositional:
        is_yardstick = np.isfinite(change) & np.array([not note for note in zeros])
        tails, baseline = _against_majority(x, y, change, is_yardstick, test)
        change -= baseline
    else:
        tails = test(x, y)
    p_values = np.minimum(2 * tails.min(axis=0), 1)

    notes = [joined_notes(note, remark) for note in zeros]
    for k, fraction in enumerate(both.T):
        if is_constant(fraction):
            p_values[k], notes[k] = np.nan, f"not tested: {fraction[0]:.3g} in every sample"
        elif np.isnan(p_values[k]):
            notes[k] = "not tested: no other type is present in most samples"
    results = mean, mean_reference, adjusted - adjusted_reference, change, p_values
    return {**dict(zip(RESULTS, results, strict=True)), "note": notes}


def _against_majority(x: Floats, y: Floats, change: Floats, is_yardstick: Bools, test: Test) -> tuple[Floats, Floats]:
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
    pairwise[:, first, second] = test(shares[0], shares[1])
    pairwise[:, second, first] = pairwise[::-1, first, second]

    tails, baseline = np.full((2, n_types), np.nan), np.full(n_types, np.nan)
    for k in range(n_types):
        others = np.flatnonzero(is_yardstick & (np.arange(n_types) != k))
        if others.size:
            tails[:, k] = np.sort(pairwise[:, k, others])[:, len(others) // 2]
            baseline[k] = np.median(change[others])
    return tails, baseline
