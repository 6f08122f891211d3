"""Bulk expression files as one AnnData."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, progress, warn
from backdecon._tables.labels import as_text

from .columns import keep_samples
from .layouts import has_genes_in_columns
from .long import widened
from .samples import join, n_described, names_from_files
from .sheets import read_sheets
from .sources import File, FilePath, files_in, is_archive, parsing, reading
from .table import Table, read_table, warn_of_gaps
from .text import Decimal, to_quantities

_LENGTHS = ("length", "effective_length")
AXES = ("rows", "columns")


def read_samples(
    path: FilePath | Iterable[FilePath],
    *,
    metadata: FilePath | pd.DataFrame | None,
    samples: str | Iterable[str] | None,
    sheet: str | None,
    decimal: Decimal | None,
) -> ad.AnnData:
    """Read the files as samples x genes, and join the metadata."""
    axis, wanted = axis_or_names(samples, "samples")
    sheets = None if metadata is None else read_sheets(metadata)
    files = _find_files(path, sheet, but=Path(metadata).expanduser() if isinstance(metadata, str | PathLike) else None)
    if len(files) == 1 and files[0].suffix.lower() == ".h5ad":
        with reading(files[0]), parsing("an h5ad file"):
            bulk, chosen = ad.read_h5ad(str(files[0])), set()
    else:
        names = names_from_files([str(file.absolute() if isinstance(file, Path) else file) for file in files])
        tables = []
        for file, name in zip(progress(files, "Reading") if len(files) > 1 else files, names, strict=True):
            with reading(file):
                table = read_table(file, sheet=sheet, decimal=decimal, wanted=wanted)
                tables.append(_by_sample(table, name, axis, is_settled=samples is not None, decimal=decimal))
        chosen = {name for table in tables for name in table.chosen}
        bulk = _to_anndata(tables, names, files)

    if wanted:
        bulk = _select(bulk, wanted, chosen)
    elif sheets and not axis and _describes_rows(sheets, bulk):
        logger.info("The metadata names the table's rows, so the rows were read as samples.")
        bulk = bulk.T
    if not bulk.obs_names.is_unique:
        repeated = bulk.obs_names[bulk.obs_names.duplicated()].unique()
        raise ValueError(f"Several samples in {listed(files)} have the same name: {listed(repeated)}. Rename them.")
    aside = [*bulk.var.columns, *bulk.obs.columns]
    logger.info(
        f"Read {bulk.n_obs:,} samples ({listed(bulk.obs_names, 12)}) x {bulk.n_vars:,} genes "
        f"({listed(bulk.var_names, 3)})." + f" Set aside in .var and .obs: {listed(aside, 20)}." * bool(aside)
    )
    if sheets is not None:
        bulk.obs = join(bulk.obs, sheets)
    return bulk


def axis_or_names(given: str | Iterable[str] | None, argument: str) -> tuple[str | None, list[str]]:
    """Read an argument that says where the samples or types are, or what they are called."""
    if given is None or (isinstance(given, str) and given in AXES):
        return given, []
    names = [given] if isinstance(given, str) else list(dict.fromkeys(map(as_text, given)))
    if not names:
        raise ValueError(f"`{argument}` is empty. Give names, or one of {listed(AXES)}.")
    return None, names


def _find_files(path: FilePath | Iterable[FilePath], sheet: str | None, but: Path | None) -> Sequence[File]:
    if isinstance(path, pd.DataFrame | ad.AnnData):
        raise TypeError("`path` must name files. A table that is already in memory goes straight to `pp.combine`.")
    if not isinstance(path, str | PathLike):
        files = [Path(file).expanduser() for file in path]
        if not files:
            raise ValueError("The list of files is empty.")
        return files
    path = Path(path).expanduser()
    return files_in(path, but) if path.is_dir() or (is_archive(path) and sheet is None) else [path]


def _by_sample(table: Table, name: str, axis: str | None, *, is_settled: bool, decimal: Decimal | None) -> Table:
    """Give each sample of one file a column and a name."""
    table = widened(table)
    columns = list(table.columns.index)
    if axis == "rows" or (not is_settled and has_genes_in_columns(table.rows.index, table.columns.index, table.key)):
        logger.info("The table's columns are genes (%s), so it was transposed.", listed(columns, 3))
        return table.transposed().without_summaries()
    if not table.named:
        columns = [name] if len(columns) == 1 else [f"{name}_{column}" for column in columns]
    elif not table.chosen and all(column.lower().endswith((".bam", ".sam", ".cram")) for column in columns):
        columns = names_from_files(columns)
    else:
        advice = "Name the samples with `samples=[...]`, or keep all with `samples='columns'`."
        table = keep_samples(table, name=name, advice=None if is_settled else advice)
        columns = list(table.columns.index)
    lengths = {name: to_quantities(table.rows[name], decimal) for name in _LENGTHS if name in table.rows}
    rows = table.rows.assign(**lengths)
    return replace(table, rows=rows, columns=table.columns.set_axis(columns))


def _to_anndata(tables: list[Table], names: list[str], files: Sequence[File]) -> ad.AnnData:
    headings = [table.columns.index[0] for table in tables if len(table.columns) == 1]
    if len(set(headings)) < len(headings) == len(tables):
        # The files all head their one column alike, so that only the files' names tell the samples apart.
        tables = [replace(t, columns=t.columns.set_axis([name])) for t, name in zip(tables, names, strict=True)]
    table = tables[0] if len(tables) == 1 else _merge(tables, files)
    warn_of_gaps(table.values, table.columns.index, table.rows.index)
    return table.to_anndata()


def _describes_rows(sheets: list[pd.DataFrame], bulk: ad.AnnData) -> bool:
    return not n_described(bulk.obs_names, sheets) and 2 * n_described(bulk.var_names, sheets) > bulk.n_vars


def _select(bulk: ad.AnnData, wanted: list[str], chosen: set[str]) -> ad.AnnData:
    """Keep the samples that the user named, on whichever axis they are."""
    for is_transposed, names in enumerate((bulk.obs_names, bulk.var_names)):
        if set(wanted) <= set(names):
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # of repeated genes
                return (bulk.T if is_transposed else bulk)[names.get_indexer_for(wanted)].copy()
    if not set(wanted) <= chosen:
        absent = [name for name in wanted if name not in bulk.obs_names and name not in bulk.var_names]
        raise ValueError(
            f"`samples` names {listed(absent or wanted)}, but the samples found are {listed(bulk.obs_names, 12)}."
        )
    return bulk


def _merge(tables: list[Table], files: Sequence[File]) -> Table:
    """Stack the files' samples over the genes that they all have."""
    for table, file in zip(tables, files, strict=True):
        if table.unit != tables[0].unit:
            raise ValueError(f"{files[0].name!r} holds {tables[0].unit} and {file.name!r} {table.unit}. Use one unit.")
    at = _shared_genes([table.rows for table in tables], files)
    pairs = list(zip(tables, at, strict=True))
    rows = tables[0].rows.iloc[at[0]].copy()
    for column in _LENGTHS:
        if all(column in table.rows for table in tables):
            # RSEM and salmon estimate a gene's length in each sample.
            rows[column] = np.mean([table.rows[column].to_numpy()[genes] for table, genes in pairs], axis=0)
    units = [unit for unit in tables[0].layers if all(unit in table.layers for table in tables)]
    return Table(
        values=np.concatenate([table.values[:, genes] for table, genes in pairs]),
        layers={unit: np.concatenate([table.layers[unit][:, genes] for table, genes in pairs]) for unit in units},
        rows=rows,
        columns=pd.concat([table.columns for table in tables]),
    )


def _shared_genes(tables: list[pd.DataFrame], files: Sequence[File]) -> Sequence[slice | np.ndarray]:
    if all(table.index.equals(tables[0].index) for table in tables):
        return [slice(None)] * len(tables)
    # A repeated gene is told apart by its turn.
    keys = [pd.MultiIndex.from_arrays([table.index, table.groupby(level=0).cumcount()]) for table in tables]
    shared = keys[0]
    for key, file in zip(keys, files, strict=True):
        if 2 * (is_shared := shared.isin(key)).sum() < max(len(shared), len(key)):
            raise ValueError(
                f"{file.name!r} has other genes ({listed(key.get_level_values(0))}) than {files[0].name!r} "
                f"({listed(tables[0].index)}). Pass a list of files that were counted against one annotation."
            )
        shared = shared[is_shared]
    if lost := sorted({gene for key in keys for gene, _ in key.difference(shared)}):
        warn(f"Left out genes that not every file has, {len(lost):,} in all: {listed(lost)}.")
    return [key.get_indexer(shared) for key in keys]
