"""Gene tables as they are downloaded, and names that need no table."""

import gzip

import anndata as ad
import mudata as md
import numpy as np
import pandas as pd
import pytest

import backdecon as bd
from backdecon._genes.matching import match_genes

N = 30
SYMBOLS = [f"GENE{i}" for i in range(N)]
IDS = [f"ENSG{i:011d}" for i in range(N)]
ENTREZ = [str(7000 + 3 * i) for i in range(N)]
OLD = [f"OLD{i}" for i in range(N)]
MOUSE, MOUSE_IDS = [f"Mus{i}" for i in range(N)], [f"ENSMUSG{i:011d}" for i in range(N)]


def data(genes, name="sample"):
    return ad.AnnData(
        np.arange(1.0, len(genes) + 1)[None], obs=pd.DataFrame(index=[name]), var=pd.DataFrame(index=genes)
    )


def partners(reference, bulk, **options):
    """The reference's name for each gene of the bulk."""
    mdata = bd.pp.combine(data(reference, "cell"), data(bulk) if isinstance(bulk, list) else bulk, **options)
    found = match_genes(mdata, mdata["sc"].var, mdata["bulk"].var)
    return [found.names[column] if column >= 0 else None for column in found.bulk_columns]


@pytest.fixture
def saved(tmp_path):
    def saved(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "genes.txt", sep="\t", index=False)
        return tmp_path / "genes.txt"

    return saved


@pytest.fixture
def gtf(tmp_path):
    """Gene i has two overlapping exons that cover 150 bases, one of them in two transcripts, and one of i + 1."""
    lines = ["##description: made up\n"]
    for i, (gene, symbol) in enumerate(zip(IDS, SYMBOLS, strict=True)):
        spans = [("gene", 1, 9000), ("exon", 1, 100), ("exon", 51, 150), ("exon", 1, 100), ("exon", 500, 500 + i)]
        attributes = f'gene_id "{gene}.4"; transcript_id "T{i}"; gene_type "lncRNA"; gene_name "{symbol}";'
        lines += [f"chr1\tHAVANA\t{kind}\t{start}\t{end}\t.\t+\t.\t{attributes}\n" for kind, start, end in spans]
    (tmp_path / "genes.gtf.gz").write_bytes(gzip.compress("".join(lines).encode()))
    return tmp_path / "genes.gtf.gz"


def test_a_gtf_pairs_ids_with_symbols(gtf):
    assert partners(SYMBOLS, IDS[::-1], gene_table=gtf) == SYMBOLS[::-1]


@pytest.mark.parametrize("genes", [IDS, SYMBOLS], ids=["ids", "symbols"])
@pytest.mark.filterwarnings("ignore:Cannot join columns")
def test_a_gtf_gives_lengths(gtf, tmp_path, genes):
    expected = np.arange(1, N + 1) / (151 + np.arange(N))
    bd.pp.combine(data(SYMBOLS, "cell"), data(genes), gene_table=gtf).write_h5mu(tmp_path / "data.h5mu")
    mdata, alone = md.read_h5mu(tmp_path / "data.h5mu"), data(genes)
    bd.pp.tpm(mdata)
    bd.pp.tpm(alone, str(gtf))
    for bulk in (mdata["bulk"], alone):
        np.testing.assert_allclose(bulk.layers["tpm"][0], 1e6 * expected / expected.sum())


def test_a_table_of_lengths(saved):
    bulk = data(IDS)
    bd.pp.tpm(bulk, saved({"gene_id": IDS[::-1], "Length": np.arange(N, 0, -1) * 100}))
    np.testing.assert_allclose(bulk.layers["tpm"], 1e6 / N)


@pytest.mark.parametrize(
    ("names", "comma"),
    [
        ("hgnc_id,symbol,name,status,prev_symbol,alias_symbol,entrez_id,ensembl_gene_id,omim_id", "|"),
        (
            "HGNC ID,Approved symbol,Approved name,Status,Previous symbols,Alias symbols,"
            "NCBI Gene ID,Ensembl gene ID,OMIM ID",
            ", ",
        ),
    ],
    ids=["complete set", "custom download"],
)
def test_hgnc(saved, names, comma):
    previous = [f"{old}{comma}OLDER{i}" for i, old in enumerate(OLD)]
    aliases = [f"AKA{i}{comma}P53{comma}{SYMBOLS[i - 1]}{comma}{OLD[i - 1]}" for i in range(N)]
    columns = [
        [f"HGNC:{i}" for i in range(N)],
        SYMBOLS,
        "a gene",
        "Approved",
        previous,
        aliases,
        ENTREZ,
        IDS,
        ENTREZ[::-1],
    ]
    table = pd.DataFrame(dict(zip(names.split(","), columns, strict=True)))
    table.loc[N] = ["HGNC:99", "OLD0", "", "Symbol Withdrawn", *[""] * 5]
    path = saved(table)
    for bulk in (IDS, ENTREZ, OLD, [*OLD[:5], "OLDER5", "AKA6", *SYMBOLS[7:]]):
        assert partners(SYMBOLS, bulk, gene_table=path) == SYMBOLS
    assert partners(OLD, IDS, gene_table=path) == OLD
    # An alias of several genes is nobody's, and a gene's old name is not added to its new one.
    for reference in (SYMBOLS, IDS):
        found = partners(reference, ["P53", "OLD1", *SYMBOLS[1:]], gene_table=path)
        assert found == [None, None, *reference[1:]]


def test_biomart_with_a_row_per_synonym_and_transcript(saved):
    table = {
        "Gene stable ID": IDS * 2,
        "Gene stable ID version": [f"{gene}.3" for gene in IDS] * 2,
        "Transcript stable ID": [f"ENST{i:011d}" for i in range(2 * N)],
        "Gene name": SYMBOLS * 2,
        "Gene Synonym": OLD * 2,
        "Gene start (bp)": ENTREZ[::-1] * 2,
        "NCBI gene (formerly Entrezgene) ID": ENTREZ * 2,
    }
    for bulk in (IDS, OLD, ENTREZ):
        assert partners(SYMBOLS, bulk, gene_table=saved(table)) == SYMBOLS
    assert partners(IDS, table["Transcript stable ID"], gene_table=saved(table)) == IDS * 2


@pytest.mark.parametrize("human", [SYMBOLS, IDS], ids=["symbols", "ids"])
def test_orthologues_are_paired_one_to_one(saved, human):
    mouse = MOUSE if human is SYMBOLS else MOUSE_IDS
    table = {
        "Gene stable ID": [IDS[0], *IDS[:-1]],
        "Gene name": [SYMBOLS[0], *SYMBOLS[:-1]],
        "Mouse gene stable ID": [MOUSE_IDS[-1], *MOUSE_IDS[:-1]],
        "Mouse gene name": [MOUSE[-1], *MOUSE[:-1]],
        "Mouse homology type": ["ortholog_one2many"] * 2 + ["ortholog_one2one"] * (N - 2),
        "Mouse orthology confidence [0 low, 1 high]": 1,
    }
    assert partners(human, mouse, gene_table=saved(table)) == [None, *human[1:-1], None]


def test_a_partial_table_adds_to_the_matches():
    renamed = dict(zip(SYMBOLS[:4], OLD, strict=False)) | {OLD[4]: SYMBOLS[4]}
    assert partners(SYMBOLS, OLD[:5] + SYMBOLS[5:], gene_table=renamed) == SYMBOLS
    assert partners(SYMBOLS, OLD[:20] + SYMBOLS[20:], gene_table=dict(zip(OLD[:20], SYMBOLS, strict=False))) == SYMBOLS


def test_the_refusal_says_where_to_get_a_table():
    with pytest.raises(ValueError, match=r"GTF.*genenames\.org.*biomart"):
        partners(SYMBOLS, IDS)


@pytest.mark.parametrize("prefix", ["GRCh38_", "GRCh38___", "hg19-", "GRCh38-2020-A_", "gene-"])
@pytest.mark.parametrize("genes", [SYMBOLS, IDS], ids=["symbols", "ids"])
def test_genome_prefixes(prefix, genes):
    human = [prefix + gene for gene in genes]
    assert partners([f"mm10___{gene}" for gene in [SYMBOLS[0], *MOUSE]] + human, genes) == human
    assert partners(genes, human) == genes


def test_the_symbols_of_a_geo_data_set(tmp_path):
    rows = "".join(f"{200 + i}_at\t{symbol}\t5\t{i}\n" for i, symbol in enumerate(SYMBOLS))
    top = "^DATASET = GDS1\n#ID_REF = probe\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\tGSM2\n"
    (tmp_path / "GDS1.soft").write_text(f"{top}{rows}!dataset_table_end\n")
    bulk = bd.io.read_bulk(tmp_path / "GDS1.soft")
    assert partners(SYMBOLS, bulk) == SYMBOLS
    with pytest.raises(ValueError, match="microarray probes"):
        partners(SYMBOLS, list(bulk.var_names))


@pytest.mark.parametrize(
    "template",
    [
        "MSTRG.{i}|{symbol}",
        "gene-{symbol}|{symbol}",
        "{symbol}__chr{i}",
        "{symbol}_HUMAN",
        "'{symbol}",
        "{id}.{symbol}",
        "{id}.2-{symbol}",
    ],
)
def test_names_that_pipelines_have_added_to(template):
    names = [template.format(i=i, symbol=SYMBOLS[i], id=IDS[i]) for i in range(N)]
    assert partners(SYMBOLS, names[::-1]) == SYMBOLS[::-1]


def test_ncbi_gene_info(saved):
    references = [f"MIM:1|Ensembl:{gene}|AllianceGenome:HGNC:5" for gene in IDS]
    table = {"#tax_id": 9606, "GeneID": ENTREZ, "Symbol": SYMBOLS, "Synonyms": "-", "dbXrefs": references}
    assert partners(SYMBOLS, IDS, gene_table=saved(table)) == SYMBOLS


def test_ensembl_gff3(tmp_path):
    lines = [f"1\te\tgene\t1\t9\t.\t+\t.\tID=gene:{IDS[i]};Name={SYMBOLS[i]};gene_id={IDS[i]}\n" for i in range(N)]
    (tmp_path / "genes.gff3").write_text("".join(lines))
    assert partners(SYMBOLS, IDS, gene_table=tmp_path / "genes.gff3") == SYMBOLS


@pytest.mark.parametrize("length", ["5.841", "5,841"])
def test_lengths_with_thousands_are_not_guessed(saved, length):
    with pytest.raises(ValueError, match="'Length' must hold plain numbers"):
        bd.pp.tpm(data(IDS), saved({"gene_id": IDS, "Length": [length, "900"] * (N // 2)}))
