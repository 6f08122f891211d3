import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from zipfile import ZipFile

import anndata
import numpy as np
import pandas as pd
import pytest
from reference_data import outside

import backdecon as bd
from backdecon.datasets import _blood

GENES = [f"g{i}" for i in range(200)]
COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(2, (3, 200)), ["c1", "c2", "c3"], GENES)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a server on this computer offers in place of the real one."""
    (tmp_path / "server").mkdir()
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "server")) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(_blood, "URL", f"http://127.0.0.1:{server.server_port}/{_blood.FILE}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("BACKDECON_DATA_DIR", str(tmp_path / "cache"))
        yield tmp_path / "server" / _blood.FILE
        server.shutdown()


@pytest.fixture
def small(served, monkeypatch):
    with ZipFile(served, "w") as archive:
        archive.writestr("newman_counts.txt", COUNTS.to_csv(sep="\t"))
        archive.writestr("newman_celltypes.txt", "Celltype\nMonocyte\nB\nB\n")
        archive.writestr("newman_bulk_data.txt", COUNTS[:2].set_axis(["s1", "s2"]).T.to_csv(sep="\t"))
        archive.writestr("newman_true_props.csv", "samples,Monocytes,B\ns2,0.1,0.9\ns1,0.7,0.3\n")
    monkeypatch.setattr(_blood, "SHA256", hashlib.sha256(served.read_bytes()).hexdigest())
    return served


def test_the_file_is_downloaded_once(small):
    bd.datasets.blood()
    small.unlink()
    mdata = bd.datasets.blood()
    pd.testing.assert_frame_equal(mdata["sc"].to_df(), COUNTS, check_dtype=False)
    assert mdata["sc"].obs["cell_type"].tolist() == ["Monocyte", "B", "B"]
    assert mdata["bulk"].obsm["truth"]["Monocyte"].to_dict() == {"s1": 0.7, "s2": 0.1}


def test_a_local_copy_needs_no_download(small, tmp_path):
    small.rename(tmp_path / small.name)
    assert bd.datasets.blood(folder=tmp_path)["bulk"].n_obs == 2


def test_a_damaged_copy_is_replaced(small, tmp_path):
    (tmp_path / small.name).write_text("half a file")
    assert bd.datasets.blood(folder=tmp_path)["bulk"].n_obs == 2


@pytest.mark.parametrize("answer", [None, "<html>Log in to use this network</html>"])
def test_a_failed_download_says_what_to_do_and_leaves_nothing(served, tmp_path, answer):
    if answer:
        served.write_text(answer)
    with pytest.raises(OSError, match=r"could not be downloaded\. Fetch http://127.*copy it there"):
        bd.datasets.blood()
    assert not list((tmp_path / "cache").iterdir())


def test_the_real_file_has_our_hash_and_its_known_content(served):
    served.write_bytes(outside("sources", _blood.FILE).read_bytes())
    mdata, known = bd.datasets.blood(), outside("data", "blood_newman")
    for name in ("sc", "bulk"):
        expected = anndata.read_h5ad(known / f"{name}.h5ad")
        pd.testing.assert_frame_equal(mdata[name].to_df(), expected.to_df(), check_dtype=False)
        assert mdata[name].obs.to_dict("list") == expected.obs.to_dict("list")
    truth = pd.read_csv(known / "truth.csv", index_col=0).rename_axis(None)
    pd.testing.assert_frame_equal(mdata["bulk"].obsm["truth"], truth, check_like=True)
