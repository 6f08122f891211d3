import numpy as np
import pytest
from factorisation_data import marker_bulk, mixtures, problem_of
from reference_data import expected
from scipy.optimize import nnls

from backdecon._methods import rad
from backdecon._methods.factorisation import Factors


def stored_trials(case):
    """Yield the record and the factors by stage of each start in which the original's solver never failed."""
    profiles, weights = (expected(f"rad_trials_{factor}", case) for factor in "WH")

    def values(table, trial, stage):
        return table.loc[trial].query("stage == @stage").filter(regex=r"^c\d").to_numpy()

    for trial, record in expected("rad_objective", case).query("failed_C_steps + failed_F_steps == 0").iterrows():
        stages = ["start", "warm", "final"]
        yield record, *(Factors(values(profiles, trial, stage), values(weights, trial, stage).T) for stage in stages)


@pytest.mark.parametrize("masked", [False, True])
def test_both_phases_match_the_original(case, masked):
    bulk = marker_bulk(case) / 1000
    loss = rad.Loss(bulk, np.ones(bulk.shape, bool) if masked else None)
    for record, start, warm, final in stored_trials(case):
        ours = rad.warm_up(loss, start)
        assert ours.rounds == record["warm_iterations"]
        np.testing.assert_allclose(ours.weights, warm.weights, atol=1e-8)

        ours = rad.refine(loss, ours)
        assert abs(ours.rounds - record["qp_rounds"]) <= 1
        assert np.linalg.norm(bulk - ours.profiles @ ours.weights) == pytest.approx(record["final_error"], rel=5e-4)
        np.testing.assert_allclose(ours.weights, final.weights, atol=5e-3)


def test_picks_the_same_start_as_the_original(case):
    result = rad.rad(marker_bulk(case) / 1000, [start for _, start, _, _ in stored_trials(case)])
    np.testing.assert_allclose(result.weights.T, expected("rad", case), atol=5e-3)


def test_masked_entries_play_no_part():
    bulk, _, _ = mixtures()
    rng = np.random.default_rng(0)
    mask = rng.random(bulk.shape) > 0.2
    start = rad.random_start(bulk, 3, rng)
    result = rad.rad(bulk, [start], mask)

    np.testing.assert_array_equal(rad.rad(np.where(mask, bulk, 1e9), [start], mask).weights, result.weights)
    solved = rad.nnls(*rad.Loss(bulk, mask).for_profiles(result.weights))
    for gene in range(5):
        seen = mask[gene]
        np.testing.assert_allclose(solved[gene], nnls(result.weights.T[seen], bulk[gene, seen])[0], atol=1e-6)


def test_a_signature_names_the_components_and_is_refined():
    bulk, profiles, fractions = mixtures()
    signature = profiles * np.random.default_rng(1).lognormal(0, 0.4, profiles.shape)
    fit = rad.fit(problem_of(bulk, signature=signature))

    assert np.abs(fit.fractions - fractions).mean() < 0.03
    assert np.linalg.norm(fit.signature - profiles) < np.linalg.norm(signature - profiles) / 3


def test_a_type_that_no_sample_holds_stays_absent():
    _, profiles, fractions = mixtures()
    fit = rad.fit(problem_of(profiles[:, :2] @ np.array([fractions[:, 0], 1 - fractions[:, 0]]), signature=profiles))
    np.testing.assert_allclose(fit.fractions[:, 2], 0, atol=1e-6)
