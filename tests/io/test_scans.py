"""Scans give what memory gives."""

import gc
import gzip
import pickle
import tracemalloc

import dask.dataframe as dd
import fsspec
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from support import groups, random_mixture, start_for
from tables import CASES, N_ROWS, START, JointPair, Pair, survey

import latentia as lt
from latentia.data.chunks import Chunks
from latentia.io.files import formats

pytestmark = pytest.mark.usefixtures("in_miniature")
PLAIN = {"algorithm": "em", "n_init": 1, "tol": 0, "max_iter": 6}


def saved(frame, folder, kind="parquet", edges=(3000, 3000, 7001)):
    """In files of which one is empty, and the last has its columns in reverse."""
    ends = [0, *edges, frame.height]
    for i in range(len(ends) - 1):
        part = frame[ends[i] : ends[i + 1]]
        part = part[frame.columns[::-1]] if i == len(edges) else part
        if kind == "parquet":
            part.write_parquet(folder / f"{i}.parquet", row_group_size=700)
        else:
            part.fill_nan(None).write_csv(folder / f"{i}.csv", null_value="NA")
    return folder


def same_results(model, frame, scan, sides):
    sides = {name: v for name, v in sides.items() if name != "y"}
    for method in "predict", "predict_proba", "transform", "filter":
        if hasattr(model, method):
            found, expected = (getattr(model, method)(x, **sides) for x in (scan, frame))
            np.testing.assert_allclose(found, expected, 1e-9, 1e-12)


@pytest.mark.usefixtures("in_few_chunks")
@pytest.mark.parametrize("case", CASES)
def test_default_fits_agree_on_sorted_files(case, tmp_path):
    estimator, columns, sides = CASES[case]
    frame, scan = survey()[columns], lt.scan(saved(survey(), tmp_path), columns)
    whole, scanned = clone(estimator).fit(frame, **sides), clone(estimator).fit(scan, **sides)
    assert scanned.result_.data.is_sample
    assert scanned.converged_
    assert scanned.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)
    assert scanned.score(scan, **sides) == pytest.approx(scanned.score(frame, **sides), rel=1e-12)
    assert scanned.summary().heading == whole.summary().heading
    same_results(scanned, frame, scan, sides)
    for name, errors in whole.standard_errors().items():
        own = scanned.standard_errors()[name]
        if case == "noise":  # with fixed values, components are not put in order
            own, errors = np.sort(own, axis=None), np.sort(errors, axis=None)
        np.testing.assert_allclose(own, errors, 0.05, 1e-4)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("case", CASES)
def test_plain_em_agrees(case, kind, tmp_path, monkeypatch):
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", N_ROWS)  # so that the start is one
    estimator, columns, sides = CASES[case]
    scan = lt.scan(saved(survey()[columns], tmp_path, kind))
    whole, scanned = (
        clone(estimator).set_params(**PLAIN).fit(x, **sides) for x in (survey()[columns], scan)
    )
    np.testing.assert_allclose(scanned.result_.history, whole.result_.history, 1e-11)
    for name, values in whole.result_.params.items():
        np.testing.assert_allclose(scanned.result_.params[name], values, 1e-9, 1e-9)


@given(st.lists(st.integers(0, 4000), max_size=4), st.integers(1, 3), st.integers(0, 9))
def test_no_cut_or_thread_changes_plain_em(tmp_path_factory, edges, n_jobs, seed):
    x = random_mixture(4000, 2, 3, 3, seed)
    folder = saved(pl.DataFrame(x), tmp_path_factory.mktemp("cuts"), edges=sorted(edges))
    model = lt.GaussianMixture(3, **PLAIN, **start_for(x, 3), n_jobs=n_jobs)
    scanned = clone(model).fit(lt.scan(folder, ["column_0", "column_1"]))
    np.testing.assert_allclose(scanned.covariances_, model.fit(x).covariances_, 1e-9, 1e-12)


def test_overlapping_groups_take_few_passes(monkeypatch):
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", 40_000)
    monkeypatch.setattr("latentia.data.chunks.CHUNK_CELLS", 100_000)
    x = groups([300_000, 200_000], [0, 2])[0]
    readings, fold = [], Chunks._fold
    monkeypatch.setattr(Chunks, "_fold", lambda *a: readings.append(1) or fold(*a))
    scanned = lt.GaussianMixture(2).fit(lt.scan(np.sort(x, axis=0)))
    assert len(readings) <= 10
    closer = lt.GaussianMixture(2, tol=1e-7).fit(x)
    assert scanned.log_likelihood_ == pytest.approx(closer.log_likelihood_, abs=1e-3)


def test_a_sample_too_small_to_show_the_curvature_does_not_mislead(monkeypatch):
    monkeypatch.setattr("latentia.data.chunks.SAMPLE_ROWS", 10_000)
    x = groups([200_000, 150_000, 100_000], [0, 2, 4.2], seed=3)[0]
    readings, fold = [], Chunks._fold
    monkeypatch.setattr(Chunks, "_fold", lambda *a: readings.append(1) or fold(*a))
    scanned, whole = (lt.GaussianMixture(3).fit(rows) for rows in (lt.scan(x), x))
    assert len(readings) < 100
    assert scanned.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)


def test_a_group_too_rare_for_the_sample_is_found():
    x = groups([60_000, 40_000, 20], [[0, 0], [6, 0], [3, 9]], [1, 1, 0.5])[0]
    model = lt.GaussianMixture(3).fit(lt.scan(x))
    assert model.weights_.min() * len(x) == pytest.approx(20, abs=0.5)


def test_memory_does_not_grow_with_the_rows(tmp_path):
    peaks = []
    for n in 20_000, 20_000, 400_000:
        pl.DataFrame(groups([n // 2] * 2, [[0, 0], [5, 5]])[0]).write_parquet(
            path := tmp_path / f"{len(peaks)}.parquet", row_group_size=2000
        )
        tracemalloc.start()
        lt.GaussianMixture(2, n_jobs=1).fit(lt.scan(path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 400_000 * 16 / 4


def sources(folder, x):
    frame = pl.DataFrame(x, ["a", "b"])
    np.save(folder / "x.npy", x)
    frame.write_parquet(folder / "one group.parquet", row_group_size=len(x))
    text = frame.write_csv(separator=";").replace(".", ",")
    text = f"A title\n\n{text}Total;{x[:, 1].sum():.0f}\n"
    (folder / "x.csv.gz").write_bytes(gzip.compress(text.encode()))
    (folder / "wide.csv").write_text(frame.write_csv(), "utf-16")
    np.savetxt(folder / "spaced.txt", x)
    with fsspec.open("memory://rows/x.parquet", "wb") as stream:
        frame.write_parquet(stream, row_group_size=1000)
    yield from (folder / name for name in ("x.npy", "one group.parquet", "x.csv.gz", "wide.csv"))
    yield from (folder / "spaced.txt", f"file://{folder}/one*.parquet", "memory://rows")
    yield from (np.load(folder / "x.npy", "r"), [folder / "x.npy"])


def test_every_source_gives_the_same_rows(tmp_path):
    x = random_mixture(20_000, 2, 2, 4, 0)
    for source in sources(tmp_path, x):
        chunks = [np.asarray(chunk) for chunk in lt.scan(source)]
        np.testing.assert_array_equal(np.concatenate(chunks), x)
        assert len(chunks) > 1 or "wide" in str(source)


def test_folders_name_columns_and_markers_are_passed_over(tmp_path):
    survey()[["a", "colour"]].write_parquet(tmp_path, partition_by="colour")
    for path in tmp_path.rglob("*.parquet"):
        pl.read_parquet(path, hive_partitioning=False).drop("colour").write_parquet(path)
    (tmp_path / "_SUCCESS").touch()
    found = pl.concat(lt.scan(tmp_path)).sort("a")
    assert found.equals(survey()[["a", "colour"]].sort("a"))


def test_text_is_parsed_once_and_its_copy_goes_with_the_scan(tmp_path, monkeypatch):
    survey()[["a", "b"]].write_csv(path := tmp_path / "rows.csv")
    scan = lt.scan(path, folder=tmp_path)
    monkeypatch.setattr(formats, "read_delimited", None)
    assert lt.GaussianMixture(2).fit(scan).converged_
    assert len(list(tmp_path.iterdir())) == 2
    del scan
    gc.collect()
    assert list(tmp_path.iterdir()) == [path]


def test_quoted_lines_and_late_columns_survive_the_cuts(tmp_path):
    n = 9000
    frame = pl.DataFrame(
        {
            "note": [f'line\n"{i % 3}", é\nend' for i in range(n)],
            "late": [None] * (n - 5) + ["x"] * 5,
            "number": [1.0] * (n - 1) + [2.5],
        }
    )
    frame.write_csv(tmp_path / "rows.csv")
    scan = lt.scan(tmp_path / "rows.csv")
    assert len(scan.items) > 3
    assert pl.concat(scan, how="vertical_relaxed").equals(frame)


def test_a_folder_that_dask_wrote_keeps_its_order_and_loses_its_index(tmp_path):
    frame = survey()[["a", "b"]]
    dd.from_pandas(frame.to_pandas(), npartitions=12).to_parquet(tmp_path)
    assert pl.concat(lt.scan(tmp_path)).equals(frame)


def test_files_with_nothing_to_show_their_types_are_taken(tmp_path):
    frame = survey()[["a", "colour"]]
    frame.write_parquet(tmp_path / "1.parquet")
    frame.clear().cast(pl.Float64).write_parquet(tmp_path / "0.parquet")
    blank = frame[:5].with_columns(colour=pl.lit(None, pl.Float64))
    blank.write_parquet(tmp_path / "2.parquet")
    assert "12,005 rows" in lt.Mixture(2).fit(lt.scan(tmp_path)).summary().heading


def test_a_mask_is_missing_cells():
    x = np.ma.masked_greater(survey()[["a", "b"]].to_numpy()[:, :1], 5)
    assert np.isnan(np.concatenate(list(lt.scan(x)))).sum() == x.mask.sum() > 0


@pytest.mark.parametrize("oddity", ["subtotals", "empty rows", "stray mark"])
def test_oddities_across_blocks_are_read_as_in_one(oddity, tmp_path):
    values = np.random.default_rng(0).integers(1, 999, 9000)
    lines = [f'"two\nlines",{v}' if oddity == "stray mark" else f"row,{v}" for v in values]
    if oddity == "subtotals":
        for end in range(9000, 0, -100):
            lines.insert(end, f"Total,{values[end - 100 : end].sum()}")
    elif oddity == "empty rows":
        lines = [*lines[:5000], *[","] * 40_000, *lines[5000:], *[","] * 40_000]
    else:
        lines[3] = f'12" pizza,{values[3]}'
    (path := tmp_path / "rows.csv").write_text("\n".join(["name,x", *lines, ""]))
    np.testing.assert_array_equal(np.concatenate(list(lt.scan(path, "x"))), values)


@pytest.mark.parametrize("content", ["<html>403 Forbidden</html>", "q,r\n", None])
def test_no_file_is_passed_over_unless_it_is_only_the_header(content, tmp_path):
    path = saved(survey()[["a", "b"]], tmp_path, "csv") / "4.csv"
    path.write_text(content) if content else path.symlink_to("gone")
    with pytest.raises(lt.InputError, match=r"4\.csv"):
        lt.scan(tmp_path / "*.csv")


def spoilt(how, frame, path):
    if how == "truncated":
        path.write_bytes(path.read_bytes()[:-20])
    elif how == "overwritten":
        path.write_bytes(path.read_bytes()[:4] + b"\xff" * 3000 + path.read_bytes()[3004:])
    else:
        changed = {
            "text": frame.cast({"b": pl.String}),
            "lacking": frame.drop("b"),
            "extra": frame.with_columns(c=1),
            "infinite": frame.with_columns(frame["b"].clone().scatter(17, np.inf)),
        }
        changed[how].write_parquet(path)


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("truncated", "Cannot read 2.parquet"),
        ("overwritten", "Cannot read 2.parquet"),
        ("text", "'b' holds text in 2.parquet, and numbers in 0.parquet"),
        ("lacking", "2.parquet has no column 'b'"),
        ("extra", "2.parquet has a column 'c'"),
        ("infinite", "column 'b', row 17 of 2.parquet is inf"),
    ],
)
def test_a_bad_file_is_named(how, message, tmp_path):
    frame = survey()[["a", "b"]]
    spoilt(how, frame, saved(frame, tmp_path) / "2.parquet")
    with pytest.raises(lt.InputError, match=message):
        lt.GaussianMixture(2).fit(lt.scan(tmp_path))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1.5,oops", "2.csv.*'oops' in column 'b', line 3900 "),
        ("1,2,3", "2.csv.*Line 3900 has more"),
    ],
)
def test_a_bad_line_is_named(line, message, tmp_path):
    path = saved(survey()[["a", "b"]], tmp_path, "csv") / "2.csv"
    lines = path.read_text().split("\n")
    path.write_text("\n".join([*lines[:3899], line, *lines[3900:]]))
    with pytest.raises(lt.InputError, match=message):
        lt.scan(tmp_path)


def test_a_file_that_changes_is_named(tmp_path):
    scan = lt.scan(saved(survey(), tmp_path), ["a"])
    survey()[:10].write_parquet(tmp_path / "3.parquet")
    with pytest.raises(lt.InputError, match=r"3\.parquet has changed"):
        lt.GaussianMixture(2).fit(scan)


def test_a_sequence_that_comes_back_in_another_file_is_refused(tmp_path):
    for day in range(2):
        survey()[["level", "id"]][:700].write_parquet(tmp_path / f"{day}.parquet")
    with pytest.raises(lt.InputError, match=r"'p0' in column 'id', row 0 of 1\.parquet is a seq"):
        lt.HiddenMarkovModel(2).fit(lt.scan(tmp_path), sequences="id")


def test_a_sequence_that_comes_back_after_another_is_refused(tmp_path):
    for name, ids in enumerate([[0, 1], [2, 1]]):
        frame = survey()[["level"]][:200].with_columns(id=np.repeat(ids, 100))
        frame.write_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(lt.InputError, match=r"1 in column 'id', row 100 of 1\.parquet is a seq"):
        lt.HiddenMarkovModel(2).fit(lt.scan(tmp_path), sequences="id")


def test_an_outlier_is_named_by_its_file(tmp_path):
    frame = survey()[["a", "b"]]
    folder = saved(frame.with_columns(frame["a"].clone().scatter(7010, 1e6)), tmp_path)
    with pytest.warns(lt.FitWarning, match=r"row 9 of 3\.parquet"):
        lt.GaussianMixture(3).fit(lt.scan(folder))


def test_sides_may_be_arrays_or_other_scans(tmp_path):
    frame, folder = survey(), saved(survey(), tmp_path)
    model, w = lt.RegressionMixture(2), frame["w"].to_numpy()
    whole = clone(model).fit(frame[["price"]], frame["sales"], sample_weight=w)
    model.fit(lt.scan(folder, ["price"]), lt.scan(frame["sales"].to_numpy()), sample_weight=w)
    assert model.log_likelihood_ == pytest.approx(whole.log_likelihood_, abs=0.01)
    with pytest.raises(lt.InputError, match="one row for each of X's 12,000, not 5"):
        model.fit(lt.scan(folder, ["price"]), np.ones(5))


@pytest.mark.usefixtures("in_few_chunks")
def test_the_rest_of_the_library_takes_a_scan(tmp_path):
    frame, scan = survey()[["a", "b"]], lt.scan(saved(survey(), tmp_path), ["a", "b"])
    tables = [
        lt.select(lt.GaussianMixture(), x, None, [1, 2, 3], None, "icl") for x in (frame, scan)
    ]
    whole, model = (found.best_ for found in tables)
    assert tables[1].table["icl"][0] == pytest.approx(tables[0].table["icl"][0], abs=1)
    for method, options, slack in ("sandwich", {}, 0.01), ("bootstrap", {"n_resamples": 30}, 0.6):
        found, expected = (m.standard_errors(method, **options)["means"] for m in (model, whole))
        np.testing.assert_allclose(found, expected, slack)
    assert lt.decompose(model, whole, scan).elbo == pytest.approx(
        lt.decompose(model, whole, frame).elbo
    )
    model.report(page := tmp_path / "page.html")
    assert "The 12,000 rows fall into 2 components" in page.read_text("utf-8")
    assert "come from a sample of 2," in page.read_text("utf-8")
    assert len(pickle.dumps(model)) < 50_000
    for job in model.impute, lt.NMF(1).fit, lambda x: lt.bootstrap_test(model, x):
        with pytest.raises(lt.InputError, match="in memory"):
            job(scan)


@pytest.mark.usefixtures("in_few_chunks")
@pytest.mark.parametrize("model", [Pair(), JointPair()])
def test_a_users_model_is_scanned(model, tmp_path):
    x, folder = survey()["a"].to_numpy(), saved(survey(), tmp_path)
    plain = [lt.fit(model, d, START, "em", 0, 3) for d in (x, lt.scan(folder, "a"))]
    is_exact = isinstance(model, Pair)  # or else its M-step is numerical
    np.testing.assert_allclose(plain[1].history, plain[0].history, 1e-12 if is_exact else 1e-7)
    whole, scanned = (lt.fit(model, d, n_init=3) for d in (x, lt.scan(folder, ["a"])))
    assert scanned.log_likelihood == pytest.approx(whole.log_likelihood, abs=0.01)
    assert scanned.standard_errors()["sd"] == pytest.approx(whole.standard_errors()["sd"], 0.01)
