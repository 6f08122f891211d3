from regression_data import assert_matches, signature_and_bulk

from backdecon._methods.bmind import bmind


def test_matches_the_original(case):
    assert_matches(bmind(*signature_and_bulk(case, cpm=True)), "bmind", case)
