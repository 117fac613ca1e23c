import gc
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import pytest

from parafold.archives import open_archive


def test_threads_read_side_by_side_while_the_collector_runs_python(tmp_path):
    """JAX gives the collector a callback, and so lets threads switch in the middle of parsing a header."""
    np.savez(tmp_path / "a.npz", ones=np.ones((2, 3)))
    main_thread, others = threading.current_thread(), []

    def total():
        with open_archive(tmp_path / "a.npz") as archive:
            return archive["ones"].sum()

    def let_another_thread_read(phase, _):
        if phase == "start" and threading.current_thread() is main_thread:
            others.append(pool.submit(total))
            wait(others[-1:], timeout=0.005)

    usual = gc.get_threshold()
    with ThreadPoolExecutor(1) as pool:
        gc.set_threshold(1, 1000, 1000)
        gc.callbacks.append(let_another_thread_read)
        try:
            totals = [total() for _ in range(5)]
        finally:
            gc.callbacks.remove(let_another_thread_read)
            gc.set_threshold(*usual)
    assert {*totals, *(other.result() for other in others)} == {6}


def test_a_pickled_array_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", objects=np.array([{}], object))
    with open_archive(tmp_path / "a.npz") as archive, pytest.raises(ValueError, match="allow_pickle"):
        archive["objects"]
