"""`BayesianGaussianMixture`, with scikit-learn's parameters, attributes and methods."""

from typing import Any, NoReturn

from latentia.core.tree import Tree
from latentia.data.inputs import Inputs
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.errors import InputError
from latentia.estimators.gaussian_mixture import GaussianEstimator
from latentia.estimators.refusing import refusing
from latentia.models.variational.model import DOUBTS
from latentia.models.variational.structure import VariationalStructure


class BayesianGaussianMixture(GaussianEstimator[VariationalStructure]):
    """A mixture of Gaussians that finds how many it needs, by variational EM.

    It climbs the ELBO, a lower bound on the log evidence, to a posterior for the weights, means and
    precisions. It has no likelihood, and so no BIC, AIC or standard errors.

    Parameters
    ----------
    n_components : int
        The most Gaussians. Those that the data does not need come last, at their prior.
    covariance_type : {"full", "tied", "diag", "spherical"}
        The form of the covariances.
    tol : float
        Stop when the ELBO is estimated to be within this many nats of its limit. With 0, run for
        exactly `max_iter` iterations, with no moves.
    reg_covar : float
        Added to the variances of each component's rows. The prior makes it needless.
    max_iter : int
        The most iterations of the run on all the rows.
    n_init : int or None
        The number of starts. None is 2, or 3 if those disagree, and 1 for plain iterations.
    init_params : {None, "kmeans", "k-means++", "random_from_data", "random"}
        The kind of start. None mixes the kinds.
    weight_concentration_prior_type : {"dirichlet_process", "dirichlet_distribution"}
        Stick-breaking, or a symmetric Dirichlet distribution.
    weight_concentration_prior : float or None
        A higher one favours more components. None is 1 / `n_components`.
    mean_precision_prior : float or None
        How many rows the prior on each mean is worth. None is 1.
    mean_prior : array of shape (n_features,) or None
        None is the mean of X.
    degrees_of_freedom_prior : float or None
        How many rows the prior on each precision is worth. None is `n_features`.
    covariance_prior : float, array or None
        The inverse of the Wishart's scale: (n_features, n_features) if "full" or "tied",
        (n_features,) if "diag", and a number if "spherical". None is the covariance of X.
    random_state : int, Generator, RandomState or None
        None is a fixed seed, so fits are repeatable.
    warm_start : bool
        Start from the last fit, or from the posterior that `from_params` gave, with no moves.
    verbose : int
        Print the ELBO every `verbose_interval` iterations, and how the fit ended.
    verbose_interval : int
        The iterations between printed lines.
    weights_init, means_init, precisions_init : array or None
        A start, as for `GaussianMixture`, in which each component has its weight's share of the
        rows. Giving any part of one turns the moves off, and keeps the order given.
    algorithm : {"auto", "em"}
        "auto" makes moves, and accelerates the iterations. "em" is the plain iteration alone.
    n_jobs : int or None
        Threads. None is every core. The result does not depend on it.
    keep_path : bool
        Keep each step's parameters, for `result_.path`.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The posterior means of the weights.
    means_ : array of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : array
        The posterior means of the precisions, their inverses and their factors, shaped as in
        `GaussianMixture`.
    weight_concentration_ : array of shape (n_components,), or two of them
        The Dirichlet posterior's parameters, or those of each stick's Beta posterior.
    mean_precision_ : array of shape (n_components,)
    degrees_of_freedom_ : array of shape (n_components,), or a number if "tied"
    weight_concentration_prior_, mean_precision_prior_, degrees_of_freedom_prior_ : float
    mean_prior_, covariance_prior_ : array
        The prior, with its defaults filled in.
    n_components_ : int
        The components that are in use, with half a row or more.
    elbo_ : float
        The total, in nats and with every constant, for the posterior above.
    lower_bound_ : float
        The same.
    lower_bounds_ : list of float
        `lower_bound_` after each iteration.
    converged_ : bool
    n_iter_ : int
        The iterations of the run on all the rows.
    result_ : Fit
        The history, the reason for stopping, and the search's findings.
    n_features_in_ : int
    feature_names_in_ : array of str
        Only after fitting a table whose columns have names.

    Examples
    --------
    >>> import latentia as lt
    >>> model = lt.BayesianGaussianMixture(5).fit(lt.datasets.faithful())
    >>> model.n_components_, model.weights_.round(2)
    (2, array([0.64, 0.36, 0.  , 0.  , 0.  ]))
    """

    _kind = VariationalStructure
    _parameter_names = (
        "weights", "means", "covariances", "precisions", "precisions_cholesky",
        "weight_concentration", "mean_precision", "degrees_of_freedom",
    )  # fmt: skip

    @refusing(VariationalStructure)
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
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        algorithm: str = "auto",
        n_jobs: int | None = None,
        keep_path: bool = False,
    ) -> None:
        self._remember(locals())

    @property
    def partial_fit(self) -> NoReturn:
        """Not offered. For rows that do not fit in memory, give `fit` a scan."""
        raise AttributeError(
            "BayesianGaussianMixture has no partial_fit, since its moves need all the rows. Give "
            "fit a scan."
        )

    def _start(self, inputs: Inputs) -> Tree:
        start = super()._start(inputs)
        if not self._is_warm:
            return start
        last = self._structure()
        if last.weight_prior != self.weight_concentration_prior_type:
            raise InputError("warm_start needs the last fit's weight_concentration_prior_type.")
        return start | {name: last.params[name] for name in DOUBTS}

    def _publish(self, estimates: Tree) -> None:
        super()._publish(estimates)
        structure, history = self._fit.structure, self._fit.result.history
        concentration = estimates["weight_concentration"]
        self.weight_concentration_ = (
            tuple(concentration) if concentration.ndim == 2 else concentration
        )
        self.degrees_of_freedom_ = estimates["degrees_of_freedom"][()]
        self.__dict__.update({f"{name}_": own for name, own in structure.published_prior().items()})
        self.n_components_ = len(structure.in_use)
        self.lower_bound_, self.lower_bounds_ = history[-1], history[1:].tolist()
