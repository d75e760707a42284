"""Threads change no result, and leave nothing behind."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TYPES, random_mixture
from threadpoolctl import threadpool_info

import latentia as lt
from latentia.core.reduce import open_workers


@pytest.mark.parametrize("kind", TYPES)
def test_any_number_of_threads_gives_the_same_bits(kind):
    x = random_mixture(150_000, 9, 9, 8, seed=1)
    fits = [lt.GaussianMixture(9, covariance_type=kind, n_jobs=n).fit(x) for n in (1, 2, 5)]
    for other in fits[1:]:
        assert other.result_.history.tolist() == fits[0].result_.history.tolist()
        assert other.covariances_.tobytes() == fits[0].covariances_.tobytes()
        assert other.score_samples(x).tobytes() == fits[0].score_samples(x).tobytes()


def test_results_are_combined_in_task_order_and_the_first_failure_wins():
    def task(index):
        time.sleep(0.002 * (index % 3))
        if index >= 40:
            raise KeyError(index)
        return index

    before = threadpool_info(), threading.active_count()
    with open_workers(4) as workers:
        assert workers.map(task, 40) == list(range(40))
        with pytest.raises(KeyError, match="40"):
            workers.map(task, 50)
    assert (threadpool_info(), threading.active_count()) == before


def test_blas_gets_its_threads_back_whichever_job_ends_last():
    before, has_begun, may_end = threadpool_info(), threading.Event(), threading.Event()

    def other():
        with open_workers(1):
            has_begun.set()
            may_end.wait(10)

    with ThreadPoolExecutor(1) as pool:
        with open_workers(1):
            pool.submit(other)
            assert has_begun.wait(10)
        may_end.set()
    assert threadpool_info() == before
