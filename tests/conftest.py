import gc
from contextlib import nullcontext

import matplotlib
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

matplotlib.use("agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure():
    """The libraries and the compiler make many lasting objects, which are dear to search."""
    gc.set_threshold(100_000)


def pytest_collection_finish():
    """Each core has its own worker, so the references' threads would only spin for their turn."""
    threadpool_limits(1)


@pytest.fixture(autouse=True)
def threaded_blas(request):
    """A test with "thread" in its name or its file's has BLAS threads, as users do."""
    with threadpool_limits(2, "blas") if "thread" in request.node.nodeid else nullcontext():
        yield


@pytest.fixture
def in_miniature(monkeypatch):
    """Limits so low that a few thousand rows take every path of data larger than memory."""
    monkeypatch.setattr("latentia.data.chunks.CHUNK_CELLS", 4000)
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", 2500)
    monkeypatch.setattr("latentia.io.files.delimited.BLOCK_BYTES", 30_000)
    monkeypatch.setattr("latentia.cli.sources.LARGE_BYTES", 10_000)


@pytest.fixture
def in_few_chunks(in_miniature, monkeypatch):
    """For tests of hundreds of passes, in which each chunk costs far more than its rows."""
    monkeypatch.setattr("latentia.data.chunks.CHUNK_CELLS", 16_000)
