"""Tables that give several names for each gene: the user's own, a GTF, and HGNC's or BioMart's as downloaded."""

import re
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from backdecon._core.messages import listed
from backdecon._genes.names import FORMER, LENGTH, as_names, is_diverse

from .layouts import ANNOTATION_COLUMNS, GAPS, GENE_COLUMNS, is_a
from .sheets import read_sheets
from .sources import FilePath, open_text, reading
from .text import to_quantities

GeneTable: TypeAlias = pd.DataFrame | pd.Series | Mapping[Any, Any] | FilePath

_FORMER_COLUMNS = (r"prev(ious)?(_symbols?)?", r"alias(es)?(_symbols?)?|(\w+_)?synonyms?")
"""A gene's other symbols, the more trusted first."""
_NAME_COLUMN = (
    r"\w*(symbol|ensembl|entrez|ncbi|gene_?(stable_)?(id|name)|transcript_(stable_)?id|probe|affy|refseq_mrna)\w*"
    r"|hgnc_id|human|mouse|rat"
)
_OTHER_COLUMN = r"(\w+_)?(date|group|type|description|confidence|status|source|name_of|(alias|prev\w*)_names?)(_\w+)?"
_MOST_COLUMNS = 4
"""A wider table is a database's, of which only the usual kinds of name are kept."""
_FEATURES = {"gene", "ncRNA_gene", "transcript", "exon"}
_ATTRIBUTES = {"gene_id": "gene_id[ =]", "symbol": "(?:gene(?:_name|_symbol)?[ =]|Name=)", "entrez": 'db_xref "GeneID:'}


def read_gene_table(given: GeneTable) -> pd.DataFrame:
    """Return a column of text for each kind of name, in a form that can be saved, and any lengths."""
    if isinstance(given, str | PathLike) and {".gtf", ".gff", ".gff3"} & set(Path(str(given).lower()).suffixes):
        return _read_gtf(Path(given).expanduser())
    sheets = read_sheets(pd.Series(given) if isinstance(given, Mapping) else given)
    table = max(sheets, key=len)
    too_few = ValueError(f"`gene_table` needs two kinds of name for each gene. Its columns: {listed(table.columns)}.")
    if table.shape[1] < 2 or table.empty:
        raise too_few
    if isinstance(given, str | PathLike) and not any(is_a(name, _NAME_COLUMN) for name in table):
        # Such files often have no header. If there is one, it matches no gene.
        table = pd.concat([table, table.columns.to_frame().T], ignore_index=True)
    table = table.rename(columns=lambda name: str(name).replace("/", "_"))
    for name in (name for name in table if is_a(name, "status")):
        table = table[~table[name].astype(str).str.contains("withdrawn", case=False)]
    for name in [name for name in table if is_a(name, "db_?xrefs?")]:  # NCBI's list of other databases' ids
        table = table.assign(ensembl=table[name].astype(str).str.extract(r"Ensembl:(\w+)")[0])

    former = [name for pattern in _FORMER_COLUMNS for name in table if is_a(name, pattern)]
    lengths = [name for name in table if is_a(name, ANNOTATION_COLUMNS["length"])]
    names = {name: _names(table[name]) for name in _name_columns(table.drop(columns=former + lengths))}
    result = pd.DataFrame(names, dtype=object)
    if former and names:
        result[FORMER] = _former_symbols([_names(table[name]) for name in former], list(names.values()))
    if lengths:
        try:
            result[LENGTH] = to_quantities(table[lengths[0]])
        except ValueError as error:
            raise ValueError(
                f"The gene table's column {lengths[0]!r} must hold plain numbers, without thousands separators."
            ) from error
    if not names or result.shape[1] < 2:
        raise too_few
    return result.drop_duplicates(ignore_index=True)


def _name_columns(table: pd.DataFrame) -> list[str]:
    if table.shape[1] <= 2:
        return list(table)
    other = "|".join([_OTHER_COLUMN, *ANNOTATION_COLUMNS.values()])
    names = [name for name in table if not is_a(name, other) or is_a(name, "transcript_id")]
    usual = [name for name in names if is_a(name, _NAME_COLUMN) or is_a(name, "|".join(GENE_COLUMNS.values()))]
    names = usual if table.shape[1] > _MOST_COLUMNS and len(usual) > 1 else names
    return [name for name in names if is_diverse(_names(table[name]))]


def _names(column: pd.Series) -> np.ndarray:
    names = as_names(column)
    return np.where(pd.Index(names, dtype=object).isin(GAPS | {"-"}), "", names)


def _former_symbols(columns: list[np.ndarray], current: list[np.ndarray]) -> np.ndarray:
    """List each row's other symbols, but for those that now name a gene, or that several genes have had."""
    genes = pd.factorize(_gene_of_each_row(current))[0]
    taken = {name for column in current for name in column.tolist()} | {""}
    kept: list[list[str]] = [[] for _ in genes]
    for column in columns:
        rows: dict[str, list[int]] = {}
        for row in np.flatnonzero(column != "").tolist():
            for symbol in re.split(r"\s*[|,;]\s*", column[row]):
                rows.setdefault(symbol, []).append(row)
        for symbol, (row, *others) in rows.items():
            if symbol not in taken and all(genes[other] == genes[row] for other in others):
                kept[row].append(symbol)
        taken.update(rows)
    return np.array(["\t".join(symbols) for symbols in kept], object)


def _gene_of_each_row(columns: list[np.ndarray]) -> np.ndarray:
    """Choose the name that a gene's rows share: BioMart writes a row for each of its transcripts and synonyms."""
    filled = [column for column in columns if 2 * np.count_nonzero(column) > len(column)] or columns
    return max(filled, key=lambda column: pd.Series(column[column != ""]).duplicated().mean())


def _read_gtf(path: Path) -> pd.DataFrame:
    """Read ids and symbols, and as length what the exons cover together, as featureCounts does."""
    patterns = [re.compile(rf'(?:^|; ?){start}"?([^";\n]+)') for start in _ATTRIBUTES.values()]
    find_id = re.compile(r'gene_id[ =]"?([^";\n]+)').search
    names: dict[str, list[str]] = {}
    exons: dict[tuple[str, str], set[tuple[str, str]]] = {}
    with reading(path), open_text(path) as text:
        for line in text:
            fields = line.split("\t", 8)
            if len(fields) < 9 and line.strip() and line[0] != "#" and names:
                raise ValueError(f"it is damaged or cut short at the line {line[:80]!r}.")
            if len(fields) < 9 or fields[2] not in _FEATURES or not (found := find_id(fields[8])):
                continue
            if found[1] not in names:
                names[found[1]] = [name[1] if (name := pattern.search(fields[8])) else "" for pattern in patterns]
            if fields[2] == "exon":
                exons.setdefault((found[1], fields[0]), set()).add((fields[3], fields[4]))
        if not names:
            raise ValueError("no line of it is a gene or an exon with a `gene_id`. Use the annotation's GTF.")
        lengths: dict[str, int] = {}
        for (gene, _), spans in exons.items():
            # A gene that is also placed on an alternative contig is not twice as long.
            lengths[gene] = max(lengths.get(gene, 0), _covered(spans))
    table = pd.DataFrame(names.values(), columns=list(_ATTRIBUTES), dtype=object)
    return table.loc[:, (table != "").any()].assign(**{LENGTH: [float(lengths.get(gene, "nan")) for gene in names]})


def _covered(spans: set[tuple[str, str]]) -> int:
    total = reached = 0
    for start, end in sorted((int(start), int(end)) for start, end in spans):
        total += max(0, end - max(start - 1, reached))
        reached = max(reached, end)
    return total
