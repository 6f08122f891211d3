"""The report's tables as an Excel workbook."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell
from openpyxl.styles import Alignment, Font
from openpyxl.utils import get_column_letter

from .findings import Findings
from .wording import citations, headline, inputs, methods_paragraph

WIDEST = 100


def write_workbook(findings: Findings, path: Path) -> None:
    """Write a sheet per table, with every digit."""
    about = [("Result", sentence) for sentence in headline(findings)] + list(inputs(findings).items())
    about += [("Methods", methods_paragraph(findings)), *(("Citation", paper) for paper in citations(findings))]
    by_sample = zip(("Fractions", "Lower 90%", "Upper 90%"), (findings.fractions, *findings.interval), strict=False)
    sheets = {
        "Summary": pd.DataFrame(about, columns=["topic", "text"]),
        **{name: _with_names(table, "sample") for name, table in by_sample},
        "Cell types": _with_names(findings.types, "type"),
        "Fit of samples": _with_names(findings.fit, "sample"),
    }
    if findings.comparison is not None:
        sheets["Comparison"] = findings.comparison.scores
    if findings.groups:
        tables = [
            _with_names(own.set_axis([own.attrs["design"]["groupby"]] * len(own)), "column") for own in findings.groups
        ]
        sheets["Groups"] = pd.concat(tables)
    workbook = Workbook(write_only=True)
    for name, table in sheets.items():
        _fill(workbook.create_sheet(name), table)
    workbook.save(path)


def _with_names(table: pd.DataFrame, name: str) -> pd.DataFrame:
    return table.rename_axis(name).reset_index(allow_duplicates=True)


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    bold, wrapped = Font(bold=True), Alignment(wrap_text=True, vertical="top")

    def cell(value: Any, is_header: bool = False) -> Any:
        if isinstance(value, float) and np.isinf(value):
            value = str(value)
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value))
        text.data_type = "s"  # or "=1+1" would be a formula, and "#N/A" an error
        if is_header:
            text.font = bold
        if len(value) > WIDEST:
            text.alignment = wrapped
        return text

    for place, (name, column) in enumerate(table.items(), start=1):
        texts = [name] if pd.api.types.is_numeric_dtype(column) else [name, *column]
        width = max(len(str(text)) for text in texts)
        sheet.column_dimensions[get_column_letter(place)].width = min(max(width, 10), WIDEST) + 2
    sheet.freeze_panes = "B2"
    sheet.append([cell(name, is_header=True) for name in table.columns])
    for row in table.to_numpy(object).tolist():
        sheet.append([cell(value) for value in row])
