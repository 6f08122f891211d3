"""Clinical tables as databases write them."""

import numpy as np
import pandas as pd
import pytest

import backdecon as bd

PATIENTS = [f"TCGA-ZZ-000{i}" for i in range(1, 5)]
MONTHS = [12.5, 3.25, 40, 7]
SHEET = pd.DataFrame({"PATIENT_ID": PATIENTS, "project": "TCGA", "OS_MONTHS": MONTHS})


@pytest.fixture
def joined(tmp_path):
    def joined(sheet, samples=PATIENTS):
        pd.DataFrame(1, ["CD3E", "LYZ"], samples).to_csv(tmp_path / "counts.csv", index_label="gene")
        text = sheet if isinstance(sheet, str) else sheet.to_csv(sep="\t", index=False)
        (tmp_path / "clinical.txt").write_text(text, encoding="utf-8")
        bulk = bd.io.read_bulk(tmp_path / "counts.csv", metadata=tmp_path / "clinical.txt")
        bulk.write_h5ad(tmp_path / "bulk.h5ad")
        return bulk.obs

    return joined


@pytest.mark.parametrize(
    "gap",
    [
        "",
        "NA",
        "'--",
        "--",
        "[Not Available]",
        "[Not Applicable]",
        "Not Reported",
        "not collected",
        "missing",
        "#VALUE!",
    ],
)
def test_marks_for_a_gap_are_missing(joined, gap):
    obs = joined(SHEET.assign(age=[61, gap, 48, 70], stage=["I", gap, "II", "I"], days=[gap, 420, gap, gap]))
    np.testing.assert_array_equal(obs[["age", "days"]].T, [[61, np.nan, 48, 70], [np.nan, 420, np.nan, np.nan]])
    assert list(obs["stage"].cat.categories) == ["I", "II"]


@pytest.mark.parametrize("word", ["-", ".", "?", "unknown", "n.d.", "not applicable", "null"])
def test_a_word_is_a_gap_among_numbers_and_a_group_among_words(joined, word):
    obs = joined(SHEET.assign(age=[61, word, 48, 70], status=["+", word, "None", "+"]))
    np.testing.assert_array_equal(obs["age"], [61, np.nan, 48, 70])
    assert list(obs["status"]) == ["+", word, "None", "+"]


@pytest.mark.parametrize(
    "above",
    ["#Patient Identifier\tProject\tMonths\n#Who\tWhat\tSince\n#STRING\tSTRING\tNUMBER\n#1\t1\t1\n", "#a\tb\tc\n", "#"],
)
def test_comments_above_the_header(joined, above):
    assert list(joined(above + SHEET.to_csv(sep="\t", index=False))["OS_MONTHS"]) == MONTHS


@pytest.mark.parametrize("template", ["{}-01", "{}-01A-11R-A00Z-07", "{}_S1_L001", "{}T", "GSM1234_{}"])
def test_samples_are_joined_to_their_patients(joined, template):
    samples = [template.format(patient) for patient in PATIENTS] + [f"{PATIENTS[0]}-11"]
    for spelled in (samples, [sample.replace("-", ".") for sample in samples]):
        obs = joined(SHEET[::-1], spelled)
        assert list(obs["OS_MONTHS"]) == [*MONTHS, MONTHS[0]]
        assert list(obs["PATIENT_ID"]) == [*PATIENTS, PATIENTS[0]]


def test_the_sheet_may_have_the_longer_names(joined):
    sheet = SHEET.assign(PATIENT_ID=[f"{patient}-01A" for patient in PATIENTS])
    assert list(joined(sheet, [f"{patient}-01" for patient in PATIENTS])["OS_MONTHS"]) == MONTHS


def test_a_patient_is_never_part_of_a_number(joined):
    with pytest.warns(UserWarning, match="lacks 1 of 3.*'P10_a'"):
        obs = joined(SHEET[:2].assign(PATIENT_ID=["P1", "P2"]), ["P1_a", "P10_a", "P2_a"])
    np.testing.assert_array_equal(obs["OS_MONTHS"], [12.5, np.nan, 3.25])


def test_a_column_of_groups_does_not_stand_in_for_mistyped_names(joined):
    sheet = SHEET.assign(PATIENT_ID=["ctl_1", "ctl_2", "drug_1", "drgu_2"], project=["ctl", "ctl", "drug", "drug"])
    with pytest.warns(UserWarning, match="lacks 1 of 4.*'drug_2'"):
        joined(sheet, ["ctl_1", "ctl_2", "drug_1", "drug_2"])


def test_repeated_rows_give_the_columns_that_agree(joined):
    sheet = pd.concat(
        [SHEET.assign(therapy="Drug", age="'--"), SHEET.assign(therapy="Radiation", age=[61, 55, 48, 70])]
    )
    with pytest.warns(UserWarning, match="in which they differ: 'therapy'"):
        obs = joined(sheet)
    assert obs.to_dict("list") == {"project": ["TCGA"] * 4, "OS_MONTHS": MONTHS, "age": [61, 55, 48, 70]}


def test_a_stray_quote_swallows_no_patient(joined):
    text = SHEET.assign(note=["Qtall", "b", "Qshort", "d"]).to_csv(sep="\t", index=False).replace("Q", '"')
    assert list(joined(text)["OS_MONTHS"]) == MONTHS


def test_a_sheet_with_a_column_for_each_patient(joined):
    assert list(joined(SHEET.set_index("PATIENT_ID").T.to_csv(sep="\t"))["OS_MONTHS"]) == MONTHS


def test_the_samples_own_column_wins_over_their_partners(joined):
    sheet = SHEET.assign(PATIENT_ID=PATIENTS[::-1], sample=PATIENTS)
    assert list(joined(sheet)["OS_MONTHS"]) == MONTHS


def test_names_whose_zeros_a_spreadsheet_dropped(joined):
    assert list(joined(SHEET.assign(PATIENT_ID=[1, 2, 10, 20]), ["001", "002", "010", "020"])["OS_MONTHS"]) == MONTHS


def test_a_sheet_without_a_header_is_refused(joined):
    with pytest.raises(ValueError, match="Add a first line"):
        joined(SHEET.to_csv(index=False, header=False))


@pytest.mark.parametrize("days", [["1,200.5", "300"], ["1.200,5", "300"], ["1\xa0200,5", "300,0"]])
def test_thousands_are_read_where_the_column_shows_its_marks(joined, days):
    assert list(joined(SHEET[["PATIENT_ID"]].assign(days=days * 2))["days"]) == [1200.5, 300] * 2


def test_a_no_break_space_makes_no_new_group(joined):
    assert list(joined(SHEET.assign(arm=["high dose", "high\xa0dose"] * 2))["arm"]) == ["high dose"] * 4


def test_numbered_samples_are_not_joined_by_a_column_that_fits_by_chance(tmp_path):
    (tmp_path / "counts.csv").write_text("gene,1,2,3\nCD3E,5,6,7\nLYZ,80,90,10\n")
    sheet = pd.DataFrame({"sample": ["S1", "S2", "S3"], "grade": [3, 1, 2]})
    with pytest.raises(ValueError, match="'grade', which may be chance"):
        bd.io.read_bulk(tmp_path / "counts.csv", metadata=sheet)
    bulk = bd.io.read_bulk(tmp_path / "counts.csv", metadata=sheet.rename(columns={"grade": "lab_id"}))
    assert list(bulk.obs["sample"]) == ["S2", "S3", "S1"]
