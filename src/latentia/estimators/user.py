"""`lt.fit`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from latentia.core.tree import Tree
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.driver import Callback
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, Settings
from latentia.errors import warn
from latentia.estimators.refusing import refusing
from latentia.fitting.fit import fit_spec
from latentia.inference.fit import Fit
from latentia.models.structure import Spec, Start
from latentia.models.user.interface import Model
from latentia.models.user.structure import UserStructure
from latentia.report.progress import progress


@refusing(UserStructure)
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
    subjects: Any = None,
    n_jobs: int | None = None,
    keep_path: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
) -> Fit:
    """Maximise the likelihood of your own model.

    Parameters
    ----------
    model : Model or JointModel
        An instance of your subclass.
    data : object
        Whatever the model's methods take. A scan or a Dask collection reaches them in chunks.
    start : dict or None
        Parameters for a single run. None runs from each start that `initialize` gives.
    algorithm : {"auto", "em", "gradient", "online"}
        "auto" accelerates EM, and "em" is the plain iteration. "gradient" is BFGS, and needs `q`.
        "online" takes an M-step after each block of rows, and needs a `rowwise` `lt.Model`.
    tol : float
        Stop when the total log-likelihood is estimated to be within this many nats of its limit.
        With 0, run for `max_iter` iterations.
    max_iter : int
        The most iterations of any one run.
    n_init : int or None
        How many times `initialize` is called, if there is no `start`. None is 10.
    random_state : int, Generator, RandomState or None
        Seeds the `rng` of `initialize`. None is a fixed seed.
    callback : callable or None
        Called after each step with an object that has its `iteration`, `log_likelihood` and
        `params`. It may return True to stop the fit.
    subjects : array-like of shape (n_rows,), str or None
        For a `JointModel` with a `log_latent`: ids, or the name of their column. A subject's rows
        share one z, and need not be adjacent.
    n_jobs : int or None
        Threads, for a model that is `rowwise`. None is every core.
    keep_path : bool
        Keep each step's parameters, for `path` and `half_steps()`.
    checkpoint : str, Path or None
        A file from which the same call resumes, if it is stopped. It is deleted at the end.

    Returns
    -------
    Fit
        The best run, with its `params`, `log_likelihood` and `standard_errors()`.

    Examples
    --------
    The share of a mixture of two known normal distributions:

    >>> import numpy as np
    >>> import latentia as lt
    >>> from scipy.stats import norm
    >>> class Share(lt.JointModel):
    ...     latent, constraints = lt.Discrete(2), {"share": lt.simplex}
    ...
    ...     def initialize(self, x, rng):
    ...         return {"share": [0.5, 0.5]}
    ...
    ...     def log_joint(self, params, x, z):
    ...         return np.log(params["share"][z]) + norm.logpdf(x, 10 * z)
    >>> lt.fit(Share(), np.array([-1.0, 0.0, 1.0, 10.0])).params["share"].round(2)
    array([0.75, 0.25])
    """
    settings = Settings(algorithm, tol, max_iter, n_init, None, random_state, n_jobs, callback)
    spec, first = (
        Spec(UserStructure, {"model": model, "subjects": subjects}),
        Start(cast("Tree | None", start)),
    )
    with open_checkpoint(checkpoint) as kept, progress() as bar:
        settings = replace(settings, callback=callback or bar, checkpoint=kept, keep_path=keep_path)
        fitted = fit_spec(data, spec, settings, first)
    for message in fitted.warnings:
        warn(message)
    return fitted.result
