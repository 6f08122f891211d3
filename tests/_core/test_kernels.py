import signal
import subprocess
import sys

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


def test_scanpy_is_imported_where_only_the_temporary_folder_is_writable():
    code = """if True:
        import os
        def makedirs(path, *arguments, allowed=os.makedirs, **options):
            if "__pycache__" in str(path) or f"{os.sep}numba{os.sep}" in str(path):
                raise PermissionError(path)
            allowed(path, *arguments, **options)
        os.makedirs = makedirs
        os.environ.pop("NUMBA_CACHE_DIR", None)
        from backdecon._core.kernels import import_scanpy
        print(import_scanpy().__name__)
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "scanpy\n"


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
