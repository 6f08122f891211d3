import os
import subprocess
import sys
import threading

import numpy as np
import pytest

from backdecon._core import threads
from backdecon._core.threads import n_threads, thread_map


@pytest.fixture
def four_cores(monkeypatch):
    monkeypatch.setattr(threads, "_n_cores", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.usefixtures("four_cores")
class TestOnFourCores:
    @pytest.mark.parametrize(("limit", "expected"), [("", 4), ("1", 1), ("3", 3), ("64", 4), ("2,1", 2), ("0", 4)])
    def test_the_limit(self, limit, expected, monkeypatch):
        monkeypatch.setenv("OMP_NUM_THREADS", limit)
        assert n_threads() == expected

    def test_all_cores_work_at_once_and_start_no_threads_of_their_own(self):
        barrier = threading.Barrier(4, timeout=60)
        assert list(thread_map(lambda i: (barrier.wait(), i, n_threads())[1:], range(20))) == [
            (i, 1) for i in range(20)
        ]

    def test_numpys_error_state_holds_in_the_threads(self):
        with np.errstate(divide="ignore"):
            assert list(thread_map(np.log, [0.0, 0.0])) == [-np.inf, -np.inf]

    def test_an_interruption_drops_the_work_that_is_left(self):
        started = []

        def interrupted(i):
            started.append(i)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            list(thread_map(interrupted, range(1000)))
        assert len(started) <= 8


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity")
def test_the_affinity_limits_the_threads():
    code = (
        "import os, runpy; os.environ.pop('OMP_NUM_THREADS', 0);"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]);"
        f"print(runpy.run_path({threads.__file__!r})['n_threads']())"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "1\n"
