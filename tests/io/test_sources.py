"""One table in every kind of file, whole and damaged."""

import bz2
import datetime as dt
import gzip
import lzma
import tarfile
import zipfile
from pathlib import Path

import anndata as ad
import numpy as np
import openpyxl
import pandas as pd
import pytest

import backdecon as bd

SAVED = Path(__file__).parents[1] / "data" / "saved"
GENES = ["CD3E", "LYZ", "MS4A1", "NKG7", "ACTB", "PPBP"]
COUNTS = pd.DataFrame({"ctl": range(11, 17), "drug": range(0, 351, 70)}, GENES, dtype=float)
TEXT = COUNTS.to_csv(sep="\t", index_label="gene").encode()


def assert_reads(path, table=COUNTS, **options):
    found = bd.io.read_bulk(path, **options).to_df().T
    assert (list(found.index), list(found.columns)) == (list(table.index), list(table.columns))
    np.testing.assert_array_equal(found, table)


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.xls", bytes),
        ("a.xls.gz", gzip.compress),
        ("a.tsv.gz", bytes),
        ("a.tsv", gzip.compress),
        ("a.bz2", bz2.compress),
        ("a.xz", lzma.compress),
    ],
)
def test_the_content_counts_and_not_the_name(tmp_path, name, pack):
    (tmp_path / name).write_bytes(pack(TEXT))
    assert_reads(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["matrix.rds", "frame.rds", "tibble.rds", "tximport.rds", "workspace.rda", "counts.xls"]
)
def test_files_of_r_and_old_excel(name):
    assert_reads(SAVED / name)
    np.testing.assert_array_equal(bd.io.read_signature(SAVED / name), COUNTS)


def test_other_tables_of_r():
    assert_reads(SAVED / "tximport.rds", COUNTS / 2, sheet="abundance")
    with pytest.raises(ValueError, match=r"nameless\.rds.*row and column names"):
        bd.io.read_bulk(SAVED / "nameless.rds")


def test_a_sample_sheet_of_r(tmp_path):
    bulk = bd.io.read_bulk(SAVED / "workspace.rda", metadata=SAVED / "workspace.rda")
    bulk.write_h5ad(tmp_path / "bulk.h5ad")
    assert list(bulk.obs["group"]) == ["None", "X"]
    assert bulk.obs[["age", "ill", "note"]].isna().to_numpy().tolist() == [[False] * 3, [True] * 3]


def test_a_zip_is_a_folder(tmp_path):
    one = zipped(tmp_path / "one.zip", {"out/counts.tsv": TEXT, "README.txt": "Ours", "__MACOSX/._counts.tsv": b"\xff"})
    assert_reads(one)
    np.testing.assert_array_equal(bd.io.read_signature(one), COUNTS)
    each = {f"{name}.txt.gz": gzip.compress(COUNTS[name].to_csv(header=False).encode()) for name in COUNTS}
    assert_reads(zipped(tmp_path / "each.zip", each))
    two = zipped(tmp_path / "two.zip", {"counts.tsv": TEXT, "tpm.csv": (COUNTS / 2).to_csv()})
    assert_reads(two, COUNTS / 2, sheet="tpm.csv")
    with pytest.raises(ValueError, match="same name"):
        bd.io.read_bulk(two)


@pytest.mark.parametrize("epoch", [dt.datetime(1899, 12, 30), dt.datetime(1904, 1, 1)], ids=["Windows", "Mac"])
def test_a_count_that_is_formatted_as_a_date(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch = epoch
    for row in [("gene", *COUNTS), *COUNTS.itertuples()]:
        book.active.append(row)
    book.active["C2"].number_format = book.active["C5"].number_format = "d-mmm"
    book.save(tmp_path / "counts.xlsx")
    assert_reads(tmp_path / "counts.xlsx")
    book.active["C5"] = dt.datetime(2024, 5, 1)  # what a German Excel makes of 1.5
    book.save(tmp_path / "counts.xlsx")
    with pytest.raises(ValueError, match="is a date"):
        bd.io.read_bulk(tmp_path / "counts.xlsx")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_text_that_is_not_utf8_is_refused_with_the_fix(tmp_path, encoding):
    (tmp_path / "samples.csv").write_text("sample,dose\nctl,none\ndrug,5 µM\n", encoding=encoding)
    with pytest.raises(ValueError, match=r"samples\.csv.*not UTF-8.*Windows.*'CSV UTF-8'"):
        bd.io.read_bulk(SAVED / "matrix.rds", metadata=tmp_path / "samples.csv")


@pytest.mark.parametrize("name", ["a.gz", "a.bz2", "a.xz", "a.zip", "a.xlsx", "a.xls", "a.rds", "a.h5ad"])
@pytest.mark.parametrize("damage", ["cut", "overwritten"])
def test_a_damaged_file_is_named(tmp_path, name, damage):
    path = tmp_path / name
    {
        ".gz": lambda: path.write_bytes(gzip.compress(TEXT)),
        ".bz2": lambda: path.write_bytes(bz2.compress(TEXT)),
        ".xz": lambda: path.write_bytes(lzma.compress(TEXT)),
        ".zip": lambda: zipped(path, {"a.tsv": TEXT}),
        ".xlsx": lambda: COUNTS.to_excel(path),
        ".xls": lambda: path.write_bytes((SAVED / "counts.xls").read_bytes()),
        ".rds": lambda: path.write_bytes((SAVED / "matrix.rds").read_bytes()),
        ".h5ad": lambda: ad.AnnData(COUNTS.T).write_h5ad(path),
    }[path.suffix]()
    content = path.read_bytes()
    kept = content[: len(content) // 4]
    path.write_bytes(kept if damage == "cut" else kept.ljust(len(content), b"\xff"))
    with pytest.raises(ValueError, match=f"Cannot read .*{name}"):
        bd.io.read_bulk(path)


def test_text_that_is_cut_within_a_row(tmp_path):
    (tmp_path / "a.tsv").write_bytes(TEXT[:-9])
    with pytest.raises(ValueError, match=r"a\.tsv.*cut short.*'PPBP'"):
        bd.io.read_bulk(tmp_path / "a.tsv")


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("rows", [(5, 9), (1000, 2999), (700,), (3, 400, 401)], ids=str)
def test_stray_quotes_swallow_no_rows(tmp_path, separator, rows):
    table = pd.DataFrame({"ctl": range(3000), "drug": 7}, [f"G{i}" for i in range(3000)])
    notes = ['"5 prime' if i in rows else '"two\nlines"' if i == 20 else "plain" for i in range(3000)]
    lines = [("gene", "note", *table), *zip(table.index, notes, table["ctl"], table["drug"], strict=True)]
    (tmp_path / "a.txt").write_text("".join(separator.join(map(str, line)) + "\n" for line in lines))
    assert_reads(tmp_path / "a.txt", table)


@pytest.mark.parametrize(("name", "mode"), [("GSE1_RAW.tar", "w"), ("counts.tar.gz", "w:gz")])
def test_a_tar_is_a_folder(tmp_path, name, mode):
    with tarfile.open(tmp_path / name, mode) as tar:
        for sample in COUNTS:
            COUNTS[sample].to_csv(tmp_path / "one.gz", header=False)
            tar.add(tmp_path / "one.gz", f"./{sample}.txt.gz")
    assert_reads(tmp_path / name)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    with pytest.raises(ValueError, match=f"{name}.*damaged"):
        bd.io.read_bulk(tmp_path / name)


def test_a_failed_download_is_called_a_web_page(tmp_path):
    (tmp_path / "a.tsv.gz").write_text("<!DOCTYPE html>\n<title>404</title>\n")
    with pytest.raises(ValueError, match=r"a\.tsv\.gz.*web page"):
        bd.io.read_bulk(tmp_path / "a.tsv.gz")
