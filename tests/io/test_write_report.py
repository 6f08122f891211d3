import gzip
import re
from html.parser import HTMLParser
from pathlib import Path

import mudata
import numpy as np
import openpyxl
import pandas as pd
import pytest
from outcome_data import cohort, compositions

import backdecon as bd
from backdecon._report import page, workbook

NAMES = ["<b>x</b>", "=1+1", "#N/A", "{{ 1 + 1 }}", "007", 'R&D "α"', "</style><script>"]


class Page(HTMLParser):
    """What a browser would show: the text, and the cells of each table."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.tables, self.in_cell = set(), [], "", [], False
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())
        self.tables = [[[cell.strip().removesuffix("\xa0†") for cell in row] for row in rows] for rows in self.tables]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("td", "th"):
            self.tables[-1][-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag != "table"

    def handle_data(self, data):
        self.text += data
        if self.in_cell:
            self.tables[-1][-1][-1] += data


@pytest.fixture(scope="module")
def mdata():
    example = bd.datasets.pbmc_mixtures()
    cells, bulk = example["sc"], example["bulk"][:10].copy()
    cells.obs["cell_type"] = cells.obs["cell_type"].cat.rename_categories({"B": "=<i>B</i>"})
    bulk.obs_names = [*NAMES, "a", "b", "c"]
    bulk.obs = bulk.obs[[]].assign(**{"<u>arm</u>": ["<s>"] * 5 + ["=A1"] * 5, "age": np.arange(10) % 4})
    combined = bd.pp.combine(cells, bulk)
    bd.tl.deconvolve(combined, "cell_type")
    return combined


def written(mdata, tmp_path, *arguments, **options):
    bd.io.write_report(mdata, tmp_path / "report.html", *arguments, **options)
    return Page(tmp_path / "report.html")


def test_the_page_has_the_numbers_under_the_names_as_typed_and_needs_no_other_file(mdata, tmp_path):
    shown = written(mdata, tmp_path)
    assert not {"b", "i", "u", "s", "script"} & shown.tags
    assert all(link.startswith(("#", "data:")) for link in shown.links)
    (_, *types), *rows = shown.tables[1]
    assert [row[0] for row in rows] == list(mdata["bulk"].obs_names)
    numbers = np.array([[re.findall(r"[\d.]+", cell) for cell in row[1:]] for row in rows], float) / 100
    for k, bound in enumerate([None, "lower", "upper"]):
        np.testing.assert_allclose(numbers[..., k], bd.get.proportions(mdata, bound=bound)[types], atol=5.1e-4)
    means = bd.get.proportions(mdata).mean()
    assert f"are {means.idxmax()} ({means.max():.1%})" in shown.text
    assert "“<u>arm</u>”" in shown.text
    assert "“age”" not in shown.text
    assert "from 425 single cells" in shown.text


def test_the_workbook_has_every_digit_and_no_formula(mdata, tmp_path):
    path = tmp_path / "report.xlsx"
    bd.io.write_report(mdata, path)
    book = openpyxl.load_workbook(path)
    assert {cell.data_type for sheet in book for row in sheet for cell in row} <= {"s", "inlineStr", "n", "b"}
    for name, bound in {"Fractions": None, "Lower 90%": "lower", "Upper 90%": "upper"}.items():
        (_, *types), *rows = book[name].values
        found = pd.DataFrame([row[1:] for row in rows], [row[0] for row in rows], types)
        pd.testing.assert_frame_equal(found, bd.get.proportions(mdata, bound=bound), rtol=1e-12, check_dtype=False)
    expected = bd.tl.differences(mdata, "<u>arm</u>")
    np.testing.assert_allclose(pd.read_excel(path, "Groups")["p_adjusted"], expected["p_adjusted"])


def test_reliability_is_reported_with_its_reasons(mdata, tmp_path):
    verdicts = {row[0]: row[-1] for row in written(mdata, tmp_path).tables[0][1:]}
    expected = bd.get.reliability(mdata)
    assert verdicts == {row.Index: "Yes" if row.reliable else f"No: {row.reason}" for row in expected.itertuples()}


def test_a_planned_comparison_is_shown_only_beside_its_own_result(mdata, tmp_path):
    mdata = mdata.copy()
    planned = bd.tl.differences(mdata, "<u>arm</u>", reference="=A1", covariates="age")
    assert "that allows for age" in written(mdata, tmp_path, groups=planned).text
    assert "Groups of samples" not in written(mdata, tmp_path, groups=[]).text
    bd.tl.deconvolve(mdata, "cell_type", method="lsfit")
    with pytest.raises(ValueError, match="fractions of 'robust', and the report is of 'lsfit'"):
        written(mdata, tmp_path, groups=planned)
    text = written(mdata, tmp_path).text
    assert "This result has no intervals" in text
    assert "“lsfit” (Abbas et al." in text


def test_a_stray_first_group_does_not_hide_a_difference(tmp_path):
    fractions = compositions(41, 3, np.random.default_rng(0), 50)
    fractions.iloc[21:, 0] *= 2
    mdata = cohort(fractions.div(fractions.sum(axis=1), axis=0), status=["?"] + ["ill"] * 20 + ["well"] * 20)
    assert "groups of “status”, 3 types differ" in written(mdata, tmp_path).text


@pytest.mark.parametrize(("n_samples", "n_types"), [(1, 2), (4, 12), (60, 12)])
def test_every_estimate_is_listed_and_every_bar_is_full(n_samples, n_types, tmp_path):
    fractions = compositions(n_samples, n_types, np.random.default_rng(0))
    tables = written(cohort(fractions), tmp_path).tables[1:-1]
    frames = [pd.DataFrame(rows, columns=header).set_index(header[0]) for header, *rows in tables]
    found = pd.concat(frames, axis=1).astype(float)
    found = found.T if found.index.name == "Type" else found
    np.testing.assert_allclose(found.loc[fractions.index, fractions.columns] / 100, fractions, atol=5.1e-4)
    layers = page._stacked_bars(fractions, fractions.columns, {}, None)["layers"]
    assert layers[-1][2].count("H100.0") == n_samples


@pytest.mark.parametrize("function", ["backward", "cross_validate"])
def test_a_comparison_is_reported_also_after_saving(function, tmp_path):
    mdata = bd.datasets.pbmc_mixtures()
    options = {"subtype_key": "subtype"} if function == "backward" else {}
    getattr(bd.tl, function)(mdata, "cell_type", methods=["lsfit", "deconrnaseq"], **options)
    before = written(mdata, tmp_path)
    assert bd.get.summary(mdata).splitlines()[0] in before.text.split("Cell types, and which")[0]
    assert "deconrnaseq: Gong" in before.text
    mdata.write_h5mu(tmp_path / "saved.h5mu")
    assert written(mudata.read_h5mu(tmp_path / "saved.h5mu"), tmp_path).text == before.text
    bd.io.write_report(mdata, tmp_path / "report.xlsx")
    assert list(pd.read_excel(tmp_path / "report.xlsx", "Comparison")["model"]) == list(bd.get.scores(mdata)["model"])


def test_a_column_among_many_is_not_called_by_luck(tmp_path):
    rng = np.random.default_rng(0)
    mdata = cohort(compositions(40, 3, rng), **{f"noise {k}": rng.random(40) < 0.5 for k in range(30)})
    least = {name: bd.tl.differences(mdata, name)["p_adjusted"].min() for name in mdata["bulk"].obs}
    lucky = next(name for name, p in least.items() if 0.01 < p < 0.05)
    mdata["bulk"].obs = mdata["bulk"].obs[[lucky, *[name for name, p in least.items() if p > 0.05][:4]]]
    mdata["bulk"].obs["copy"] = mdata["bulk"].obs[lucky].map({True: "a", False: "b"})
    mdata["bulk"].obs["runs"] = [["SRR1", "SRR2"]] * 40
    text = written(mdata, tmp_path).text
    assert "Between the groups" not in text
    assert "0.05 divided among 5 columns" in text
    assert "Between the groups" in written(mdata, tmp_path, groups=lucky).text


def test_samples_that_failed_or_stand_out_are_named_and_no_others(tmp_path):
    mdata, rng = bd.datasets.pbmc_mixtures(), np.random.default_rng(0)
    bulk = mdata["bulk"]
    bulk.X[0] = rng.poisson(100 * bulk.X[0] / bulk.X[0].sum())
    bulk.X[1] = rng.poisson(bulk.X[1] * rng.lognormal(0, 0.8, bulk.n_vars))
    with pytest.warns(UserWarning, match="left out"):
        bd.tl.deconvolve(mdata, "cell_type")
    shown, (failed, noisy) = written(mdata, tmp_path), bulk.obs_names[:2]
    assert (
        f"no fractions for 1 sample: {failed}. The reference fits 1 sample much worse than the rest: {noisy}."
        in shown.text
    )
    assert "in 79 bulk samples" in shown.text
    assert not re.search(r"\bnan\b", shown.text, re.IGNORECASE)
    bd.io.write_report(mdata, tmp_path / "report.xlsx")
    fit = pd.read_excel(tmp_path / "report.xlsx", "Fit of samples", index_col=0)
    assert list(fit["problem"].dropna().index) == [failed, noisy]
    np.testing.assert_allclose(fit["r"], bd.tl.fit_report(mdata).samples["r"])

    bulk.X[5] = bulk.X[6]
    text = written(mdata, tmp_path).text
    assert "The fit could not be checked. The values of the samples" in text
    assert bd.get.flagged(mdata).item() in text


def test_the_unknown_share_is_no_type_and_the_malignant_type_is_named(tmp_path):
    mdata = bd.datasets.pseudobulk(bd.datasets.pbmc68k(), "cell_type", leave_out="B")
    bd.tl.deconvolve(mdata, "cell_type", unknown=True)
    shown = written(mdata, tmp_path)
    assert "The most abundant of the 4 types" in shown.text
    assert f"Another {bd.get.proportions(mdata)['unknown'].mean():.1%}" in shown.text
    assert shown.tables[0][-1][0] == "unknown"
    mdata = bd.pp.combine(bd.pp.reference(mdata["sc"], "cell_type", malignant="Monocyte"), mdata["bulk"])
    bd.tl.deconvolve(mdata)
    assert "We declared Monocyte to be malignant" in written(mdata, tmp_path).text


def test_types_that_were_measured_as_a_sum_are_named(tmp_path):
    mdata = bd.datasets.pbmc_mixtures()
    labels = mdata["sc"].obs["cell_type"].astype(str)
    mdata["sc"].obs["split"] = labels.mask((labels == "B") & (np.arange(len(labels)) % 2 == 1), "twin")
    bd.tl.deconvolve(mdata, "split")
    assert re.search(r"only their sum was measured: (B \+ twin|twin \+ B)\.", written(mdata, tmp_path).text)


def test_every_result_of_format_1_is_reported(tmp_path):
    stored = Path(__file__).parents[1] / "data" / "stored" / "format_1.h5mu.gz"
    (tmp_path / "old.h5mu").write_bytes(gzip.decompress(stored.read_bytes()))
    mdata = mudata.read_h5mu(tmp_path / "old.h5mu")
    for key in ("robust", "labelled", "unlabelled"):
        means = bd.get.proportions(mdata, key).mean()
        assert f"{means.idxmax()} ({means.max():.1%})" in written(mdata, tmp_path, key).text


def test_a_failure_leaves_the_old_report(mdata, tmp_path, monkeypatch):
    def fail_halfway(_, draft):
        draft.write_text("half")
        raise OSError("The disk is full")

    path = tmp_path / "report.xlsx"
    path.write_text("old")
    monkeypatch.setattr(workbook, "write_workbook", fail_halfway)
    with pytest.raises(OSError, match="disk is full"):
        bd.io.write_report(mdata, path)
    with pytest.raises(ValueError, match=r"must end in \.html or \.xlsx"):
        bd.io.write_report(mdata, tmp_path / "report.pdf")
    with pytest.raises(FileNotFoundError, match="no folder"):
        bd.io.write_report(mdata, tmp_path / "absent" / "report.html")
    assert {own: own.read_text() for own in tmp_path.iterdir()} == {path: "old"}
