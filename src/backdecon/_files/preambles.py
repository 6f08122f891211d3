"""The two formats that describe their samples above the numbers: GEO series matrices and GCT."""

from collections import defaultdict
from typing import IO

import pandas as pd

from .text import split


def read_geo_samples(text: IO[str]) -> pd.DataFrame | None:
    """Read the samples of a GEO series matrix, and stop where its table begins. Any other file is left at its start."""
    is_geo = text.readline().lstrip('"').startswith(("!Series_", "!Sample_"))
    text.seek(0)
    if not is_geo:
        return None
    columns: defaultdict[str, dict[int, str]] = defaultdict(dict)
    for line in iter(text.readline, ""):
        if "!series_matrix_table_begin" in line:
            break
        if not line.lstrip('"').startswith("!Sample_"):
            continue
        ((_, (label, *fields)),) = split([line], "\t")
        for sample, field in enumerate(fields):
            key, value = label.removeprefix("!Sample_"), field
            # Samples may list their characteristics in different orders, so each field brings its own key.
            if key.startswith("characteristics") and ":" in field:
                key, value = (part.strip() for part in field.split(":", 1))
            if value:
                earlier = columns[key].get(sample)
                columns[key][sample] = f"{earlier}; {value}" if earlier else value
    return pd.DataFrame(columns).sort_index()


def read_gct_sizes(text: IO[str]) -> tuple[int, int, int] | None:
    """Read a GCT file's numbers of genes, annotation columns and annotation rows, and stop at its header."""
    if text.readline().strip("\t\r\n ,;") not in {"#1.2", "#1.3"}:
        text.seek(0)
        return None
    sizes = [int(size) for size in text.readline().replace(",", " ").replace(";", " ").split()]
    if len(sizes) not in {2, 4}:
        raise ValueError("the second line of a GCT file must hold two or four sizes.")
    return (sizes[0], sizes[2], sizes[3]) if len(sizes) == 4 else (sizes[0], 1, 0)
