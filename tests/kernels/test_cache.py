"""The cache of compiled kernels."""

import runpy
import shutil

import pytest

SOURCE = """
from latentia.kernels.jit import kernel

@kernel
def doubled(x):
    return 2 * x
"""


def fresh(folder):
    """As a new process would have it, with nothing compiled."""
    return runpy.run_path(str(folder / "some.py"), run_name=__name__)["doubled"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "some.py").write_text(SOURCE)
    assert fresh(tmp_path)(1) == 2
    return tmp_path


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 40])
def test_a_damaged_file_is_compiled_again_and_mended(folder, pattern, kept):
    (file,) = folder.rglob(pattern)
    file.write_bytes(file.read_bytes()[:kept])
    for n_hits in 0, 1:
        doubled = fresh(folder)
        assert doubled(2) == 4
        assert len(doubled.stats.cache_hits) == n_hits


def test_a_cache_that_can_no_longer_be_written_is_passed_over(folder):
    doubled = fresh(folder)
    shutil.rmtree(folder / "cache")
    (folder / "cache").touch()
    assert doubled(2.5) == 5
