"""Whatever the dialect, a table is read right or the error names the cause."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import backdecon as bd

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)


def names(*templates, **sizes):
    numbers = st.lists(st.integers(2, 999), unique=True, **sizes)
    return numbers.flatmap(
        lambda ns: st.tuples(*(st.sampled_from(templates).map(lambda t, n=n: t.format(n)) for n in ns))
    )


GENES = st.sampled_from(["{}", "AB{}", "A-{}.1", "A;B{}", "A, B{}", "A {}", "ENSG{:011d}.2", "#{}", 'A"{}']).flatmap(
    lambda template: names(template, min_size=1, max_size=12)
)
SAMPLES = names("{}", "0{}", "é.{}", "a/{}", "a {}", "a,{}", "a;{}", "{}.5", min_size=1, max_size=4)


@st.composite
def tables(draw):
    genes, samples = draw(GENES), draw(SAMPLES)
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    values = rng.integers(0, draw(st.sampled_from([3, 2000, 10**7])), (len(genes), len(samples)))
    return pd.DataFrame(values / draw(st.sampled_from([1, 10, 1000])), list(genes), list(samples))


DIALECTS = st.fixed_dictionaries(
    {
        "marks": st.sampled_from(["\t.", ",.", ";.", ";,", "\t,", ",,"]),
        "title": st.sampled_from(["", "\ufeff", "Our table\n\n", "# made on 2024-01-01; v2, final\n"]),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\n\n"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


def spelled(table, dialect, thousands=""):
    marks = {ord("."): dialect["marks"][1], ord(","): thousands}
    return table.map(lambda value: f"{value:,.12g}".translate(marks))


def written(cells, dialect, folder, corner, name="table.txt"):
    options = {option: dialect[option] for option in ("lineterminator", "quoting")}
    text = dialect["title"] + cells.to_csv(sep=dialect["marks"][0], index_label=corner, **options)
    (folder / name).write_bytes(text.encode())
    return folder / name


def read_genes_by_samples(path, **options):
    return bd.io.read_bulk(path, **options).to_df().T


def attempt(read, path):
    try:
        return read(path)
    except ValueError as error:
        return str(error)


def assert_is(result, table):
    assert (list(result.index), list(result.columns)) == (list(table.index), list(table.columns))
    np.testing.assert_allclose(result, table, rtol=1e-12)


@quick
@given(
    table=tables(),
    dialect=DIALECTS,
    corner=st.sampled_from(["gene", "", "Gene ID"]),
    annotation=st.sampled_from([{}, {"Length": "1500"}, {"symbol": "LYZ"}, {"note": "a, b; c"}]),
    read=st.sampled_from([read_genes_by_samples, bd.io.read_signature]),
)
def test_a_table_is_read_right_or_refused_as_ambiguous(tmp_path, table, dialect, corner, annotation, read):
    cells = pd.concat([pd.DataFrame(annotation, table.index), spelled(table, dialect)], axis=1)
    path = written(cells, dialect, tmp_path, corner)
    if isinstance(result := attempt(read, path), str):
        assert "decimals or thousands" in result
        result = read(path, decimal=dialect["marks"][1])
    assert_is(result, table)


@quick
@given(table=tables(), dialect=DIALECTS, space=st.sampled_from(["", "\xa0", "'", " "]))
def test_thousands_separators_never_change_a_number(tmp_path, table, dialect, space):
    # A table whose every number is such as 12.345 cannot be told from one with three decimals.
    table.iloc[0, 0] = 7
    thousands = space or ".,".replace(dialect["marks"][1], "")
    path = written(spelled(table, dialect, thousands), dialect, tmp_path, "gene")
    if isinstance(result := attempt(read_genes_by_samples, path), str):
        assert "decimals or thousands" in result
        result = read_genes_by_samples(path, decimal=dialect["marks"][1])
    assert_is(result, table)


@quick
@given(table=tables(), dialect=DIALECTS, word=st.sampled_from(["#DIV/0!", "<5", "12 reads", "5%"]), data=st.data())
def test_a_spoilt_cell_is_named(tmp_path, table, dialect, word, data):
    cells = spelled(pd.concat([table, pd.DataFrame(0.5, ["P", "Q", "R", "S"], table.columns)]), dialect)
    cells.iloc[tuple(data.draw(st.integers(0, size - 1)) for size in cells.shape)] = word
    with pytest.raises(ValueError, match=word):
        bd.io.read_bulk(written(cells, dialect, tmp_path, "gene"))


@quick
@given(samples=SAMPLES, dialect=DIALECTS, corner=st.sampled_from(["sample", "", "ID"]), data=st.data())
def test_metadata_follows_the_names_in_any_order(tmp_path, samples, dialect, corner, data):
    ages = pd.DataFrame({"age": 1000.5 + np.arange(len(samples))}, list(samples))
    counts = tmp_path / "counts.tsv"
    pd.DataFrame(1, ["CD3E", "LYZ"], ages.index).to_csv(counts, sep="\t", index_label="gene")
    sheet = spelled(ages, dialect).assign(group="ill, treated").loc[data.draw(st.permutations(list(samples)))]
    assert_is(bd.io.read_bulk(counts, metadata=written(sheet, dialect, tmp_path, corner)).obs[["age"]], ages)
