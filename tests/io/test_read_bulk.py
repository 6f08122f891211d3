"""One small table in every layout and spelling."""

import gzip
import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import backdecon as bd

IDS = ["ENSG00000198851.10", "ENSG00000090382.7", "ENSG00000156738.18", "ENSG00000167034.10"]
SYMBOLS = ["CD3E", "LYZ", "MS4A1", "NKX3-1"]
LENGTHS = [1500, 900, 3200, 2100]
COUNTS = pd.DataFrame({"ill": [12.5, 0, 15000, 7], "well": [3, 2500.25, 1, 0], "old": [9, 8, 40, 1]}, index=IDS)
HEADER = "ill\twell\told"
HTSEQ = ["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"]
STAR = ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"]


def body(template, sample="ill"):
    """A line per gene."""
    return "".join(
        template.format(
            id=gene,
            symbol=SYMBOLS[i],
            length=LENGTHS[i],
            number=i + 1,
            all="\t".join(f"{value:g}" for value in COUNTS.loc[gene]),
            one=f"{COUNTS.loc[gene, sample]:g}",
            tpm=COUNTS.loc[gene, sample] * 2 + 0.5,
        )
        + "\n"
        for i, gene in enumerate(IDS)
    )


CLEAN = f"gene\t{HEADER}\n" + body("{id}\t{all}")
CSV = CLEAN.replace("\t", ",")
DECIMAL_COMMAS = CLEAN.replace("12.5", "12,5").replace("0.25", "0,25")
GEO_SAMPLES = (
    '!Series_title\t"Blood, 5" tubes"\n\n!Sample_title\t"P1"\t"P2"\t"P3"\n'
    '!Sample_geo_accession\t"ill"\t"well"\t"old"\n'
    '!Sample_characteristics_ch1\t"age: 41"\t"sex: F"\t"age: 90"\n'
    '!Sample_characteristics_ch1\t"sex: M"\t"age: 35"\t""\n'
    '!series_matrix_table_begin\n"ID_REF"\t"ill"\t"well"\t"old"\n'
)
MERGED = {
    "tsv": CLEAN,
    "csv": CSV,
    "featureCounts": '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "a,b.gtf"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\t/bam/ill.bam\t/bam/well.sorted.bam\t/bam/old.bam\n"
    + body("{id}\t1;1\t10;500\t90;700\t+;+\t{length}\t{all}"),
    "featureCounts of one exon, by folder": "Geneid\tChr\tStart\tEnd\tStrand\tLength\t"
    + "\t".join(f"{name}/Aligned.sortedByCoord.out.bam" for name in COUNTS)
    + "\n"
    + body("{id}\t1\t10\t90\t+\t{length}\t{all}"),
    "HTSeq": f"\t{HEADER}\n" + "".join(f"{row}\t5\t6\t7\n" for row in sorted(HTSEQ)) + body("{id}\t{all}"),
    "STAR": f"gene\t{HEADER}\n" + "".join(f"{row}\t5\t6\t7\n" for row in STAR) + body("{id}\t{all}"),
    "RSEM": f"gene_id\ttranscript_id(s)\t{HEADER}\n" + body("{id}\tENST1,ENST2\t{all}"),
    "salmon": f"gene_id\tgene_name\t{HEADER}\n" + body("{id}\t{symbol}\t{all}"),
    "GCT 1.2": f"#1.2\n4\t3\nName\tDescription\t{HEADER}\n" + body("{id}\t{symbol}\t{all}"),
    "GCT 1.3": f"#1.3\n4\t3\t2\t2\nid\tsymbol\tscore\t{HEADER}\nage\tna\tna\t41\t35\t90\nsex\tna\tna\tM\tF\tF\n"
    + body("{id}\t{symbol}\t{number}\t{all}"),
    "GEO": GEO_SAMPLES + body('"{id}"\t{all}') + "!series_matrix_table_end\n",
    "CIBERSORTx": CLEAN.replace("gene", "Gene"),
    "write.table": '"ill" "well" "old"\n' + body('"{id}"\t{all}').replace("\t", " "),
    "write.table with symbols": f"gene_name\t{HEADER}\n" + body("{id}\t{symbol}\t{all}"),
    "write.csv": '"","ill","well","old"\n' + body('"{id}"\t{all}').replace("\t", ","),
    "write.csv with row numbers": (f'""\tgene\t{HEADER}\n' + body('"{number}"\t{id}\t{all}')).replace("\t", ","),
    "write.csv2": DECIMAL_COMMAS.replace("\t", ";"),
    "cBioPortal": f"gene_id\tHugo_Symbol\tEntrez_Gene_Id\t{HEADER}\n" + body("{id}\t{symbol}\t{length}\t{all}"),
    "BED": f"#chr\tstart\tend\tgene_id\t{HEADER}\n" + body("1\t10\t90\t{id}\t{all}"),
    "annotations last": f"{HEADER}\tgene_id\tremarks\tTotal\n" + body("{all}\t{id}\tchecked\t99"),
    "decimal commas": DECIMAL_COMMAS,
    "byte-order mark": "\ufeff" + CSV,
    "Windows line ends": CSV.replace("\n", "\r\n"),
    "old Mac line ends": CSV.replace("\n", "\r"),
    "title": 'Counts; batch 2, 5" plates\n\nExported:,2024\n' + CSV,
    "padded title": "Counts,,,\n,,,\n" + CSV,
    "sep line": "sep=;\n" + CLEAN.replace("\t", ";"),
    "groups above the header": ",case,control,control\n" + CSV,
    "units below the header": CSV.replace("old\n", "old\n,reads,reads,reads\n"),
    "empty rows": CSV.replace("\n", "\n\n,,,\n  \n"),
    "empty last column": CSV.replace("\n", ",\n"),
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "spaces": CSV.replace(",", " , "),
    "total and footnote": CSV + "Total,15019.5,2504.25,58\nSource: our lab\n",
    "blank gene name": CSV + ",1,2,3\n",
}
PER_SAMPLE = {
    "HTSeq": ("{}.htseq.counts.txt", "", "{id}\t{one}", "".join(f"{row}\t5\n" for row in HTSEQ)),
    "HTSeq with names": ("{}.txt", "", "{id}\t{symbol}\t{one}", "".join(f"{row}\t\t5\n" for row in HTSEQ)),
    "two bare columns": ("{}.tsv", "", "{id}\t{one}", ""),
    "one header for all": ("{}.tsv", "gene\treads\n", "{id}\t{one}", ""),
    "STAR": ("{}_ReadsPerGene.out.tab", "".join(f"{row}\t5\t5\t5\n" for row in STAR), "{id}\t{one}\t1\t2", ""),
    "GDC": (
        "uuid/{}.rna_seq.augmented_star_gene_counts.tsv",
        "# gene-model: GENCODE v36\ngene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\t"
        "tpm_unstranded\tfpkm_unstranded\tfpkm_uq_unstranded\n"
        + "".join(f"{row}\t\t\t5\t5\t5\t\t\t\n" for row in STAR),
        "{id}\t{symbol}\tprotein_coding\t{one}\t1\t2\t{tpm}\t0.1\t0.2",
        "",
    ),
    "RSEM": (
        "{}.genes.results",
        "gene_id\ttranscript_id(s)\tlength\teffective_length\texpected_count\tTPM\tFPKM\n",
        "{id}\tENST1,ENST2\t{length}\t700.5\t{one}\t{tpm}\t0.1",
        "",
    ),
    "salmon": (
        "{}/quant.genes.sf",
        "Name\tLength\tEffectiveLength\tTPM\tNumReads\n",
        "{id}\t{length}\t7\t{tpm}\t{one}",
        "",
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(text, name="counts.txt"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
        return path

    return write


def write_samples(write, layout):
    name, top, template, bottom = PER_SAMPLE[layout]
    return [write(top + body(template, sample) + bottom, name.format(sample)) for sample in COUNTS]


def assert_is_the_table(bulk, table=COUNTS):
    assert list(bulk.obs_names) == list(table.columns)
    assert list(bulk.var_names) == list(table.index)
    np.testing.assert_allclose(bulk.X, table.T, rtol=1e-14)


@pytest.mark.parametrize("name", ["counts.txt", "counts.txt.gz"])
@pytest.mark.parametrize("layout", MERGED)
def test_every_layout_gives_the_same_numbers(write, layout, name):
    assert_is_the_table(bd.io.read_bulk(write(MERGED[layout], name)))


@pytest.mark.parametrize("layout", PER_SAMPLE)
def test_a_file_per_sample_gives_the_same_numbers(write, tmp_path, layout):
    assert_is_the_table(bd.io.read_bulk(write_samples(write, layout)))
    assert_is_the_table(bd.io.read_bulk(tmp_path), COUNTS.sort_index(axis=1))


@pytest.mark.parametrize("layout", ["salmon", "GCT 1.2", "GCT 1.3", "cBioPortal", "write.table with symbols"])
def test_symbols_go_to_var(write, layout):
    assert list(bd.io.read_bulk(write(MERGED[layout])).var["symbol"]) == SYMBOLS


def test_lengths_go_to_var(write):
    assert list(bd.io.read_bulk(write(MERGED["featureCounts"])).var["length"]) == LENGTHS
    assert list(bd.io.read_bulk(write_samples(write, "RSEM")).var["length"]) == LENGTHS


@pytest.mark.parametrize("layout", ["GDC", "RSEM", "salmon"])
def test_tpm_beside_counts_becomes_a_layer(write, layout):
    np.testing.assert_array_equal(bd.io.read_bulk(write_samples(write, layout)).layers["tpm"], COUNTS.T * 2 + 0.5)


def test_merged_units_are_paired_by_sample_name(write):
    table = pd.concat([(COUNTS + 0.5).add_suffix("_TPM").iloc[:, ::-1], COUNTS.add_suffix("_count")], axis=1)
    bulk = bd.io.read_bulk(write(table.to_csv()))
    assert_is_the_table(bulk)
    np.testing.assert_array_equal(bulk.layers["tpm"], COUNTS.T + 0.5)


def test_summary_rows_are_recorded(write):
    assert list(bd.io.read_bulk(write(MERGED["HTSeq"])).obs["__no_feature"]) == [5, 6, 7]


def test_htseq_of_several_samples_has_no_header(write):
    bulk = bd.io.read_bulk(write(body("{id}\t{all}") + "__no_feature\t1\t2\t3\n", "run.txt"))
    assert_is_the_table(bulk, COUNTS.set_axis(["run_1", "run_2", "run_3"], axis=1))


@pytest.mark.parametrize("layout", ["GEO", "GCT 1.3"])
def test_sample_descriptions_go_to_obs(write, layout):
    obs = bd.io.read_bulk(write(MERGED[layout])).obs
    assert list(obs["age"]) == [41, 35, 90]
    assert list(obs["sex"][:2]) == ["M", "F"]


def test_geo_matrix_without_values_serves_as_metadata(write):
    series = write(GEO_SAMPLES + "!series_matrix_table_end\n", "series_matrix.txt.gz")
    with pytest.raises(ValueError, match="supplementary file"):
        bd.io.read_bulk(series)
    counts = write(CLEAN.replace(HEADER, "P3\tP1\tP2"))
    assert list(bd.io.read_bulk(counts, metadata=series).obs["age"]) == [90, 41, 35]


def test_workbook(tmp_path):
    path = tmp_path / "counts.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"Notes": ["Sequenced twice"]}).to_excel(book, sheet_name="notes", index=False)
        COUNTS.to_excel(book, sheet_name="counts", startrow=2, startcol=1)
    assert_is_the_table(bd.io.read_bulk(path))
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        (COUNTS * 2).to_excel(book, sheet_name="tpm")
    with pytest.raises(ValueError, match="`sheet=`: 'counts', 'tpm'"):
        bd.io.read_bulk(path)
    assert_is_the_table(bd.io.read_bulk(path, sheet="tpm"), COUNTS * 2)


def test_h5ad(tmp_path):
    ad.AnnData(COUNTS.T).write_h5ad(tmp_path / "bulk.h5ad")
    assert_is_the_table(bd.io.read_bulk(tmp_path / "bulk.h5ad"))


@pytest.mark.parametrize("layout", ["featureCounts", "GEO", "GCT 1.3", "HTSeq"])
def test_what_is_read_can_be_saved(write, tmp_path, layout):
    bd.io.read_bulk(write(MERGED[layout])).write_h5ad(tmp_path / "bulk.h5ad")
    assert_is_the_table(ad.read_h5ad(tmp_path / "bulk.h5ad"))


@pytest.mark.parametrize("header", ["gene\t1\t02\t3.0", "\t1\t02\t3.0", "1\t02\t3.0"])
@pytest.mark.parametrize("genes", [["7157", "1", "0916", "4069"], ["NA", "nan", "TRUE", "1e5"]])
def test_names_stay_text(write, header, genes):
    table = COUNTS.set_axis(genes).set_axis(["1", "02", "3.0"], axis=1)
    assert_is_the_table(bd.io.read_bulk(write(header + "\n" + table.to_csv(sep="\t", header=False))), table)


def test_repeated_genes_keep_their_names(write):
    assert list(bd.io.read_bulk(write("gene,a\nX1,1\nX1,2\nY,3\n")).var_names) == ["X1", "X1", "Y"]


@pytest.mark.parametrize(("separator", "number"), [(";", "2.5"), (";", "2,5"), ("\t", "2,5"), ("\t", "2.5")])
def test_decimals_may_first_appear_far_down(write, separator, number):
    rows = ["gene;a", *(f"g{i};1" for i in range(300)), "last;{}"]
    assert bd.io.read_bulk(write("\n".join(rows).replace(";", separator).format(number))).X[0, -1] == 2.5


@pytest.mark.parametrize("separator", "\t;")
@pytest.mark.parametrize("mark", ".,")
def test_thousands_or_decimals_is_not_guessed(write, mark, separator):
    path = write(f"gene a b\nX 1{mark}234 7\nY 0 12{mark}500\n".replace(" ", separator))
    with pytest.raises(ValueError, match=f"row 'X', column 'a'.*decimal='{mark}'"):
        bd.io.read_bulk(path)
    assert bd.io.read_bulk(path, decimal=mark).X[0, 0] == 1.234
    assert bd.io.read_bulk(path, decimal=".,".replace(mark, "")).X[0, 0] == 1234


@pytest.mark.parametrize("numbers", ["3,495.6\t2,100", "3.495,6\t2.100", "3 495,6\t2\xa0100", "3'495.6\t2'100"])
def test_thousands_are_read_where_a_number_shows_the_marks(write, numbers):
    assert bd.io.read_bulk(write(f"gene\ta\tb\nX\t{numbers}\nY\t0\t1\n")).X[:, 0].tolist() == [3495.6, 2100]


@pytest.mark.parametrize("gap", ["", "NA", "inf"])
def test_gaps_are_named_and_never_zero(write, gap):
    with pytest.warns(UserWarning, match=f"'well' for '{IDS[1]}'"):
        bulk = bd.io.read_bulk(write(CSV.replace("2500.25", gap)))
    assert not np.isfinite(bulk.X[1, 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no table of numbers"),
        ("gene,a,b\n", "no table of numbers"),
        (CSV.replace("12.5", "#DIV/0!"), "'#DIV/0!'.*column 'ill'"),
        (CSV.replace("15000", '"15,00.5"'), "'15,00.5'.*one decimal mark"),
        (CSV.replace("15000", "15,000"), "column 5 has no name"),
        (CSV + "".join(f"g{i},1,2,3\n" for i in range(300)) + "h,1,2,3,4\n", "fields"),
        (CSV.replace("well", "ill"), "same name: 'ill'"),
        (CSV.replace(",old", ""), "column 4 has no name"),
        (body("{id}\t{all}"), "no header"),
        (f"{HEADER}\n" + body("{all}"), "no column names the rows"),
        ("gene\tLength\ta\nX\t1,500\t3\nY\t900\t4\n", "'1,500'.*column 'length'.*thousands"),
        ("gene\tLength\n" + body("{id}\t{length}"), "none of its columns"),
    ],
    ids=lambda value: value[:20],
)
def test_errors_name_the_file_and_the_cause(write, text, message):
    with pytest.raises(ValueError, match=f"(?s)counts.txt.*{message}"):
        bd.io.read_bulk(write(text))


def test_a_gct_cut_short_is_reported(write):
    with pytest.warns(UserWarning, match="declares 9 genes and holds 4"):
        bd.io.read_bulk(write(MERGED["GCT 1.2"].replace("4\t3", "9\t3", 1)))


def test_a_gct_with_many_rows_that_describe_samples(write):
    described = "".join(f"trait{i}\tna\tx\ty\tz\n" for i in range(300))
    text = f"#1.3\n4\t3\t1\t300\nid\tsymbol\t{HEADER}\n" + described + body("{id}\t{symbol}\t{all}")
    assert_is_the_table(bd.io.read_bulk(write(text)))


def test_files_are_aligned_by_gene_and_never_filled(write):
    files = [write("A\t1\nB\t2\nB\t3\nC\t4\n", "a.txt"), write("C\t40\nB\t20\nD\t9\nB\t30\nA\t10\n", "b.txt")]
    with pytest.warns(UserWarning, match="not every file has.*'D'"):
        bulk = bd.io.read_bulk(files)
    assert bulk.X.tolist() == [[1, 2, 3, 4], [10, 20, 30, 40]]
    with pytest.raises(ValueError, match=r"'c\.txt' has other genes"):
        bd.io.read_bulk([files[0], write("P\t1\nQ\t2\n", "c.txt")])


def test_a_folder_may_hold_logs_and_the_sample_sheet(write, tmp_path):
    write_samples(write, "HTSeq")
    write("started", "run.log")
    sheet = write("sample,age\nwell,35\nold,90\nill,41\n", "samples.csv")
    assert bd.io.read_bulk(tmp_path, metadata=sheet).obs["age"].to_dict() == {"ill": 41, "old": 90, "well": 35}


class TestMetadata:
    @pytest.mark.parametrize(
        "text",
        [
            "sample,age\nold,90\nill,41.5\nwell,35\n",
            "\ufeffOur cohort\n\nage;sample\n90;old\n;\n41,5;ill\n35;well\n",
            '"age"\n"old"\t90\n"ill"\t41.5\n"well"\t35\n',
            "bam,age\nx/old.bam,90\nx/ill.bam,41.5\nx/well.bam,35\n",
            "sample,age\nold,90\nold,90\nill,41.5\nwell,35\n",
        ],
    )
    def test_joins_by_name(self, write, text):
        obs = bd.io.read_bulk(write(CSV), metadata=write(text, "samples.csv")).obs
        assert obs.to_dict("list") == {"age": [41.5, 35, 90]}

    def test_names_changed_by_r(self, write):
        sheet = pd.DataFrame({"age": [90, 41, 35]}, index=["3 c", "1", "P-2"])
        bulk = bd.io.read_bulk(write(CSV.replace("ill,well,old", "X1,P.2,X3.c")), metadata=sheet)
        assert list(bulk.obs["age"]) == [41, 35, 90]

    def test_never_joins_by_position(self, write):
        with pytest.raises(ValueError, match="No column of the metadata names the samples"):
            bd.io.read_bulk(write(CSV.replace("ill,well,old", "0,1,2")), metadata=pd.DataFrame({"age": [41, 35, 90]}))

    def test_names_that_do_not_match_are_reported(self, write, tmp_path, caplog):
        sheet = pd.DataFrame({"id": ["ill", "wel", "old"], "T/B": ["high", "low", None]})
        with pytest.warns(UserWarning, match="lacks 1 of 3.*'well'.*'wel'"):
            bulk = bd.io.read_bulk(write(CSV), metadata=sheet)
        assert list(bulk.obs["T_B"].isna()) == [False, True, True]
        bulk.write_h5ad(tmp_path / "bulk.h5ad")
        with caplog.at_level(logging.INFO, "backdecon"):
            bd.io.read_bulk(write(CSV), metadata=pd.DataFrame(index=[*COUNTS, "spare"]))
        assert "without a sample: 'spare'" in caplog.text

    @pytest.mark.parametrize(
        ("columns", "message"),
        [
            ({"id": ["ill", "well", "old", "old"], "age": [1, 2, 3, 4]}, "several different rows for 'old'"),
            ({"id": ["ill", "well", "old"], "paired": ["well", "old", "ill"]}, "'id' and 'paired'.*disagree"),
        ],
    )
    def test_ambiguity_is_refused(self, write, columns, message):
        with pytest.raises(ValueError, match=message):
            bd.io.read_bulk(write(CSV), metadata=pd.DataFrame(columns))

    def test_groups_spelled_in_two_ways_are_reported(self, write):
        with pytest.warns(UserWarning, match="'case', 'Case'"):
            bd.io.read_bulk(write(CSV), metadata=pd.DataFrame({"group": ["case", "Case", "x"]}, COUNTS.columns))

    def test_accents_in_either_unicode_form(self, write):
        sheet = pd.DataFrame({"age": [41, 35, 90]}, ["Mu\u0308ller", "well", "old"])
        assert bd.io.read_bulk(write(CSV.replace("ill", "Müller")), metadata=sheet).obs["age"]["Müller"] == 41

    @pytest.mark.parametrize(("bmi", "cost"), [("22,5", "1.200"), ("22.5", "1,200"), ("22.5", "$1200")])
    def test_numbers_that_are_not_plain_are_reported(self, write, bmi, cost):
        sheet = write(f"sample;bmi;cost\nill;{bmi};{cost}\nwell;20;800\nold;30;{cost}\n", "samples.csv")
        with pytest.warns(UserWarning, match="'cost' was read as groups"):
            obs = bd.io.read_bulk(write(CSV), metadata=sheet).obs
        assert (obs["bmi"]["ill"], obs["cost"]["ill"]) == (22.5, cost)

    def test_shows_that_a_table_is_transposed(self, write):
        sheet = pd.DataFrame({"age": [41, 35, 90]}, COUNTS.columns)
        assert_is_the_table(bd.io.read_bulk(write(COUNTS.T.to_csv()), metadata=sheet))


def test_commas_for_thousands_do_not_pass_for_the_separator(write):
    assert bd.io.read_bulk(write("gene\ta\nX\t8,506,242\nY\t6,369,616\nZ\t5,111,364\n")).X[0, 0] == 8_506_242
