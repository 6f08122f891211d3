"""Which of a table's columns of numbers are samples, in which units, and which only describe them."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._core.types import Bools, Floats

from .layouts import ANNOTATION_COLUMNS, RESCALED, SUMMARIES, UNITS, are_variants, folded, is_a
from .table import Table

PLAIN = "values"
"""The unit of a column whose name states none."""
_WORDS = {
    kind: re.compile(rf"(?:^|[\W_]+)(?:{pattern})(?:[\W_]+|$)", re.IGNORECASE)
    for kind, pattern in (SUMMARIES | UNITS).items()
}
_MOST_JUDGED = 1000
"""How many rows show what a column holds."""
_N_STRONG = 50
"""How many genes show that a column is a sum of others."""
_MOST_GROUPED = 64
"""In a wider table, only sums and means of all other columns are looked for."""


def sample_and_unit(column: str) -> tuple[str, str]:
    """Split a name such as `liver_TPM` or `mean.liver`. The sample is blank where the name is only a unit."""
    fits = [(word.sub("_", column, 1).strip("_"), kind) for kind, word in _WORDS.items() if word.search(column)]
    if not fits and (words := re.sub("(?<=[a-z])(?=[A-Z])", "_", column)) != column:
        fits = [(column, kind) for kind in SUMMARIES if _WORDS[kind].search(words)]
    # `mean_TPM` is a mean, and `tpm_unstranded` is not the counts of a sample called tpm.
    return min(fits, key=lambda fit: (fit[1] in UNITS, len(fit[0])), default=(column, PLAIN))


def keep_samples(table: Table, *, name: str, advice: str | None, is_bulk: bool = True) -> Table:
    """Keep a column for each sample, with other units as layers and summaries as annotations.

    A table of one nameless sample calls it `name`. Doubt is an error that ends in `advice`; without advice, the
    columns in doubt are kept.
    """
    names = list(table.columns.index)
    # A table that is wider than long may have genes for columns, and `MAX` and `CPM` are genes.
    is_wide = len(names) > max(20, len(table.rows))
    if table.chosen or len(set(names)) < len(names):
        return table
    judged = np.nan_to_num(table.values[:, :: 1 + len(table.rows) // _MOST_JUDGED], posinf=0, neginf=0)
    found, doubts = _by_kind(table, judged)
    units = {unit: found[unit] for unit in ("counts", PLAIN, *UNITS) if found[unit]} or {PLAIN: found["mean"]}
    if sum("" in samples for samples in units.values()) > 1:
        units = {unit: {"": samples[""]} for unit, samples in units.items() if "" in samples}
    shared = set.intersection(*map(set, units.values()))
    if unpaired := [at for samples in units.values() for sample, at in samples.items() if sample not in shared]:
        doubts += [at for at in unpaired if at not in found[PLAIN].values()] or unpaired
        units = {PLAIN: {names[at]: at for at in sorted(at for unit in units.values() for at in unit.values())}}
    (unit, main), *others = units.items()
    if not main:
        raise ValueError(f"none of its columns holds expression values: {listed(names)}.")
    kept = list(main.values())
    aside = sorted(set(range(len(names))) - {at for samples in units.values() for at in samples.values()})
    if advice and not is_wide:
        own_names = [names[at] for at in kept]
        doubts += [kept[at] for at in (_strangers(own_names, judged[kept]) if is_bulk else _twins(own_names))]
        if doubts := sorted({*doubts, *np.compress(_unlike_the_rest(judged[kept], is_bulk), kept)}):
            raise ValueError(
                f"the columns {listed([names[at] for at in doubts], 12)} may hold statistics, lengths or another "
                f"unit, unlike {listed([names[at] for at in kept if at not in doubts])}. {advice}"
            )

    rows = table.rows.assign(**{names[at].replace("/", "_"): table.values[at] for at in aside})
    if (lengths := [at for at in found["length"].values() if at in aside]) and "length" not in rows:
        rows = rows.drop(columns=[names[at].replace("/", "_") for at in lengths])
        rows["length"] = table.values[lengths].mean(axis=0)
    # A unit stays in the samples' names, unless other columns show where the name ends.
    stem = f"_{folded(next(iter(main)))}_"
    is_split = others or "" in main or any(stem in f"_{folded(column)}_" for column in rows)
    return replace(
        table,
        values=table.values if kept == list(range(len(names))) else table.values[kept],
        rows=rows,
        columns=table.columns.iloc[kept].set_axis(
            [sample or name for sample in main] if is_split else [names[at] for at in kept]
        ),
        unit="counts" if unit == PLAIN else unit,
        layers={unit: table.values[[samples[sample] for sample in main]] for unit, samples in others},
    )


def _by_kind(table: Table, values: Floats) -> tuple[defaultdict[str, dict[str, int]], list[int]]:
    """Return each sample's column in each unit or summary, and the columns that may be either."""
    names = list(table.columns.index)
    parts = [sample_and_unit(name) for name in names]
    # `average_2` is a replicate.
    parts = [(sample, "statistic" if kind == "mean" and sample.isdigit() else kind) for sample, kind in parts]
    measured = {sample for sample, kind in parts if sample and (kind in UNITS or kind == "mean")}
    has_statistics = any(kind == "mean" for _, kind in parts) or any(
        is_a(name, ANNOTATION_COLUMNS["statistic"]) for name in table.rows
    )
    found: defaultdict[str, dict[str, int]] = defaultdict(dict)
    doubts = _possible_coordinates(table)
    doubts += np.flatnonzero(are_variants(names, RESCALED)).tolist()
    is_derived, is_sure = _are_derived(values)
    are_letters = max(map(len, names)) == 1
    for at, (name, (sample, kind)) in enumerate(zip(names, parts, strict=True)):
        if kind != "mean":
            # One sign of a summary leaves a doubt, and two settle it: `SD_2` has none, `liver_sd` one.
            signs = int(is_derived[at] and (is_sure or kind in SUMMARIES))
            if kind in SUMMARIES:
                is_constant = len(table.rows) > 3 and bool(np.ptp(values[at]) == 0)
                signs += (has_statistics and kind != "doubtful") + is_constant + 2 * (sample in measured)
                signs += not (re.search(r"\d", name) or are_letters)
                sample, kind = name, PLAIN if signs < 2 else kind
            elif signs and has_statistics:
                signs, sample, kind = 2, name, "statistic"
            doubts += [at] * (signs == 1)
        found[kind][name if sample in found[kind] else sample] = at
    return found, doubts


def _are_derived(values: Floats) -> tuple[Bools, bool]:
    """Mark the columns that are computed from adjacent ones, as a mean is, and say whether that cannot be chance."""
    n = len(values)
    strong = values[:, np.argsort(values.sum(axis=0))[-_N_STRONG:]]
    rounding = np.minimum(0.51, 0.05 * abs(strong)) + 1e-5 * abs(strong)
    edges = range(n + 1) if n <= _MOST_GROUPED else (0, 1, n - 1, n)
    starts, ends = np.array([run for run in combinations(edges, 2) if run[1] - run[0] > 1], int).reshape(-1, 2).T
    running = np.vstack([0 * strong[:1], strong.cumsum(axis=0)])
    sums = running[ends] - running[starts]
    is_derived = np.zeros(n, bool)
    for made in (sums, sums / (ends - starts)[:, None]):
        run, at = np.nonzero(abs(made[:, -1:] - strong[:, -1]) < rounding[:, -1])
        fits = (abs(made[run] - strong[at]) <= rounding[at]).all(axis=1)
        is_derived[at[fits & ((at < starts[run]) | (at >= ends[run]))]] = True
    for end, rest in ((0, strong[1:]), (-1, strong[:-1])) if n > 3 else ():
        made = np.array([rest.max(axis=0), np.median(rest, axis=0), rest.std(axis=0, ddof=1), rest.var(axis=0, ddof=1)])
        is_derived[end] |= (abs(made - strong[end]) <= rounding[end]).all(axis=1).any()
    # Among mixtures that were simulated without noise, some are bound to be the mean of others.
    others = strong[~is_derived][:10]
    are_independent = len(others) > 1 and np.linalg.matrix_rank(others, 5) == len(others)
    return is_derived, are_independent and strong.shape[1] == _N_STRONG


def _strangers(names: list[str], values: Floats) -> list[int]:
    """Find the few columns without a number among numbered samples, if they order the genes in another way too."""
    is_numbered = np.array([bool(re.search(r"\d", name)) for name in names])
    if is_numbered.all() or is_numbered.mean() <= 0.5:
        return []
    ranks = pd.DataFrame(values.T).rank()
    with np.errstate(all="ignore"):
        agreement = ranks.corrwith(ranks.loc[:, is_numbered].mean(axis=1)).to_numpy()
    return list(np.flatnonzero(~is_numbered & (agreement < 0.7) & (agreement[is_numbered].min() > 0.9)))


def _twins(names: list[str]) -> list[int]:
    """Find a second set of columns whose names add one word to the first's, as `T_sigma` and `B_sigma` do."""
    short, *others = sorted(names, key=len)
    for name in (name for name in others if short in name):
        twins = [twin for other in names if (twin := name.replace(short, other, 1)) in names]
        if len(twins) > 2 and len(names) % len(twins) == 0:
            return [names.index(twin) for twin in twins]
    return []


def _possible_coordinates(table: Table) -> list[int]:
    """Find the `Start` and `End` that may be time points or positions."""
    annotations = [folded(name) for name in table.rows]
    ends = [at for at, name in enumerate(table.columns.index) if is_a(name, "start|end|stop")]
    is_placed = any(name.startswith(("chr", "seqname", "strand")) for name in annotations)
    is_span = (
        len(ends) == 2 and (table.values[ends[0]] > 1000).all() and (np.diff(table.values[ends], axis=0) > 0).all()
    )
    return ends if (is_placed or is_span) and not any(name.endswith("start") for name in annotations) else []


def _unlike_the_rest(values: Floats, is_bulk: bool) -> Bools:
    """Mark the columns whose numbers are of another nature than the others', whatever they are called."""
    n_negative, n_nonzero, n_broken = (mask.sum(axis=1) for mask in (values < 0, values != 0, values % 1 != 0))
    odd = (n_negative >= max(2, 0.1 * values.shape[1])) & (np.mean(n_negative == 0) >= 0.5)
    largest = values.max(axis=1)
    odd |= (largest <= 1) & (n_nonzero >= 10) & (np.median(largest) > 20)  # flags and probabilities
    whole, broken = (n_broken == 0) & (2 * n_nonzero > values.shape[1]), n_broken >= np.maximum(5, 0.8 * n_nonzero)
    if n_nonzero[whole].sum() >= 10 and broken.any():
        odd |= broken if broken.sum() <= (n_broken == 0).sum() else whole
    if is_bulk and len(values) > 2 and values.shape[1] >= 200:
        # Lengths, positions and p-values do not vanish in the genes that are silent in the samples, or rise with them.
        # Neither does a cell type in a table of its markers.
        ordered = values[:, np.argsort(np.median(values, axis=0))]
        faint, *_, strong = np.array_split(ordered, 4, axis=1)
        with np.errstate(all="ignore"):
            contrast = np.nan_to_num(np.median(faint, axis=1) / np.median(strong, axis=1))
        # The share of a column's faint genes that are above its median: about a half if it is unrelated.
        overlap = (faint > np.median(values, axis=1, keepdims=True)).mean(axis=1)
        is_unrelated = ((contrast > 0.05) & (np.median(contrast) < 0.005)) | (
            (overlap > 0.4) & (np.median(overlap) < 0.01)
        )
        odd |= is_unrelated & (n_nonzero > 0.9 * values.shape[1])
    return odd
