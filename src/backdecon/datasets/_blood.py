"""Real blood: cells, bulk samples and their measured fractions."""

import os
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
from anndata import AnnData
from mudata import MuData
from scipy import sparse

from backdecon.pp import combine

FILE = "newman_pbmcs.zip"
URL = (
    "https://raw.githubusercontent.com/songlab-cal/rna-sieve/1b9def7b76e0c9747b6495bd6305a4360ab1fcda/"
    f"benchmarking_files/{FILE}"
)
SHA256 = "281d6950ae21d11635db1e9c5ee5696f7313f04950df00c7d3d8062d17738876"
FOLDER_VARIABLE = "BACKDECON_DATA_DIR"
SINGULAR = {"Neutrophils": "Neutrophil", "Monocytes": "Monocyte"}


def blood(*, folder: str | os.PathLike[str] | None = None) -> MuData:
    """Return real blood cells, 12 real whole-blood samples, and the fractions that were measured in those samples.

    The bulk samples and their flow cytometry are from Newman et al. (2019). The authors of RNA-Sieve (Erdmann-Pham et
    al., 2021) put them together with labelled cells. The first call downloads their file of 3 MB. Every call checks it
    against its SHA-256 hash.

    Parameters
    ----------
    folder
        Where the file is kept. By default the folder in the environment variable ``BACKDECON_DATA_DIR``, or else
        ``backdecon`` in your system's cache. To work without a network, put a copy of ``newman_pbmcs.zip`` there.

    Returns
    -------
    ``sc`` has the counts of 1,303 cells, with six types in ``obs["cell_type"]``. ``bulk`` has 12 samples in TPM, with
    the measured fractions of cells in ``obsm["truth"]``.

    Examples
    --------
    >>> import backdecon as bd
    >>> mdata = bd.datasets.blood()  # doctest: +SKIP
    >>> bd.tl.deconvolve(mdata, "cell_type")  # doctest: +SKIP
    >>> bd.pl.evaluation(mdata, "truth")  # doctest: +SKIP
    """
    with ZipFile(_fetch(folder)) as archive:
        # pandas is slow on a table this wide.
        header, *lines = archive.read("newman_counts.txt").decode().splitlines()
        cells, rows = zip(*(line.split("\t", 1) for line in lines), strict=True)
        counts = sparse.csr_matrix(np.loadtxt(rows, np.float32, delimiter="\t"))
        types = pd.read_csv(archive.open("newman_celltypes.txt"))["Celltype"]
        tpm = pd.read_csv(archive.open("newman_bulk_data.txt"), sep="\t", index_col=0).T
        truth = pd.read_csv(archive.open("newman_true_props.csv"), index_col=0).rename(columns=SINGULAR)
    obs = pd.DataFrame({"cell_type": pd.Categorical(types)}, index=list(cells))
    sc = AnnData(counts, obs=obs, var=pd.DataFrame(index=header.split("\t")[1:]))
    bulk = AnnData(tpm)
    bulk.obsm["truth"] = truth.loc[bulk.obs_names, obs["cell_type"].cat.categories]
    return combine(sc, bulk)


def _fetch(folder: str | os.PathLike[str] | None) -> str:
    import pooch

    folder = Path(folder or os.environ.get(FOLDER_VARIABLE) or pooch.os_cache("backdecon")).expanduser()
    try:
        return pooch.retrieve(URL, f"sha256:{SHA256}", fname=FILE, path=folder)
    except (OSError, ValueError) as error:  # the second is a wrong hash, as from a proxy that answers with its own page
        found = "is damaged" if (folder / FILE).exists() else "is not there yet"
        raise OSError(
            f"{folder / FILE} {found}, and could not be downloaded. Fetch {URL} on another computer and copy it there, "
            "or pass the `folder=` that holds it. `bd.datasets.pbmc_mixtures()` needs no download."
        ) from error
