"""The two formats that describe their samples above the numbers: GEO series matrices and GCT."""

from collections import defaultdict

import pandas as pd

from .text import split


def read_geo_samples(lines: list[str]) -> tuple[pd.DataFrame | None, list[str]]:
    """Return the samples of a GEO series matrix, and the lines of its table. Any other file has no samples."""
    if not lines or not lines[0].lstrip('"').startswith(("!Series_", "!Sample_")):
        return None, lines
    columns: defaultdict[str, dict[int, str]] = defaultdict(dict)
    start = next((i for i, line in enumerate(lines) if "!series_matrix_table_begin" in line), len(lines))
    for line in lines[:start]:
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
    return pd.DataFrame(columns).sort_index(), lines[start + 1 :]


def read_gct_sizes(lines: list[str]) -> tuple[int, int, int] | None:
    """Read a GCT file's numbers of genes, annotation columns and annotation rows from its first two lines."""
    if len(lines) < 2 or lines[0].strip("\t\r\n ,;") not in {"#1.2", "#1.3"}:
        return None
    sizes = [int(size) for size in lines[1].replace(",", " ").replace(";", " ").split()]
    if len(sizes) not in {2, 4}:
        raise ValueError("the second line of a GCT file must hold two or four sizes.")
    return (sizes[0], sizes[2], sizes[3]) if len(sizes) == 4 else (sizes[0], 1, 0)
