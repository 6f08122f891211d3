"""A bulk table that is already in memory, held to the same rules as a file."""

import numpy as np
import pandas as pd
from anndata import AnnData

from backdecon._core.messages import listed, logger
from backdecon._tables.labels import as_text

from .columns import keep_samples
from .layouts import ANNOTATION_COLUMNS, GENE_COLUMNS, SAMPLE_COLUMN, describing_genes, is_a, role
from .long import widened
from .sheets import typed
from .table import Table

_DESCRIBED = GENE_COLUMNS | ANNOTATION_COLUMNS


def annotations(frame: pd.DataFrame) -> pd.DataFrame:
    """Return what the frame says of its rows: its columns of text, under the rows' names."""
    return _split(frame, genes_in_rows=False)[0]


def to_anndata(frame: pd.DataFrame, *, genes_in_rows: bool) -> AnnData:
    """Return samples x genes. Columns of text, annotations of genes and summary rows are set aside."""
    labels, numbers = _split(frame, genes_in_rows=genes_in_rows)
    values = numbers.to_numpy(float, na_value=np.nan) if any(numbers.dtypes != "float32") else numbers.to_numpy()
    values = np.require(values, requirements="W")  # pandas 3 lends read-only views, which scanpy cannot work on
    others = pd.DataFrame(index=numbers.columns.map(as_text).rename(None))
    table = Table(values=values.T, rows=labels, columns=others)
    try:
        advice = "Pass only the samples' columns, or an AnnData."
        table = keep_samples(widened(table), name="sample", advice=advice) if genes_in_rows else table.transposed()
    except ValueError as error:
        raise ValueError(f"Cannot use the bulk's table: {error}") from None
    table = table.without_summaries()
    if aside := [*table.rows.columns, *table.columns.columns]:
        logger.info(f"Set aside as neither genes nor samples: {listed(aside)}")
    return table.to_anndata()


def _split(frame: pd.DataFrame, *, genes_in_rows: bool) -> tuple[pd.DataFrame, pd.DataFrame]:
    if frame.index.nlevels > 1:
        frame = frame.reset_index(level=list(range(1, frame.index.nlevels)))
    frame = frame.infer_objects()
    is_label = np.array([dtype.kind not in "iuf" for dtype in frame.dtypes], bool)
    for position in np.flatnonzero(is_label):
        column = frame.iloc[:, position]
        is_word = pd.to_numeric(column.astype(object), errors="coerce").isna() & column.notna()
        if column.dtype.kind == "O" and is_word.mean() < 0.5 and not role(str(column.name), _DESCRIBED):
            raise ValueError(
                f"The bulk's column {column.name!r} holds numbers as text, and these words: {listed(column[is_word])}. "
                "Correct it, and convert it with `pd.to_numeric`."
            )
    kinds = [role(str(name), _DESCRIBED) if genes_in_rows else None for name in frame.columns]
    if genes_in_rows:
        is_label[list(describing_genes(list(map(str, frame.columns))))] = True
    labels = frame.loc[:, is_label].rename(
        columns={name: kind for name, kind in zip(frame.columns, kinds, strict=True) if kind in {"symbol", "length"}}
    )
    names = frame.index
    # Sorting or filtering a frame leaves its row numbers out of order, while a gene's number may be its id.
    is_numbered = names.equals(pd.RangeIndex(len(frame)))
    if is_label[:1].any() and (is_numbered or (names.dtype.kind == "i" and is_a(str(frame.columns[0]), SAMPLE_COLUMN))):
        names, labels = pd.Index(labels.iloc[:, 0]), labels.iloc[:, 1:]
    labels = typed(labels).set_axis(names.astype(object).map(as_text))
    return labels, frame.loc[:, ~is_label] if is_label.any() else frame
