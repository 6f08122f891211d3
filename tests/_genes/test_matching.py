"""Gene matching, judged against a simulated truth."""

from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_data import outside

import backdecon as bd
from backdecon._genes.matching import match_genes

N = 40
SYMBOLS = ["RP11-34P13.3", "RP11-34P13.7", "NKX3-1", "HLA-A", "7SK", "MARCH1", *(f"GENE{i}" for i in range(6, N))]
IDS = [f"ENSG{i:011d}" for i in range(N)]
ENTREZ = [str(7000 + 3 * i) for i in range(N)]
VERSIONED = [f"{gene}.{i % 12 + 1}" for i, gene in enumerate(IDS)]


def var(index, **columns):
    return pd.DataFrame({name: list(values) for name, values in columns.items()}, index=list(index))


def joined(template, *columns):
    return var(map(template.format, *columns))


def match(reference, bulk, **options):
    def data(genes, name):
        adata = ad.AnnData(np.ones((1, len(genes))), obs=var([name]))
        adata.var = genes
        return adata

    mdata = bd.pp.combine(data(reference, "cell"), data(bulk, "sample"), **options)
    return match_genes(mdata, mdata["sc"].var, mdata["bulk"].var)


def partners(found):
    """The reference's name for each gene of the bulk."""
    return [found.names[column] if column >= 0 else None for column in found.bulk_columns]


KNOWS_SYMBOLS = {
    "symbols": var(SYMBOLS),
    "padded": joined(" {} ", SYMBOLS),
    "made by R": var(["RP11.34P13.3", "RP11.34P13.7", "NKX3.1", "HLA.A", "X7SK", *SYMBOLS[5:]]),
    "Entrez with symbols": var(ENTREZ, symbol=SYMBOLS),
    "TCGA": joined("{}|{}", SYMBOLS, ENTREZ),
    "DepMap": joined("{} ({})", SYMBOLS, ENTREZ),
    "row numbers": var(map(str, range(N)), feature_name=pd.Categorical(SYMBOLS)),
}
KNOWS_IDS = {
    "ids": var(IDS),
    "versions": var(VERSIONED),
    "other versions": joined("{}.7", IDS),
}
KNOWS_BOTH = {
    "10x": var(SYMBOLS, gene_ids=IDS, feature_types=["Gene Expression"] * N),
    "GDC": var(VERSIONED, symbol=SYMBOLS, gene_type=["protein_coding"] * N),
    "RSEM": joined("{}_{}", VERSIONED, SYMBOLS),
    "symbol_id": joined("{}_{}", SYMBOLS, IDS),
    "id|symbol": joined("{}|{}", IDS, SYMBOLS),
}
TABLES = KNOWS_SYMBOLS | KNOWS_IDS | KNOWS_BOTH
PAIRS = sorted({(a, b) for known in (KNOWS_SYMBOLS, KNOWS_IDS) for a in known | KNOWS_BOTH for b in known | KNOWS_BOTH})


def test_every_pair_of_spellings_finds_the_true_genes():
    rng = np.random.default_rng(0)
    mdata = bd.pp.combine(None, pd.DataFrame({"gene": [1.0]}))
    for ours, theirs in PAIRS:
        in_reference, in_bulk = rng.permutation(N)[: N - 4], rng.choice(N, N + 10)
        reference = TABLES[ours].iloc[in_reference]
        found = match_genes(mdata, reference, TABLES[theirs].iloc[in_bulk])
        truth = [TABLES[ours].index[gene] if gene in in_reference else None for gene in in_bulk]
        assert partners(found) == truth, (ours, theirs)
        assert found.names.is_unique
        assert list(found.names) == list(reference.index[found.reference_columns >= 0])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    ours=st.sampled_from(sorted(TABLES)),
    theirs=st.sampled_from(sorted(TABLES)),
    in_reference=st.lists(st.integers(0, N - 1), min_size=1, max_size=N, unique=True),
    in_bulk=st.lists(st.integers(0, N - 1), min_size=1, max_size=2 * N),
)
@pytest.mark.filterwarnings("ignore:Few genes match")
def test_no_gene_is_paired_with_another(ours, theirs, in_reference, in_bulk):
    """Any selections, in any spellings, even those with no kind of name in common."""
    mdata = SimpleNamespace(uns={}, mod={})
    try:
        found = partners(match_genes(mdata, TABLES[ours].iloc[in_reference], TABLES[theirs].iloc[in_bulk]))
    except ValueError as error:
        found = str(error)
    if isinstance(found, str):
        assert "The reference and the bulk share" in found
    else:
        assert all(name in {None, TABLES[ours].index[gene]} for name, gene in zip(found, in_bulk, strict=True))


def test_par_y_is_summed_with_its_gene():
    assert partners(match(var(IDS), var([*VERSIONED, f"{VERSIONED[3]}_PAR_Y"]))) == [*IDS, IDS[3]]


def test_a_symbol_keeps_its_dot():
    found = match(var(SYMBOLS[1:]), var(SYMBOLS[:1] + SYMBOLS[2:]))
    assert partners(found)[0] is None


def test_ids_win_over_symbols_that_have_been_renamed():
    renamed = [f"NEW{i}" for i in range(10)] + SYMBOLS[10:]
    assert partners(match(var(SYMBOLS, gene_ids=IDS), var(renamed, ensembl=VERSIONED))) == SYMBOLS


def test_entrez_ids_that_became_floats():
    found = match(var(SYMBOLS, entrez=[np.nan, *map(float, ENTREZ[1:])]), var(ENTREZ))
    assert partners(found) == [None, *SYMBOLS[1:]]


def test_entrez_ids_that_were_saved_as_floats():
    assert partners(match(var(ENTREZ), joined("{}.0", ENTREZ))) == ENTREZ


def test_missing_names_never_match_each_other():
    symbols = [None, "", "NA", *SYMBOLS[3:]]
    assert partners(match(var(IDS, symbol=symbols), var(ENTREZ, symbol=symbols))) == [None] * 3 + IDS[3:]


@pytest.mark.parametrize(
    ("reference", "bulk", "message"),
    [
        (var(SYMBOLS), var(VERSIONED), r"has symbols \('RP11.*has human Ensembl ids \('ENSG.*gene_table="),
        (var(SYMBOLS[:30] + IDS[30:]), var(IDS), "share 10 genes"),
        (var(IDS), var(gene.replace("ENS", "ENSMUS") for gene in IDS), "mouse Ensembl ids"),
        (var(map(str, range(N))), var(map(str, range(1, 2 * N, 2))), "share 0 genes"),
        (var(SYMBOLS, gene_type="ab" * 20), var(IDS, gene_type="ab" * 20), "share 0 genes"),
        (var(SYMBOLS), var(["7SK", *(f"OTHER{i}" for i in range(N))]), "share 1 genes.*cut down"),
    ],
)
def test_chance_overlap_is_refused(reference, bulk, message):
    with pytest.raises(ValueError, match=message):
        match(reference, bulk)


def test_small_overlap_is_a_warning():
    with pytest.warns(UserWarning, match="Few genes match.* 6 genes are shared"):
        match(var(SYMBOLS), var(SYMBOLS[:6] + [f"OTHER{i}" for i in range(N)]))


@pytest.mark.parametrize("date", ["1-Mar", "01-mar", "Mar-01", "X1.Mar", "2024-03-01 00:00:00", "3/1/2024", "45352"])
def test_dates_are_dropped_unless_ids_repair_them(date):
    mangled = [date if symbol == "MARCH1" else symbol for symbol in SYMBOLS]
    with pytest.warns(UserWarning, match=f"1 gene.* of the bulk.*dates: '{date}'"):
        assert partners(match(var(SYMBOLS), var(mangled)))[5] is None
    assert partners(match(var(SYMBOLS, gene_ids=IDS), var(mangled, gene_id=IDS))) == SYMBOLS


def test_a_date_on_both_sides_is_still_no_gene():
    with pytest.warns(UserWarning, match="dates: '1-Mar'"):
        assert partners(match(var([*SYMBOLS, "1-Mar"]), var([*SYMBOLS, "1-Mar"])))[-1] is None


def test_another_letter_case_needs_consent():
    mouse = var(symbol.capitalize() for symbol in SYMBOLS)
    with pytest.raises(ValueError, match=r"40 would match.*ignore_case=True"):
        match(var(SYMBOLS), mouse)
    assert partners(match(var(SYMBOLS), mouse, ignore_case=True)) == SYMBOLS


def test_genes_that_differ_only_in_case_are_not_merged():
    found = match(var([*SYMBOLS, "dl", "Dl"]), var([*SYMBOLS, "DL"]), ignore_case=True)
    assert partners(found)[-1] is None


@pytest.mark.parametrize("form", ["dict", "frame", "file", "bare file"])
@pytest.mark.parametrize(("reference", "bulk"), [(SYMBOLS, VERSIONED), (IDS, SYMBOLS), (SYMBOLS, ENTREZ)])
def test_a_table_translates_either_side(tmp_path, form, reference, bulk):
    ids = list(map(int, ENTREZ)) if bulk is ENTREZ else IDS
    frame = pd.DataFrame({"Gene name": SYMBOLS, "Gene stable ID": ids, "Gene type": "protein_coding"})
    frame.to_csv(tmp_path / "mart.txt", sep="\t", index=False)
    frame.to_csv(tmp_path / "bare.csv", index=False, header=False)
    files = {"file": tmp_path / "mart.txt", "bare file": tmp_path / "bare.csv"}
    table = {"dict": dict(zip(ids, SYMBOLS, strict=True)), "frame": frame, **files}[form]
    assert partners(match(var(reference), var(bulk), gene_table=table)) == reference


def test_a_table_of_other_names_is_described():
    with pytest.raises(ValueError, match="`gene_table` does not bridge them: it has Entrez ids"):
        match(var(SYMBOLS), var(IDS), gene_table=dict(zip(ENTREZ, SYMBOLS, strict=True)))


def test_a_gene_with_two_translations_is_not_guessed():
    table = pd.DataFrame({"id": [*IDS, IDS[0]], "symbol": [*SYMBOLS, SYMBOLS[1]]})
    assert partners(match(var(SYMBOLS), var(IDS), gene_table=table)) == [None, *SYMBOLS[1:]]


@pytest.mark.parametrize(
    ("cells", "bulk", "least"),
    [
        ("brca_tcga/sc", "brca_tcga/bulk", 4400),
        ("brca_cell_lines/sc", "brca_tcga/bulk", 4600),
        ("crc_tcga/sc", "crc_tcga/bulk", 3800),
        ("islet_fadista/sc", "islet_fadista/bulk", 12_000),
    ],
)
def test_real_pairs_need_no_preparation(cells, bulk, least):
    reference, samples = (ad.read_h5ad(outside("data", f"{name}.h5ad")).var for name in (cells, bulk))
    assert len(match(reference, samples).names) > least


def test_a_change_of_names_in_place_is_noticed():
    mdata, reference, bulk = SimpleNamespace(uns={}, mod={}), var(SYMBOLS), var(IDS, symbol=SYMBOLS)
    assert partners(match_genes(mdata, reference, bulk)) == SYMBOLS
    bulk.loc[:, "symbol"] = SYMBOLS[::-1]
    assert partners(match_genes(mdata, reference, bulk)) == SYMBOLS[::-1]
