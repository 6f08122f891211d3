"""The report as one web page."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from backdecon._core.messages import counted

from . import wording
from .findings import Findings

PALETTE = ["#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#76b7b2", "#edc948", "#b07aa1", "#ff9da7", "#9c755f", "#2f4b5e"]
OTHER, UNKNOWN = "#a9aeb3", "#e2e4e6"
MOST_NAMED = 40
"""More samples are drawn without their names."""
MOST_DRAWN = 500
MOST_COLUMNS = 8
MOST_UNFOLDED = 300
MOST_LISTED = 200_000
"""Of samples x types. A page with more is slow to open."""


def write_page(findings: Findings, path: Path) -> None:
    """Fill in the template, which escapes all text."""
    environment = Environment(
        loader=PackageLoader("backdecon._report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = wording.percent, wording.p_value, counted, wording.test_name
    environment.filters.update({function.__name__: function for function in filters})
    environment.get_template("page.html").stream(
        report=findings,
        headline=wording.headline(findings),
        inputs=wording.inputs(findings),
        citations=wording.citations(findings),
        methods=wording.methods_paragraph(findings),
        bars=_stacked_bars(findings.fractions, findings.known.index, findings.colours, findings.unknown),
        blocks=_blocks(findings) if findings.fractions.size <= MOST_LISTED else None,
        is_unfolded=findings.fractions.size <= MOST_UNFOLDED,
    ).dump(str(path), encoding="utf-8")


def _blocks(findings: Findings) -> list[dict[str, Any]]:
    """Cut the table of all samples into blocks that fit the page. Few samples stand side by side, or else the types."""
    tables = [table[findings.types.index] for table in (findings.fractions, *findings.interval)]
    by_type = len(findings.fractions) <= MOST_COLUMNS < len(findings.types)
    tables = [table.T for table in tables] if by_type else tables
    values, (rows, columns) = np.stack(tables, axis=2), tables[0].axes
    parts = np.array_split(range(len(columns)), -(-len(columns) // MOST_COLUMNS))
    return [
        {"by_type": by_type, "columns": columns[part], "rows": zip(rows, values[:, part].tolist(), strict=True)}
        for part in parts
    ]


def _stacked_bars(
    fractions: pd.DataFrame, commonest_first: pd.Index, colours: Mapping[str, str], unknown: str | None
) -> dict[str, Any]:
    """Lay out a bar per sample, from the top down. Colours tell ten types apart, so rarer ones are drawn as one."""
    types = list(commonest_first[: len(PALETTE)])
    is_named = len(fractions) <= MOST_NAMED
    if not is_named:
        fractions = fractions.dropna().sort_values(types[0], ascending=False)
        fractions = fractions.iloc[:: -(-len(fractions) // MOST_DRAWN)]
    ends = fractions[types].fillna(0).cumsum(axis=1).to_numpy()
    fills = PALETTE[: len(types)]
    if set(types) <= set(colours):
        from matplotlib.colors import to_hex

        fills = [to_hex(colours[name]) for name in types]
    if n_others := len(commonest_first) - len(types):
        types, fills = [*types, counted(n_others, "other type")], [*fills, OTHER]
        ends = np.column_stack([ends, fractions[commonest_first].sum(axis=1)])
    if unknown:
        types, fills, ends = [*types, unknown], [*fills, UNKNOWN], np.column_stack([ends, fractions.sum(axis=1)])
    # Each type is one shape from the left edge, painted over the next: thin bars then leave no seams.
    outlines = ["M0 0" + "".join(f"H{100 * end:.1f}v1" for end in column) + "H0z" for column in ends.T]
    return {
        "layers": list(zip(types, fills, outlines, strict=True)),
        "names": list(fractions.index) if is_named else [],
        "n": len(fractions),
    }
