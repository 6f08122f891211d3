"""What the accuracy benchmarks share: the public data, and a command line that runs sections by name."""

import argparse
import logging
import os
import warnings
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import pandas as pd

BLOOD_STUDIES = ["pbmc3k", "pbmc_kang", "blood_newman"]
BLOOD_TYPES = {
    "B": ["B", "B Activated"],
    "CD4 T": ["CD4T", "Naive CD4 T", "Memory CD4 T", "CD4 Naive T", "CD4 Memory T"],
    "CD8 T": ["CD8T", "CD8 T"],
    "NK": ["NK"],
    "Monocyte": ["Monocyte", "CD14+ Mono", "FCGR3A+ Mono", "CD14 Mono", "CD16 Mono"],
}
DISTINCT_TYPES = ["Naive CD4 T", "CD14+ Mono", "FCGR3A+ Mono", "B", "NK"]


def data_path(*parts: str) -> Path:
    """Return a path among the public data."""
    return Path(os.environ["BACKDECON_REFERENCE_DATA"], "data", *parts)


def read(study: str, name: str = "sc") -> ad.AnnData:
    """Read a study's cells or bulk."""
    return ad.read_h5ad(data_path(study, f"{name}.h5ad"))


def blood(study: str) -> ad.AnnData:
    """Read a blood study's cells, under the five type names that all three studies can share."""
    cells = read(study)
    coarse = {fine: name for name, members in BLOOD_TYPES.items() for fine in members}
    cells.obs["cell_type"] = pd.Categorical(cells.obs["cell_type"].astype(str).map(coarse), list(BLOOD_TYPES))
    return cells[cells.obs["cell_type"].notna()].copy()


def main(description: str | None, sections: list[Callable[[], object]]) -> None:
    """Print the result of each section that the command line names, or of all."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", help=", ".join(by_name))
    logging.getLogger("backdecon").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    for name in parser.parse_args().sections or by_name:
        result = by_name[name]()
        text = result.round(3).to_string() if isinstance(result, pd.DataFrame | pd.Series) else result
        print(f"## {name}: {by_name[name].__doc__}\n{text}\n", flush=True)
