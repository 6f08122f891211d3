"""A comparison of hypotheses about cells without labels: those that the user states, and those that a search finds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse

from backdecon._core.messages import listed, logger
from backdecon._core.types import BASELINE, Bools, Floats
from backdecon._methods.lineup import Lineup, numbers_of_types
from backdecon._methods.run import run_method
from backdecon._reference.reference import Reference
from backdecon._store.results import Result
from backdecon._tables.checks import pattern_levels

from .binned import BinnedCells, ZeroRule, bin_cells
from .bulk_groups import default_groups
from .comparison import Candidate, Comparison, ExpressionModel
from .hypotheses import NAMED, Grid, Hypothesis, make_grid, of_levels
from .pattern_search import propose_patterns
from .setup import Setup

Hypotheses: TypeAlias = str | pd.DataFrame | Sequence[str | pd.DataFrame] | Mapping[str, str | pd.DataFrame]

SEARCH = "search"
N_PROPOSALS = 3
LEVEL_NAMES = np.array(["down", "neutral", "up"], dtype=object)


def compare_hypotheses(
    setup: Setup,
    lineup: Lineup,
    given: Hypotheses | None,
    *,
    zeros: ZeroRule,
    level_threshold: float,
    n_types: int | Sequence[int] | None,
    cell_size: Mapping[Any, float] | None,
) -> tuple[Comparison, Result | None, BinnedCells]:
    """Cross the methods with the hypotheses. There is a result only if one of them beats the baselines."""
    inputs, link = setup.inputs, setup.link
    if len(link.own_samples.names) < 2:
        raise ValueError("Hypotheses come from differences between subtypes, and the bulk has fewer than two.")
    methods = lineup.usable(None)
    groups = setup.markers or default_groups(inputs, link.own_samples, setup.seed)
    grid = make_grid(inputs.units["tpm"].per_million(groups.genes), groups, link.own_samples, level_threshold)
    hypotheses, is_search = _read_hypotheses(given, grid)
    binned = bin_cells(inputs, groups, inputs.cells.select(groups.genes), link.cells, zeros)
    held_out = link.cells.codes >= 0
    if is_search:
        held_out = setup.hold_out(np.zeros(len(held_out), int))
        hypotheses |= _search(grid, binned, ~held_out, setup.seed)

    expressions = [
        binned.expression(own.types, grid.signature(own), grid.table(own), name) for name, own in hypotheses.items()
    ]
    numbers = numbers_of_types(n_types, [len(own.types) for own in expressions])
    jobs: dict[str, Callable[[], Result]] = {}
    tested: dict[str, ExpressionModel] = {}
    for name, method in methods.items():
        run = partial(run_method, method, inputs, markers=groups.genes, seed=setup.seed, options=lineup.options[name])
        if method.needs == "nothing":
            jobs |= {f"{name} K={n}": partial(run, None, n_types=n) for n in numbers}
            continue
        for own in expressions:
            reference = Reference.of_signature(own.signature, inputs.genes[groups.genes], own.types)
            model = f"{name} {own.hypothesis}"
            jobs[model], tested[model] = partial(_run_with_sizes, run, reference, cell_size), own
    results = lineup.run(jobs)
    candidates = [binned.candidate(model, result, tested.get(model)) for model, result in results.items()]

    comparison = binned.compare(setup, [*candidates, _no_types(binned, inputs.bulk.n_obs)], expressions, held_out, None)
    comparison = replace(comparison, patterns=_patterns(hypotheses, grid), grid=_levels(grid))
    if not comparison.ranking.can_rank:
        return comparison, None, binned
    best = comparison.candidate(None)
    return replace(comparison, reported=best), results[best.model], binned


def _run_with_sizes(
    run: Callable[[Reference], Result], reference: Reference, sizes: Mapping[Any, float] | None
) -> Result:
    return run(reference.with_sizes(sizes))


def _read_hypotheses(hypotheses: Hypotheses | None, grid: Grid) -> tuple[dict[str, Hypothesis], bool]:
    """Build the hypotheses, and tell whether to search for more. A search alone is joined by the paper's three."""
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
    return built, len(stated) < len(named)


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


def _search(grid: Grid, binned: BinnedCells, learning: Bools, seed: int) -> dict[str, Hypothesis]:
    """Return the best patterns among these cells."""

    def name_of(levels: np.ndarray) -> str:
        parts = zip(grid.groups.names, levels, strict=True)
        return " ".join(f"{name}{'+' if level > 0 else '−'}" for name, level in parts if level) or "all neutral"

    cells = np.flatnonzero(learning & binned.counts.is_filled)
    patterns = propose_patterns(_group_scores(binned)[cells], N_PROPOSALS, np.random.default_rng(seed))
    if not patterns:
        logger.info("The search found no types that stand apart in these gene groups")
    return {
        f"{SEARCH} {place + 1}": of_levels(grid, levels, [name_of(column) for column in levels.T])
        for place, (_, levels) in enumerate(patterns)
    }


def _group_scores(binned: BinnedCells) -> Floats:
    """Return cells x groups: the mean over a group's genes of the cell's level, relative to that of all cells."""
    (sums, _, totals), markers = binned.cells.totals(), binned.markers
    weights = np.zeros((len(sums), len(markers.names)))
    weights[np.arange(len(sums)), markers.codes] = totals.sum() / np.maximum(sums, 1e-12) / markers.sizes[markers.codes]
    projected = binned.cells.project(partial(_weighted, np.column_stack([weights, np.ones(len(sums))])))
    # Against the total, one group's rise would lower all others. So the other genes are the measure, if they can be.
    sizes = totals - projected[:, -1] * (sums.sum() < totals.sum() / 2)
    return projected[:, :-1] / np.maximum(sizes, 0.1 * totals + 1e-12)[:, None]


def _weighted(weights: Floats, counts: sparse.csr_array) -> Floats:
    return counts @ weights


def _no_types(binned: BinnedCells, n_samples: int) -> Candidate:
    """Return the baseline in which all cells are of one kind."""
    table = binned.counted_table(np.zeros(len(binned.counts.counts), int), 1)
    signature, fractions = binned.bulk.mean(axis=1, keepdims=True), np.ones((n_samples, 1))
    expression = ExpressionModel(types=["all cells"], signature=signature, tables={"reference": table})
    return Candidate(model="no types", method=BASELINE, fractions=fractions, fraction="cell", expression=expression)


def _patterns(hypotheses: Mapping[str, Hypothesis], grid: Grid) -> pd.DataFrame:
    rows = [
        (name, group, cell_type, LEVEL_NAMES[level + 1])
        for name, hypothesis in hypotheses.items()
        for group, row in zip(grid.groups.names, hypothesis.levels, strict=True)
        for cell_type, level in zip(hypothesis.types, row, strict=True)
    ]
    return pd.DataFrame(rows, columns=["hypothesis", "gene_group", "cell_type", "level"], dtype="category")


def _levels(grid: Grid) -> pd.DataFrame:
    pairs = pd.MultiIndex.from_product([grid.groups.names, grid.subtypes], names=["gene_group", "subtype"])
    table = pairs.to_frame(index=False).assign(level=LEVEL_NAMES[grid.levels.ravel() + 1]).astype("category")
    return table.assign(mean_rank=grid.mean_ranks.ravel())
