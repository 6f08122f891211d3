import numpy as np
import pytest

from backdecon._backward.pattern_search import propose_patterns


@pytest.mark.parametrize("seed", range(3))
def test_three_levels_and_four_types_are_recovered(seed):
    rng = np.random.default_rng(seed)
    levels = np.array([[1, 0, -1, -1], [-1, 1, 1, -1], [1, -1, 0, 1], [0, 0, 0, 0]])
    scores = rng.normal(2 + 0.6 * levels.T[rng.integers(4, size=800)], 0.13) ** 2
    assert sorted(propose_patterns(scores, 3, rng)[0].levels.T.tolist()) == sorted(levels.T.tolist())


def test_a_pattern_is_proposed_only_once():
    rng = np.random.default_rng(0)
    scores = rng.normal(2 + np.eye(3)[rng.integers(3, size=500)], 0.2) ** 2
    patterns = [pattern.levels.tolist() for pattern in propose_patterns(scores, 3, rng)]
    assert all(patterns.count(pattern) == 1 for pattern in patterns)
    assert len(patterns[0][0]) == 3
