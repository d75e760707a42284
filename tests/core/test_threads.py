"""Threads change no result, and leave nothing behind."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import TYPES, random_mixture
from tables import START, Pair
from threadpoolctl import threadpool_info, threadpool_limits

import latentia as lt
from latentia.reduce import open_workers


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
    has_begun, may_end, later = threading.Event(), threading.Event(), []

    def fit(meanwhile):
        return lt.fit(Pair(), random_mixture(50, 1, 2, 4, 0), START, "em", 0, 1, callback=meanwhile)

    def wait(_):
        has_begun.set()
        may_end.wait(10)

    def begin_another(_):
        later.append(pool.submit(fit, wait))
        assert has_begun.wait(10)

    # From one thread, a limit that was never lifted would not show.
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        before = threadpool_info()
        fit(begin_another)
        may_end.set()
        assert later[0].result().n_iter == 1
        assert threadpool_info() == before
