import numpy as np
import pandas as pd
import pytest
from model_data import as_cells
from reference_data import expected, given
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from backdecon._backward.evidence import Explained, GroupCounts, count_bins
from backdecon._backward.likelihood import Likelihood
from backdecon._core.types import GeneGroups


@pytest.mark.parametrize("zeros", ["include", "exclude"])
def test_scores_match_the_authors_program(zeros):
    counts, obs, groups = given("sc_counts").T, given("sc_meta"), given("gene_groups")["gene_group"]
    codes, names = pd.factorize(groups, sort=True)
    markers = GeneGroups(counts.columns.get_indexer(groups.index), codes, list(names))
    binned = count_bins(as_cells(counts.to_numpy()).select(markers.genes), markers)
    table = given("given_table", index_col=[0, 1]).to_numpy().reshape(4, 4, 10)
    composition = given("scored_proportions").groupby(given("bulk_meta")["subtype"]).mean()
    prior = composition.loc[obs["subtype"]].to_numpy()

    explained = GroupCounts(binned.counts, binned.is_filled, zeros == "include").explain(table, prior)
    original = expected("backward_given_log_joint").loc[zeros].set_index("cell").loc[obs.index]
    np.testing.assert_allclose(explained.log_likelihood + np.log(prior), original[composition.columns], atol=1e-6)

    subtypes = composition.index.get_indexer(obs["subtype"])
    order = np.argsort(subtypes, kind="stable")
    likelihood = Likelihood(Explained(explained.log_likelihood[order]), subtypes[order], 3)
    marginal = likelihood.marginal(composition.to_numpy())
    total = expected("backward_scores").set_index("zeros").loc[zeros, "log_likelihood"]
    assert marginal.per_cell.sum() == pytest.approx(total, abs=1e-3)
    assert list(composition.columns[marginal.assigned]) == list(original["assigned"].iloc[order])


@pytest.fixture(params=range(3))
def random_cells(request):
    rng = np.random.default_rng(request.param)
    return rng.normal(-900, 2, (90, 4)) + rng.normal(0, 1, 4), np.repeat([0, 1, 2], 30), rng


def test_marginal_and_joint_follow_their_definitions(random_cells):
    logs, subtypes, rng = random_cells
    composition, types = rng.dirichlet(np.ones(4), 3), rng.integers(4, size=90)
    likelihood, joint = Likelihood(Explained(logs), subtypes, 3), logs + np.log(composition[subtypes])
    marginal = likelihood.marginal(composition)
    np.testing.assert_allclose(marginal.per_cell, logsumexp(joint, axis=1))
    np.testing.assert_allclose(marginal.expected_cells, softmax(joint, axis=1).reshape(3, 30, 4).sum(axis=1))
    assert likelihood.joint(composition, types) == pytest.approx(joint[np.arange(90), types].sum())


def test_the_best_compositions_are_those_that_an_optimiser_finds(random_cells):
    logs, subtypes, _ = random_cells

    def highest(part):
        return -minimize(lambda x: -logsumexp(part + 900, b=softmax(x), axis=1).sum(), np.zeros(4)).fun - 900 * len(
            part
        )

    likelihood = Likelihood(Explained(logs), subtypes, 3)
    assert likelihood.best_total == pytest.approx(sum(map(highest, np.split(logs, 3))), abs=0.01)
    assert likelihood.marginal(likelihood.pooled).per_cell.sum() == pytest.approx(highest(logs), abs=0.01)
