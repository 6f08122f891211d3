"""Time the readers against a bare `pandas.read_csv` or `read_excel` of the same files."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sections import main

import backdecon as bd

N_GENES, N_DISTINCT_ROWS = 60_000, 500
REPEATS = 3


def counts(n_samples: int, n_genes: int = N_DISTINCT_ROWS) -> pd.DataFrame:
    """Draw genes x samples."""
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.lognormal(2, 2.5, (n_genes, 1)), (n_genes, n_samples))
    return pd.DataFrame(values, pd.Index([f"ENSG{i:011d}" for i in range(n_genes)], name="gene")).add_prefix("sample")


def write_large(table: pd.DataFrame, path: Path) -> None:
    """Repeat the rows under new names, which is far quicker than writing as many distinct ones."""
    header, *rows = table.to_csv(index=False).splitlines()
    path.write_text(f"gene,{header}\n" + "".join(f"ENSG{i:011d},{rows[i % len(rows)]}\n" for i in range(N_GENES)))


def write_folder(path: Path) -> None:
    """Write a file for each sample, as HTSeq does."""
    path.mkdir()
    text = counts(1, N_GENES).to_csv(header=False) + "__no_feature,5\n"
    for sample in range(24):
        (path / f"sample{sample}.txt").write_text(text)


def read_plainly(path: Path) -> None:
    """Parse the files, and check nothing."""
    for file in path.iterdir() if path.is_dir() else [path]:
        (pd.read_excel if file.suffix == ".xlsx" else pd.read_csv)(file, index_col=0)


def cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    """Time one read."""
    start = time.process_time()
    read(path)
    return time.process_time() - start


def compared(jobs: dict[str, tuple[Callable[[Path], object], Callable[[Path], object]]]) -> pd.DataFrame:
    """Write each file, and read it in turn with pandas and with its reader."""
    seconds = {}
    for name, (write, reader) in jobs.items():
        with TemporaryDirectory() as folder:
            write(path := Path(folder, "table.xlsx" if "Excel" in name else "table"))
            readers = {"pandas": read_plainly, "backdecon": reader}
            runs = [{name: cpu_seconds(read, path) for name, read in readers.items()} for _ in range(REPEATS)]
        seconds[name] = pd.DataFrame(runs).min()
    return pd.DataFrame(seconds).T.eval("ratio = backdecon / pandas")


def usual() -> pd.DataFrame:
    """Least CPU seconds of three reads of files of a usual size."""
    fractions = pd.DataFrame(np.random.default_rng(0).dirichlet(np.ones(22), 200), counts(200).columns)
    numbers = counts(200, 40).T
    sheet = numbers.join((numbers % 3).map("group {}".format), rsuffix="_group").astype(str)
    read_bulk = bd.io.read_bulk
    return compared(
        {
            "500 genes x 6": (counts(6).to_csv, read_bulk),
            "60,000 genes x 12": (partial(write_large, counts(12)), read_bulk),
            "20,000 genes x 12, transposed": (counts(12, 20_000).T.to_csv, read_bulk),
            "5,000 genes x 12, Excel": (counts(12, 5000).to_excel, read_bulk),
            "24 files of 60,000 genes": (write_folder, read_bulk),
            "500 genes x 200, sheet of 80 columns": (counts(200).to_csv, partial(read_bulk, metadata=sheet)),
            "signature, 500 x 22": (counts(22).to_csv, bd.io.read_signature),
            "fractions, 200 x 22": (fractions.add_prefix("type").to_csv, bd.io.read_proportions),
        }
    )


def large() -> pd.DataFrame:
    """Least CPU seconds of three reads of 60,000 genes x 1,000 samples."""
    tables = {"counts": counts(1000), "TPM": (counts(1000) / 7.3).round(2)}
    return compared({unit: (partial(write_large, table), bd.io.read_bulk) for unit, table in tables.items()})


if __name__ == "__main__":
    main(__doc__, [usual, large])
