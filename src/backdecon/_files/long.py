"""Long tables, which have a row for each gene in each sample."""

from dataclasses import replace

import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger
from backdecon._core.types import Ints
from backdecon._tables.labels import as_text

from .columns import PLAIN, sample_and_unit
from .layouts import SUBJECT_COLUMN, UNITS, is_a
from .table import Table

_MOST_MEASURES = 8
"""With more columns of numbers, none of them is searched for samples' names."""


def widened(table: Table, measure: str = "values?") -> Table:
    """Give each sample a column, if the rows' names come round once for each. Any other table is left as it is.

    Among several columns of numbers, the values are in the one whose name fits `measure`, or else in those of a unit.
    """
    genes, names = pd.factorize(table.rows.index)
    if 3 * len(names) > 2 * len(genes):
        return table
    numbers = dict(zip(table.columns.index, table.values, strict=True))
    fields = {name: column.to_numpy() for name, column in table.rows.items()} | numbers
    levels = {
        name: pd.factorize(fields[name], use_na_sentinel=False)
        for name in fields
        if name not in numbers or len(numbers) <= _MOST_MEASURES
    }
    n_pairs = {name: _n_pairs(codes, genes) for name, (codes, _) in levels.items()}
    # A gene's probes or transcripts are its own, while its samples are every gene's. Counts can seem so by chance.
    least = {name: 0 if is_a(name, SUBJECT_COLUMN) else 1 if name in numbers else 0.5 for name in levels}
    crossed = [
        name
        for name, (_, distinct) in levels.items()
        if n_pairs[name] >= max(1.5 * len(names), 2 * len(distinct), least[name] * len(distinct) * len(names))
        and list(numbers) != [name]
    ]
    if not crossed:
        if len(fields) == 1 and len(names) > 2 and np.ptp(np.bincount(genes)) == 0:
            raise ValueError("each of its rows is repeated, as if samples were stacked. Add a column `sample`.")
        return table
    by = max(crossed, key=lambda name: (n_pairs[name], -least[name]))
    if n_pairs[by] < 0.8 * len(genes):
        raise ValueError(
            f"it is a long table, but none of {listed(crossed)} alone tells the rows of {names[0]!r} apart. "
            "Add a column `sample` that does."
        )
    samples, distinct = levels[by]
    del fields[by]
    # A gene that a sample lists twice is told apart by its turn.
    turns = pd.Series(genes).groupby([genes, samples]).cumcount().to_numpy()
    genes = pd.factorize(genes + len(names) * turns)[0]
    per_gene, per_sample = (np.unique(codes, return_index=True)[1] for codes in (genes, samples))
    of_genes, of_samples = (
        {
            name: column[first]
            for name, column in fields.items()
            if pd.Series(column[first][codes]).equals(pd.Series(column))
        }
        for first, codes in ((per_gene, genes), (per_sample, samples))
    )
    measures = [name for name in numbers if name in fields]
    parts = {name: sample_and_unit(name) for name in measures}
    units = [name for name, (rest, kind) in parts.items() if not rest and kind in UNITS]
    for preferred in (
        set(measures) - {*of_genes, *of_samples},
        [name for name in measures if parts[name][1] in {PLAIN, "mean", *UNITS}],
        [name for name in measures if is_a(name, measure)],
        units,
    ):
        measures = [name for name in measures if name in preferred] or measures
    if not measures or (len(measures) > 1 and measures[0] not in units):
        raise ValueError(f"it is a long table, with numbers in {listed(measures)}. Keep only the column of values.")

    values = np.full((len(measures), len(distinct), len(per_gene)), np.nan)
    values[:, samples, genes] = [numbers[name] for name in measures]
    suffixes = [f"_{name}" for name in measures] if len(measures) > 1 else [""]
    described = pd.DataFrame(
        {name: of_samples[name] for name in of_samples if name not in [*measures, *of_genes]}, index=distinct
    )
    logger.info("Read a long table, with a column for each value of %r.", by)
    return replace(
        table,
        named=True,
        values=values.reshape(-1, len(per_gene)),
        rows=pd.DataFrame(
            {name: of_genes[name] for name in of_genes if name not in measures}, table.rows.index[per_gene]
        ),
        columns=pd.concat([described.rename(index=as_text).add_suffix(suffix, axis=0) for suffix in suffixes]),
    )


def _n_pairs(first: Ints, second: Ints) -> int:
    return len(pd.unique(first * (second.max() + 1) + second))
