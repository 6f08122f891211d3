import numpy as np
import pandas as pd
import pytest

from backdecon._outcomes.clinical import complete_rows, read_covariates, read_numbers, read_survival

TIME = pd.Series(np.arange(12.0), name="days")


def test_missing_values_are_counted(caplog):
    obs = pd.DataFrame({"a": [1, np.nan, 3, 4], "b": ["x", None, "nan", "y"], "unused": np.nan})
    fractions = pd.DataFrame({"T": [1, 1, 1, np.nan]})
    assert complete_rows(obs, ["a", "b"], fractions).tolist() == [True, False, False, False]
    assert "Dropped 3 of 4 samples for missing values: 'fractions' in 1, 'a' in 1, 'b' in 2" in caplog.text
    with pytest.raises(ValueError, match=r"No sample has all.*'unused' in 4"):
        complete_rows(obs, ["a", "unused"], fractions)
    with pytest.raises(KeyError, match="no column 'c'"):
        complete_rows(obs, ["c"], fractions)
    with pytest.raises(ValueError, match="one part"):
        complete_rows(obs, ["a", "a"], fractions)


@pytest.mark.parametrize("dtype", [int, float, bool, object, "boolean", "Int64", "category", str])
@pytest.mark.parametrize("values", [[1, 0], [True, False]])
def test_events_of_any_dtype(dtype, values):
    assert read_survival(TIME, pd.Series(values * 6).astype(dtype))[1].tolist() == [True, False] * 6


@pytest.mark.parametrize(
    ("time", "event", "message"),
    [
        (TIME, ["Dead", "Alive"] * 6, "found 'Dead', 'Alive'. Recode"),
        (TIME, [1, 2] * 6, "found '1', '2'. Recode"),
        (TIME, [1, 0, 0] * 4, "Too few events: 'status' has 4 in 12"),
        (TIME - 1, [1] * 12, "must not be negative"),
        (TIME * 0, [1] * 12, "in every sample"),
        (pd.to_timedelta(TIME, "D"), [1] * 12, "finite numbers"),
    ],
)
def test_bad_survival_data(time, event, message):
    with pytest.raises(ValueError, match=message):
        read_survival(time, pd.Series(event, name="status"))


def test_numbers_stored_as_text_are_numbers():
    ages = pd.Series(np.arange(40, 70), name="age")
    text = ages.astype(str).astype("category")
    np.testing.assert_array_equal(read_numbers(text), ages)
    np.testing.assert_array_equal(read_covariates(text.to_frame()), read_covariates(ages.to_frame()))


@pytest.mark.parametrize("batches", [pd.Categorical(np.arange(36) % 12), (np.arange(36) % 3).astype(str)])
def test_numbered_categories_are_categories(batches):
    assert read_covariates(pd.DataFrame({"batch": batches})).shape == (36, len(set(batches)) - 1)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [*map(str, range(29)), "[Not Available]"]}, "found '.Not Available.'"),
        ({"age": [*range(29), np.inf]}, "found 'inf'"),
        ({"sex": ["F"] * 30}, "'sex' is the same in all 30"),
        ({"id": [f"p{j}" for j in range(30)]}, "30 categories in 30 samples"),
        ({"site": list("abc") * 10, "country": list("xxy") * 10}, "'country' is collinear with 'site'"),
    ],
)
def test_bad_covariates(columns, message):
    with pytest.raises(ValueError, match=message):
        read_covariates(pd.DataFrame(columns))
