import matplotlib
import pytest
from hypothesis import HealthCheck, settings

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


@pytest.fixture
def in_miniature(monkeypatch):
    """Limits so low that a few thousand rows take every path of data larger than memory."""
    monkeypatch.setattr("latentia.data.chunks.CHUNK_CELLS", 4000)
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", 2500)
    monkeypatch.setattr("latentia.io.files.delimited.BLOCK_BYTES", 30_000)
    monkeypatch.setattr("latentia.cli.sources.LARGE_BYTES", 10_000)
