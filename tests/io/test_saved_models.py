"""The file format. Round trips of every family are in families/test_every_family.py."""

import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from cases import Task
from hypothesis import given, settings
from hypothesis import strategies as st

import latentia as lt

FIXTURES = Path(__file__).parents[1] / "saved"
MIXED = (FIXTURES / "version-1-mixture.latentia").read_bytes()
INTACT = lt.load(FIXTURES / "version-1-mixture.latentia").summary()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.latentia")), ids=lambda path: path.stem)
def test_files_of_every_version_open_whole(path):
    """Beside each are rows, and what the model said of them when it was saved."""
    model, then = lt.load(path), json.loads(path.with_suffix(".json").read_text())
    method = getattr(model, then["method"])
    np.testing.assert_allclose(method(**then["arguments"]), then["gave"], rtol=1e-6)
    for name, errors in then["errors"].items():
        np.testing.assert_allclose(model.standard_errors()[name], errors, rtol=1e-10)
    assert f"og-likelihood {then['log_likelihood']:.4f}" in model.summary()
    if "after_partial_fit" in then:  # which needs the saved statistics
        learnt = model.partial_fit(**then["arguments"])
        assert learnt.log_likelihood_ == pytest.approx(then["after_partial_fit"], rel=1e-6)


def rewritten(tmp_path, change):
    with zipfile.ZipFile(io.BytesIO(MIXED)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(tmp_path / "changed", "w") as archive:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            archive.writestr(name, content)
    return tmp_path / "changed"


def replacing_weights(values):
    def change(document, members):
        np.save(buffer := io.BytesIO(), values)
        members[document["params"]["weights"]["$array"]] = buffer.getvalue()

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document, _: document.update(version=99), "format version 99.*Upgrade"),
        (lambda document, _: document.update(format="other"), "not a latentia model"),
        (lambda document, _: document["model"].update(n_components=7), "damaged"),
        (lambda document, _: document["model"].update(kind="Other"), "damaged"),
        (lambda _, members: members.pop("0.npy"), "damaged"),
        (replacing_weights(np.array([np.nan, 1])), "not finite"),
        (replacing_weights(np.array([-0.5, 1.5])), "weights are out of range"),
        (replacing_weights(np.array([{}, {}])), "damaged.*Object arrays"),
    ],
)
def test_a_newer_or_altered_file_is_refused(tmp_path, change, message):
    with pytest.raises(lt.InputError, match=message):
        lt.load(rewritten(tmp_path, change))


@settings(max_examples=200)
@given(place=st.integers(0, len(MIXED) - 1), cut=st.booleans())
def test_damage_is_noticed_or_harmless(tmp_path, place, cut):
    rest = b"" if cut else bytes([MIXED[place] ^ 0x10]) + MIXED[place + 1 :]
    (tmp_path / "model").write_bytes(MIXED[:place] + rest)
    try:
        outcome = lt.load(tmp_path / "model").summary()
    except lt.InputError as error:
        outcome = str(error)
    assert "is damaged" in outcome or outcome == INTACT


def test_other_files_are_named(tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps(lt.GaussianMixture()))
    for name, message in ("pickled", "not a latentia model"), ("absent", "Cannot read"):
        with pytest.raises(lt.InputError, match=message):
            lt.load(tmp_path / name)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(*_, **__):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "model").write_bytes(MIXED)
    monkeypatch.setattr(np, "save", disk_full)
    with pytest.raises(lt.InputError, match="No space left"):
        Task("poisson").fit().save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [MIXED]


def test_a_family_of_your_own_must_be_handed_back(tmp_path):
    Task("own").fit().save(tmp_path / "model")
    with pytest.raises(lt.InputError, match=r"families=\[Gumbel\(\)\]"):
        lt.load(tmp_path / "model")


def test_the_size_does_not_grow_with_the_rows(tmp_path):
    for n in 300, 30_000:
        Task("mixed", n=n).fit().save(tmp_path / str(n))
    assert (tmp_path / "30000").stat().st_size < 1.1 * (tmp_path / "300").stat().st_size
