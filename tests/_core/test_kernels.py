import signal

import numpy as np
import pytest

from backdecon._core.kernels import kernel


@kernel()
def halve(x):
    return x / 2


@kernel()
def halves(n):
    values = np.zeros(2)
    for i in range(n):
        values[i % 2] = halve(values[1 - i % 2]) + 1
    return values, values.copy()


def test_one_kernel_calls_another():
    assert halves(2)[0].tolist() == [1, 1.5]


def test_a_kernel_runs_where_nothing_can_be_saved(tmp_path):
    # Numba finds no place for code whose file is gone, just as for code in folders that it cannot write to.
    namespace = {}
    exec(compile("def double(x): return 2 * x", tmp_path / "gone.py", "exec"), namespace)
    assert kernel()(namespace["double"])(4) == 8


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="the system has no timer signal")
def test_ctrl_c_in_a_kernel_is_an_interruption():
    halves(2)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
    try:
        with pytest.raises(KeyboardInterrupt):
            halves(100_000_000)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
