"""State-space models: whole default fits against statsmodels', on generated and on real series."""

import math
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
lazy from statsmodels.tsa import api as tsa

import latentia as lt
from benchmarks.measure import best_time, figure, isolated, peak_memory, row
from benchmarks.problems import Array
from benchmarks.real_tables import load

TREND = {"transition": [[1, 1], [0, 1]], "loadings": [[1, 0]], "transition_covariance": np.nan}
OF_ONE_COLUMN: dict[str, dict[str, Any]] = {
    "local level": {"dynamics": "random_walk"},
    "local linear trend": {"n_components": 2, "dynamics": "random_walk", "fixed": TREND},
    "AR(1)": {"noise": "none"},
    "AR(2)": {"noise": "none", "order": 2},
    "AR(1) with noise": {},
}
OF_PANELS: dict[str, dict[str, Any]] = {
    "one factor": {},
    "two factors": {"n_components": 2},
    "one random walk": {"dynamics": "random_walk"},
    "two random walks": {"n_components": 2, "dynamics": "random_walk"},
}
SETTINGS = OF_ONE_COLUMN | OF_PANELS | {"three factors": {"n_components": 3}}
SERIES = (
    "Nile LakeHuron lynx nottem presidents sunspot.year BJsales WWWusage discoveries "
    "UKDriverDeaths AirPassengers treering UKgas"
)
# Each panel's package, its columns if not all, and whether it is differenced.
PANELS = {
    "EuStockMarkets": ("datasets", None, True),
    "Seatbelts": ("datasets", "DriversKilled front rear kms PetrolPrice VanKilled", False),
    "airquality": ("datasets", "Ozone Solar.R Wind Temp", False),
    "USMacroSW": ("AER", None, False),
    "Irates": ("Ecdat", None, False),
    "Capm": ("Ecdat", None, False),
    "Macrodat": ("Ecdat", None, True),
    "Garch": ("Ecdat", "dm bp cd dy sf", True),
    "uschange": ("fpp2", None, False),
    "arrivals": ("fpp2", None, False),
    "visnights": ("fpp2", None, False),
    "economics": ("ggplot2", None, True),
}
MOST_STEPS, MOST_PEER_COLUMNS, SAME = 500, 7, 0.01


def local_level(n_steps: int, missing: float = 0.0) -> Array:
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.3, n_steps).cumsum() + rng.normal(size=n_steps)
    return np.where(rng.random(n_steps) < missing, np.nan, x)


def factors(n_steps: int, n_columns: int) -> Array:
    """Three, with a tenth of the cells missing."""
    rng = np.random.default_rng(0)
    truth = lt.StateSpaceModel.from_params(
        transition=np.diag([0.9, 0.7, 0.5]),
        transition_covariance=np.eye(3),
        loadings=rng.normal(size=(n_columns, 3)),
        noise=rng.uniform(0.5, 4, n_columns),
        random_state=1,
    )
    x = truth.sample(n_steps)[0]
    return np.where(rng.random(x.shape) < 0.1, np.nan, x)


def _ours(name: str, x: Array, **settings: Any) -> float:
    return lt.StateSpaceModel(**SETTINGS[name], **settings).fit(x).log_likelihood_


def _theirs(name: str, x: Array) -> float:
    """The log-likelihood, with our constants. Its factor models have no means."""
    k = SETTINGS[name].get("n_components", 1)
    if name.startswith("local"):
        model = tsa.UnobservedComponents(x, name, use_exact_diffuse=True)
        return model.fit(disp=False).llf + k * math.log(2 * math.pi) / 2
    if name.startswith("AR"):
        order, has_noise = (SETTINGS[name].get("order", 1), 0, 0), name.endswith("noise")
        return tsa.SARIMAX(x, None, order, trend="c", measurement_error=has_noise).fit(disp=0).llf
    scales, centred = np.nanstd(x, axis=0), x - np.nanmean(x, axis=0)
    if x.shape[1] <= MOST_PEER_COLUMNS:
        height = tsa.DynamicFactor(centred / scales, k, 1).fit(disp=False).llf
        return height - np.isfinite(x).sum(axis=0) @ np.log(scales)
    model = tsa.DynamicFactorMQ(
        centred, factor_multiplicities=k, idiosyncratic_ar1=False, standardize=False
    )
    return model.fit(disp=False, em_initialization=False).llf


def _timed(is_ours: bool, jobs: list[tuple[str, Array]], enough: float) -> Array:
    """The seconds and the log-likelihood of each."""
    fit = _ours if is_ours else _theirs
    fit(jobs[0][0], jobs[0][1][:100])
    with warnings.catch_warnings(action="ignore"):  # statsmodels turns its own back on
        return np.array([best_time(partial(fit, *job), enough) for job in jobs])


def against_statsmodels() -> None:
    row(["model", "latentia", "peer", "its time", "ratio", "our lead, nats"], True)
    for name, x, peer in [
        ("local level", local_level(100_000), "UnobservedComponents"),
        ("three factors", factors(600, 100), "DynamicFactorMQ"),
    ]:
        (ours, height), (theirs, other) = (
            isolated(_timed, is_ours, [(name, x)], 6)[0] for is_ours in (True, False)
        )
        size = " × ".join(f"{own:,}" for own in x.shape)
        times = f"{ours:.3f} s", peer, f"{theirs:.2f} s", f"{figure(theirs / ours)}x"
        row([f"{name}, {size}", *times, f"{height - other:z.3f}"])


def _real(name: str) -> Iterator[Array]:
    if name in OF_ONE_COLUMN:
        for series in SERIES.split():
            yield load(f"datasets/{series}").iloc[:MOST_STEPS, -1].to_numpy(float)
        return
    for panel, (package, columns, is_differenced) in PANELS.items():
        table = load(f"{package}/{panel}").drop(columns=["rownames", "time"], errors="ignore")
        table = table[columns.split()] if columns else table.select_dtypes("number")
        yield np.diff(table[:MOST_STEPS].to_numpy(float), int(is_differenced), axis=0)


def classic_series() -> None:
    headings = ["model", "series", "latentia", "statsmodels", "median ratio", "least ratio"]
    row([*headings, "ours higher", "ours lower"], True)
    for name in *OF_ONE_COLUMN, "one factor", "two factors":
        jobs = [(name, x) for x in _real(name) if x[0].size <= MOST_PEER_COLUMNS]
        ours, theirs = (isolated(_timed, is_ours, jobs, 0.15) for is_ours in (True, False))
        ratios, leads = theirs[:, 0] / ours[:, 0], ours[:, 1] - theirs[:, 1]
        times = (f"{figure(1e3 * np.median(own[:, 0]))} ms" for own in (ours, theirs))
        ends = (f"{figure(own)}x" for own in (np.median(ratios), ratios.min()))
        row([name, len(jobs), *times, *ends, (leads > SAME).sum(), (leads < -SAME).sum()])


def against_many_starts() -> None:
    row(["model", "series", "within 0.01 nats of n_init=30", "largest shortfall"], True)
    for name in OF_ONE_COLUMN | OF_PANELS:
        with warnings.catch_warnings(action="ignore", category=lt.FitWarning):
            gaps = [_ours(name, x, n_init=30, random_state=1) - _ours(name, x) for x in _real(name)]
        row([name, len(gaps), sum(gap < SAME for gap in gaps), f"{max(0, *gaps):.2f}"])


def _long(n_steps: int, missing: float) -> tuple[float, float]:
    return _timed(True, [("local level", local_level(n_steps, missing))], 3)[0, 0], peak_memory()


def at_scale() -> None:
    row(["steps of a local level", "missing", "seconds", "peak, MB"], True)
    for missing in 0.0, 0.1:
        for n_steps in 100_000, 1_000_000, 10_000_000:
            seconds, peak = isolated(_long, n_steps, missing)
            row([f"{n_steps:,}", f"{missing:.0%}", f"{seconds:.2f}", figure(peak)])
