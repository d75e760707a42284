"""`lt.fit`."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from latentia.core.tree import Tree
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.driver import Callback
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, Settings
from latentia.errors import FitWarning
from latentia.fitting.fit import fit_spec
from latentia.inference.fit import Fit
from latentia.models.structure import Spec, Start
from latentia.models.user.interface import Model
from latentia.models.user.structure import UserStructure
from latentia.report.progress import progress


def fit(
    model: Model,
    data: Any,
    start: Mapping[str, Any] | None = None,
    algorithm: str = "auto",
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    n_init: int | None = None,
    random_state: Any = None,
    callback: Callback | None = None,
    *,
    n_jobs: int | None = None,
    keep_path: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Maximise the likelihood of your own `lt.Model` or `lt.JointModel`.

    Parameters
    ----------
    start : dict or None
        Climb from here alone. Otherwise `initialize` is called `n_init` times (10 by default).
    algorithm : {"auto", "em", "gradient", "online"}
    tol : float
        The log-likelihood still to come, in total nats. With 0, run for `max_iter` iterations.
    callback : callable or None
        Gets each step's `iteration`, `log_likelihood` and `params`, and may return True to stop.
    n_jobs : int or None
        Threads, for a model that is `rowwise`.
    keep_path : bool
        Keep the parameters of each step, as `path`, and for `half_steps()`.
    checkpoint : path or None
        A file from which the same call resumes, if it is stopped. It is deleted at the end.
    """
    settings = Settings(algorithm, tol, max_iter, n_init, None, random_state, n_jobs, callback)
    spec, first = Spec(UserStructure, {"model": model}), Start(cast("Tree | None", start))
    with open_checkpoint(checkpoint) as kept, progress() as bar:
        settings = replace(settings, callback=callback or bar, checkpoint=kept)
        fitted = fit_spec(data, spec, settings, first, keep_path)
    for message in fitted.warnings:
        warnings.warn(message, FitWarning, stacklevel=2)
    return fitted.result
