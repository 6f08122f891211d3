import pytest

from backdecon._core.messages import p_text


@pytest.mark.parametrize(
    ("p", "text"),
    [
        (0.0004, "p < 0.001"),
        (0.0494, "p = 0.049"),
        (0.0496, "p < 0.05"),
        (0.05, "p = 0.05"),
        (float("nan"), "not tested"),
    ],
)
def test_a_p_value_is_spelled_on_its_own_side_of_the_threshold(p, text):
    assert p_text(p, "p", smallest=0.001) == text
