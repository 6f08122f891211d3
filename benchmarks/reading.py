"""Time `read_bulk` against a bare `pandas.read_csv`."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sections import main

import backdecon as bd

N_GENES, N_SAMPLES, N_DISTINCT_ROWS = 60_000, 1000, 500
REPEATS = 3


def cpu_seconds(read: Callable[[Path], object], path: Path) -> float:
    """Time one read."""
    start = time.process_time()
    read(path)
    return time.process_time() - start


def speed() -> pd.DataFrame:
    """Least CPU seconds of three alternating reads of 60,000 genes x 1,000 samples."""
    rng = np.random.default_rng(0)
    counts = pd.DataFrame(rng.poisson(rng.lognormal(2, 2.5, (N_DISTINCT_ROWS, 1)), (N_DISTINCT_ROWS, N_SAMPLES)))
    readers = {"read_csv": lambda path: pd.read_csv(path, index_col=0), "read_bulk": bd.io.read_bulk}
    seconds = {}
    for unit, table in {"counts": counts, "TPM": (counts / 7.3).round(2)}.items():
        header, *rows = table.add_prefix("sample").to_csv(index=False).splitlines()
        with TemporaryDirectory() as folder:
            path = Path(folder, "bulk.csv")
            path.write_text(
                f"gene,{header}\n" + "".join(f"ENSG{i:011d},{rows[i % len(rows)]}\n" for i in range(N_GENES))
            )
            runs = [{name: cpu_seconds(read, path) for name, read in readers.items()} for _ in range(REPEATS)]
        seconds[unit] = pd.DataFrame(runs).min()
    return pd.DataFrame(seconds).T.eval("ratio = read_bulk / read_csv")


if __name__ == "__main__":
    main(__doc__, [speed])
