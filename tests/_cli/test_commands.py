import logging
import os
import re
import shlex
import shutil
import signal
import sys

import mudata
import numpy as np
import pandas as pd
import pytest

import backdecon as bd
from backdecon._cli import main
from backdecon._core.threads import n_threads

DECONVOLVE = "deconvolve reference.h5ad counts.tsv --metadata samples.csv -o out/first"


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    data = bd.datasets.pbmc_mixtures()
    cells, bulk = data["sc"], data["bulk"][:15].copy()
    cells.write_h5ad(folder / "cells.h5ad")
    bd.pp.reference(cells, "cell_type").write_h5ad(folder / "reference.h5ad")
    bulk.to_df().T.to_csv(folder / "counts.tsv", sep="\t")
    bulk.obs.assign(age=np.arange(15) % 4).to_csv(folder / "samples.csv", index_label="sample")
    return folder, bd.pp.combine(cells, bulk)


@pytest.fixture
def example(prepared, tmp_path, monkeypatch):
    """Files in the working folder, and the same data for Python."""
    monkeypatch.chdir(shutil.copytree(prepared[0], tmp_path, dirs_exist_ok=True))
    yield prepared[1].copy()
    logging.getLogger("backdecon").setLevel("INFO")


def run(line):
    return main(shlex.split(line))


def fractions(tmp_path):
    return pd.read_csv(tmp_path / "out/first/proportions.tsv", sep="\t", index_col="sample").rename_axis(None)


def files(tmp_path):
    return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_two_commands_give_the_numbers_of_python_in_silence(example, tmp_path, capsys, caplog):
    caplog.clear()
    assert run("reference cells.h5ad --groupby cell_type -o reference.h5ad") == 0
    assert run(DECONVOLVE) == 0
    assert (*capsys.readouterr(), caplog.text) == ("", "", "")
    assert {path.name for path in (tmp_path / "out/first").iterdir()} == {
        "proportions.tsv",
        "report.html",
        "results.h5mu",
    }
    bd.tl.deconvolve(example, "cell_type")
    for found in (fractions(tmp_path), bd.get.proportions(mudata.read_h5mu("out/first/results.h5mu"))):
        pd.testing.assert_frame_equal(found, bd.get.proportions(example), atol=1e-8)
    assert run("report out/first/results.h5mu --groups subtype --control Cytotoxic --covariate age -o t.xlsx") == 0
    example["bulk"].obs["age"] = np.arange(15) % 4
    expected = bd.tl.differences(example, "subtype", reference="Cytotoxic", covariates="age")
    np.testing.assert_allclose(pd.read_excel("t.xlsx", "Groups")["p_value"], expected["p_value"], rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "function", "arguments"),
    [
        ("--method lsfit --fraction rna", "deconvolve", {"method": "lsfit", "fraction": "rna"}),
        ("--malignant B", "deconvolve", {"malignant": "B"}),
        ("--unknown", "deconvolve", {"unknown": True}),
        ("--cross-validate --method lsfit --method dwls", "cross_validate", {"methods": ["lsfit", "dwls"]}),
    ],
)
def test_options_are_those_of_python(example, tmp_path, options, function, arguments):
    assert run(f"{DECONVOLVE} {options}") == 0
    getattr(bd.tl, function)(example, "cell_type", **arguments)
    pd.testing.assert_frame_equal(fractions(tmp_path), bd.get.proportions(example), atol=1e-8)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("reference cells.h5ad --groupby leiden -o new.h5ad", 1, "--groupby 'leiden' is not a column"),
        ("reference cells.h5ad -o new.h5ad", 1, "--groupby"),
        ("reference cells.h5ad --groupby cell_type -o cells.h5ad", 1, "would be overwritten"),
        ("reference cells.h5ad --groupby cell_type -o new.csv", 1, "must end in .h5ad"),
        ("reference absent.h5ad -o new.h5ad", 2, "does not exist"),
        ("deconvolve reference.h5ad samples.csv -o new/folder", 1, ""),
        ("deconvolve reference.h5ad counts.tsv", 2, "--output"),
        (f"{DECONVOLVE} --groups sex", 1, "'sex'"),
        (f"{DECONVOLVE} --covariate age", 1, "need --groups"),
        (f"{DECONVOLVE} --method lsfit --method dwls", 1, "need --cross-validate"),
        (f"{DECONVOLVE} --method best", 1, "'best'"),
        (f"{DECONVOLVE} --groups subtype --control nobody", 1, "--control 'nobody'"),
        ("deconvolve counts.tsv reference.h5ad -o new", 1, "Name the reference first"),
        ("reference cut.h5ad --groupby cell_type -o new.h5ad", 1, "Cannot read cut.h5ad"),
        ("report cells.h5ad -o report.html", 1, "cells.h5ad"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(example, tmp_path, capsys, line, status, message):
    (tmp_path / "out/first").mkdir(parents=True)
    (tmp_path / "out/first/proportions.tsv").write_text("earlier")
    (tmp_path / "cut.h5ad").write_bytes((tmp_path / "cells.h5ad").read_bytes()[:5000])
    before = files(tmp_path)
    capsys.readouterr()
    assert run(line) == status
    (error,) = capsys.readouterr().err.splitlines()
    assert error.startswith("Error: ")
    assert message in error
    assert files(tmp_path) == before


def test_a_failed_library_is_one_warning_and_an_empty_row(example, tmp_path, capsys):
    counts = pd.read_csv("counts.tsv", sep="\t", index_col=0)
    counts["mixture 3"] //= 1000
    counts.to_csv("counts.tsv", sep="\t")
    capsys.readouterr()
    assert run(DECONVOLVE) == 0
    (warning,) = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r"Warning: .*'mixture 3'.* See the report\.", warning)
    assert fractions(tmp_path).isna().all(axis=1).tolist() == [k == 2 for k in range(15)]


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(example, tmp_path, monkeypatch, sent):
    before = files(tmp_path)
    monkeypatch.setattr(mudata.MuData, "write_h5mu", lambda *_: signal.raise_signal(sent))
    assert run(f"{DECONVOLVE} --method lsfit") == 130
    assert files(tmp_path) == before


def test_a_terminal_shows_progress_and_threads_are_limited(example, monkeypatch, caplog):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setitem(os.environ, "OMP_NUM_THREADS", "8")
    caplog.clear()
    assert run("reference cells.h5ad --groupby cell_type -o new.h5ad --quiet --threads 1") == 0
    assert (caplog.text, n_threads()) == ("", 1)
    assert run("reference cells.h5ad --groupby cell_type -o new.h5ad") == 0
    assert "425 cells" in caplog.text
