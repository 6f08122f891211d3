"""Bulk expression files as one AnnData."""

import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import anndata as ad
import numpy as np
import pandas as pd

from backdecon._core.messages import listed, logger, progress, warn
from backdecon._core.types import Floats

from .layouts import SAMPLE_FILES, SIDE_FILES, UNITS
from .samples import join, n_described, names_from_files, read_sheets, typed
from .table import Table, read_table, warn_of_gaps
from .text import Decimal, FilePath, reading, to_numbers

_SAMPLE_AND_UNIT = {
    unit: re.compile(rf"(?:(?P<before>.+?)[._ -])??(?:{pattern})|(?:{pattern})[._ -](?P<after>.+)", re.IGNORECASE)
    for unit, pattern in UNITS.items()
}
_LENGTHS = ("length", "effective_length")


class _Part(NamedTuple):
    """The samples of one file."""

    matrices: dict[str, Floats]
    """Samples x genes, by unit. The first goes to `.X`."""
    obs: pd.DataFrame
    var: pd.DataFrame


def read_samples(
    path: FilePath | Iterable[FilePath],
    metadata: FilePath | pd.DataFrame | None,
    sheet: str | None,
    decimal: Decimal | None,
) -> ad.AnnData:
    """Read the files as samples x genes, and join the metadata."""
    sheets = None if metadata is None else read_sheets(metadata)
    files = _find_files(path, but=metadata if isinstance(metadata, str | PathLike) else None)
    if len(files) == 1 and files[0].suffix.lower() == ".h5ad":
        bulk = ad.read_h5ad(files[0])
    else:
        bulk = _read_files(files, sheet, decimal)
    if sheets is not None:
        if not n_described(bulk.obs_names, sheets) and 2 * n_described(bulk.var_names, sheets) > bulk.n_vars:
            logger.info("The metadata names the table's rows, so the rows were read as samples.")
            bulk = bulk.T
        bulk.obs = join(bulk.obs, sheets)
    return bulk


def _find_files(path: FilePath | Iterable[FilePath], but: FilePath | None) -> list[Path]:
    if isinstance(path, pd.DataFrame | ad.AnnData):
        raise TypeError("`path` must name files. A table that is already in memory goes straight to `pp.combine`.")
    if not isinstance(path, str | PathLike):
        files = [Path(file).expanduser() for file in path]
        if not files:
            raise ValueError("The list of files is empty.")
        return files
    folder = Path(path).expanduser()
    if not folder.is_dir():
        return [folder]
    skipped = None if but is None else Path(but).expanduser().resolve()
    for pattern in (*(f"**/{name}" for name in SAMPLE_FILES), "*"):
        found = (file for file in folder.glob(pattern) if file.is_file() and not file.name.startswith((".", "~$")))
        if files := sorted(file for file in found if file.resolve() != skipped and file.suffix not in SIDE_FILES):
            return files
    raise ValueError(f"The folder {str(folder)!r} holds no tables. Pass a list of the files.")


def _read_files(files: list[Path], sheet: str | None, decimal: Decimal | None) -> ad.AnnData:
    names = names_from_files([str(file.absolute()) for file in files])
    parts = []
    for file, name in zip(progress(files, "Reading") if len(files) > 1 else files, names, strict=True):
        with reading(file):
            parts.append(_to_part(read_table(file, sheet=sheet, decimal=decimal), name, decimal))
    if all(len(part.obs) == 1 for part in parts) and len({part.obs.index[0] for part in parts}) < len(parts):
        # The files all head their one column alike, so that only the files' names tell the samples apart.
        parts = [part._replace(obs=part.obs.set_axis([name])) for part, name in zip(parts, names, strict=True)]
    matrices, obs, var = parts[0] if len(parts) == 1 else _merge(parts, files)
    if not obs.index.is_unique:
        repeated = obs.index[obs.index.duplicated()].unique()
        raise ValueError(f"Several samples in {listed(files)} have the same name: {listed(repeated)}. Rename them.")
    values, *_ = matrices.values()
    warn_of_gaps(values, obs.index, var.index)
    layers = {unit: matrix for unit, matrix in matrices.items() if matrix is not values}
    bulk = ad.AnnData(values, obs=typed(obs), layers=layers)
    # Set afterwards: the constructor would advise making repeated genes unique, when they should be summed.
    bulk.var = var
    if aside := [*var.columns, *obs.columns]:
        logger.info("Read %d samples x %d genes; set aside in .var and .obs: %s.", *bulk.shape, listed(aside, 12))
    return bulk


def _to_part(table: Table, name: str, decimal: Decimal | None) -> _Part:
    """Sort a table's columns into samples and units."""
    lengths = [column for column in _LENGTHS if column in table.rows]
    var = table.rows.assign(**{column: to_numbers(table.rows[[column]], decimal)[:, 0] for column in lengths})
    columns = list(table.columns.index)
    if not table.named:
        columns = [name] if len(columns) == 1 else [f"{name}_{column}" for column in columns]
    elif all(column.lower().endswith((".bam", ".sam", ".cram")) for column in columns):
        columns = names_from_files(columns)
    elif units := _by_unit(columns, name):
        first = next(iter(units.values()))
        matrices = {unit: table.values[[found[sample] for sample in first]] for unit, found in units.items()}
        return _Part(matrices, table.columns.iloc[list(first.values())].set_axis(list(first)), var)
    return _Part({"counts": table.values}, table.columns.set_axis(columns), var)


def _by_unit(columns: list[str], name: str) -> dict[str, dict[str, int]] | None:
    """Find each sample's column in each unit, where the columns are named like `TPM` or `liver_TPM`."""
    found: dict[str, dict[str, int]] = {unit: {} for unit in UNITS}
    for position, column in enumerate(columns):
        fits = [(unit, match) for unit, pattern in _SAMPLE_AND_UNIT.items() if (match := pattern.fullmatch(column))]
        # `tpm_unstranded` is a unit, not the counts of a sample called tpm.
        samples = [(match["before"] or match["after"] or "", unit) for unit, match in fits]
        sample, unit = min(samples, key=lambda pair: len(pair[0]), default=(column, "counts"))
        found[unit][sample or name] = position
    units = {unit: samples for unit, samples in found.items() if samples}
    first, *others = units.values()
    is_complete = sum(map(len, units.values())) == len(columns) and all(set(first) == set(other) for other in others)
    return units if is_complete and (others or list(first) == [name]) else None


def _merge(parts: list[_Part], files: list[Path]) -> _Part:
    """Stack the files' samples over the genes that they all have."""
    units = [unit for unit in parts[0].matrices if all(unit in part.matrices for part in parts)]
    main = [next(iter(part.matrices)) for part in parts]
    if len(set(main)) > 1:
        other = next(i for i, unit in enumerate(main) if unit != main[0])
        raise ValueError(f"{files[0].name!r} holds {main[0]} and {files[other].name!r} {main[other]}. Use one unit.")
    if not all(part.var.index.equals(parts[0].var.index) for part in parts):
        parts = _on_shared_genes(parts, files)
    var = parts[0].var.copy()
    for column in _LENGTHS:
        if all(column in part.var for part in parts):
            # RSEM and salmon estimate a gene's length in each sample.
            var[column] = np.mean([part.var[column] for part in parts], axis=0)
    matrices = {unit: np.concatenate([part.matrices[unit] for part in parts]) for unit in units}
    return _Part(matrices, pd.concat([part.obs for part in parts]), var)


def _on_shared_genes(parts: list[_Part], files: list[Path]) -> list[_Part]:
    # A repeated gene is told apart by its turn.
    keys = [pd.MultiIndex.from_arrays([part.var.index, part.var.groupby(level=0).cumcount()]) for part in parts]
    shared = keys[0]
    for key, file in zip(keys, files, strict=True):
        if 2 * (is_shared := shared.isin(key)).sum() < max(len(shared), len(key)):
            raise ValueError(
                f"{file.name!r} has other genes ({listed(key.get_level_values(0))}) than {files[0].name!r} "
                f"({listed(parts[0].var.index)}). Pass a list of files that were counted against one annotation."
            )
        shared = shared[is_shared]
    if lost := sorted({gene for key in keys for gene, _ in key.difference(shared)}):
        warn(f"Left out genes that not every file has, {len(lost):,} in all: {listed(lost)}.")
    positions = [key.get_indexer(shared) for key in keys]
    return [
        _Part({unit: matrix[:, at] for unit, matrix in part.matrices.items()}, part.obs, part.var.iloc[at])
        for part, at in zip(parts, positions, strict=True)
    ]
