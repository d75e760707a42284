"""`GaussianMixture`, with scikit-learn's parameters, attributes and methods."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from latentia.core.known import KnownValues
from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import Reader
from latentia.data.frames import matching
from latentia.data.inputs import Inputs
from latentia.data.table import Key, Table
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL, check_number
from latentia.errors import InputError
from latentia.estimators.density import DensityEstimator
from latentia.estimators.discrete import SHARES
from latentia.families.gaussian import shapes
from latentia.families.gaussian.covariances import check_covariance_type
from latentia.families.gaussian.emission import GaussianEmission
from latentia.models.mixture.structure import GaussianMixtureStructure


class GaussianEstimator[S: GaussianMixtureStructure](DensityEstimator[S]):
    """The base of the mixtures of Gaussians that have scikit-learn's starts and attributes."""

    @property
    def _is_warm(self) -> bool:
        return self.warm_start and hasattr(self, "result_")

    def _reader(self) -> Reader:
        read = super()._reader()
        return (
            partial(_matched, read, self._fit.structure.keys, self._kind.name)
            if self._is_warm
            else read
        )

    def _has_start(self) -> bool:
        return any(
            own is not None for own in (self.weights_init, self.means_init, self.precisions_init)
        )

    def _start(self, inputs: Inputs) -> Tree:
        k, kind, d = self.n_components, self.covariance_type, inputs.table.n_columns
        noise = bool(getattr(self, "noise", False))
        check_number("n_components", k, 1)
        check_covariance_type(kind, d)
        if not self._is_warm:
            given = self.weights_init, self.means_init, self.precisions_init
            return shapes.checked_start(*given, kind, k, d, noise)
        last = self._fit.structure.emissions
        for name, now, then in (
            ("n_components", k, last.n_components),
            ("covariance_type", kind, last.first.options["covariance_type"]),
            ("noise", noise, last.noise),
        ):
            if now != then:
                raise InputError(f"warm_start needs the last fit's {name}, which was {then!r}.")
        start = shapes.checked_start(self.weights_, self.means_, None, kind, k, d, noise)
        return start | {"covariances": shapes.from_public(self.covariances_, kind, d)}

    def _publish(self, estimates: Tree) -> None:
        super()._publish(estimates)
        structure, history = self._fit.structure, self._fit.result.history
        gaussian = cast(GaussianEmission, structure.emissions.first)
        layout = gaussian.covariance_type, structure.n_components, gaussian.d
        whiteners = gaussian.embedded(structure.params)["whiteners"]
        factors = shapes.transposed(whiteners)
        self.precisions_cholesky_ = shapes.to_public(factors, *layout)
        precisions = factors @ whiteners if factors.ndim == 3 else factors**2
        self.precisions_ = shapes.to_public(precisions, *layout)
        bounds = history / (self._fit.total_weight or 1)
        self.lower_bound_, self.lower_bounds_ = bounds[-1], bounds[1:].tolist()

    def _as_published(self, known: KnownValues, structure: S) -> KnownValues:
        """Precisions, or their factors, stand for the covariances."""
        if not known.any_changed(["precisions", "precisions_cholesky"]):
            return known
        kind = structure.emissions.first.options["covariance_type"]
        k, d = structure.count_components(known), len(structure.keys)
        name = "precisions_cholesky" if "precisions_cholesky" in known.changed else "precisions"
        leaf = shapes.from_public(known.get(name, shapes.public_shape(kind, k, d)), kind, d)
        if name == "precisions_cholesky":
            leaf = leaf @ shapes.transposed(leaf) if leaf.ndim == 3 else leaf**2
        covariances = shapes.to_public(shapes.inverted(name, leaf), kind, k, d)
        return KnownValues(
            {**known.values, "covariances": covariances}, {*known.changed, "covariances"}
        )

    def _agreeing(self, known: KnownValues, rebuilt: Mapping[str, Array]) -> set[str]:
        """Any factor of the precisions will do, and not only the triangular one."""
        factor = {"precisions_cholesky"}.intersection(known.changed)
        return (
            super()._agreeing(replace(known, changed=set(known.changed) - factor), rebuilt) | factor
        )

    def _as_sample(self, table: Table) -> Array:
        return np.ascontiguousarray(table.blocks[0])


class GaussianMixture(GaussianEstimator[GaussianMixtureStructure]):
    """A mixture of Gaussians, fitted to the maximum of its likelihood.

    Parameters
    ----------
    n_components : int
        The number of Gaussians.
    covariance_type : str
        "full", "tied", "diag" or "spherical"; one of mclust's 14 codes, such as "VEV"; or for one
        column "E" or "V".
    tol : float
        Stop when the total log-likelihood is estimated to be within this many nats of its limit.
        With 0, run for exactly `max_iter` iterations.
    reg_covar : float
        Added to every variance. The guard against collapse does not need it.
    max_iter : int
        The most iterations of any one run on all the rows.
    n_init : int or None
        None searches for the highest maximum from several starts. 1 is one run, with no search.
        More is the search and then that many full runs, so a larger number never ends lower.
    init_params : {None, "kmeans", "k-means++", "random_from_data", "random"}
        The kind of start. None mixes the kinds.
    weights_init, means_init, precisions_init : array or None
        A start, shaped like `weights_`, `means_` and `precisions_`. Giving any part of one turns
        the search off, and keeps the components in the order given.
    random_state : int, Generator, RandomState or None
        None is a fixed seed, so fits are repeatable.
    warm_start : bool
        Start from the last fit, if there is one.
    verbose : int
        Print the log-likelihood every `verbose_interval` iterations, and how the fit ended.
    verbose_interval : int
        The iterations between printed lines.
    algorithm : {"auto", "em", "gradient", "online"}
        "auto" accelerates EM. "em" is the plain iteration. "gradient" takes no M-steps. "online"
        takes one after each block of rows.
    n_jobs : int or None
        Threads. None is every core. The result does not depend on it.
    keep_path : bool
        Keep each step's parameters, for `result_.path` and `result_.half_steps()`.
    noise : bool
        Add a last component for outliers, uniform over the columns' ranges. It has a place in
        `weights_` and in predictions.
    fixed : dict or None
        Values to hold, under "weights", "means" or "covariances", with NaN where free.
    prior : "default", "none", dict or None
        A conjugate prior, whose logarithm joins the objective. The manual lists the keys. None is
        maximum likelihood where the rows support it, and "none" insists on it.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The components' shares, and then that of any noise. With covariates, their averages.
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        (n_features, n_features) if "tied", (n_components, n_features) if "diag", (n_components,) if
        "spherical", and otherwise (n_components, n_features, n_features).
    share_intercept_, share_coef_ : array of shape (n_components,) and (n_components, n_terms)
        With covariates, each component's log-odds against the first.
    classes_ : array of shape (n_components,)
        The components' names, only after fitting labels that have names.
    log_likelihood_ : float
        The total, in nats, for the parameters above.
    lower_bound_ : float
        The same for one row, on average.
    lower_bounds_ : list of float
        `lower_bound_` after each iteration.
    converged_ : bool
    n_iter_ : int
        The iterations of the last run on all the rows.
    n_parameters_ : int
        The number of free parameters.
    result_ : Fit
        The history, the reason for stopping, and the search's findings.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting a table whose columns have names.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.GaussianMixture(2).fit(lt.datasets.heights()["height_cm"])
    >>> model.means_.round(1).ravel()
    array([163.2, 176.9])
    """

    _kind = GaussianMixtureStructure
    _parameter_names = (*SHARES, "means", "covariances", "precisions", "precisions_cholesky")

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = DEFAULT_TOL,
        reg_covar: float = 0.0,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        init_params: str | None = None,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        keep_path: bool = False,
        noise: bool = False,
        fixed: Mapping[str, Any] | None = None,
        prior: Any = None,
    ) -> None:
        self._remember(locals())


def _matched(read: Reader, keys: Sequence[Key], name: str, X: Any, **sides: Any) -> Inputs:
    inputs = read(X, **sides)
    return replace(inputs, table=matching(inputs.table, keys, name))
