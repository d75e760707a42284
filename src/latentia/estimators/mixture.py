"""`Mixture`: any families, for any columns."""

from collections.abc import Mapping
from typing import Any

from latentia.core.tree import Tree
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.estimators.density import DensityEstimator
from latentia.estimators.discrete import SHARES
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.mixture.structure import MixtureStructure


class FamiliesEstimator[S: DiscreteStructure[Any]](DensityEstimator[S]):
    """The base of the estimators that take `families`, whose parameters go in `params_`."""

    def _publish(self, estimates: Tree) -> None:
        structure = self._fit.structure
        own = {
            name
            for emission, leaves in structure.emissions.branches(structure.params)
            for name in structure.emissions.publish_own(emission, leaves)
        }
        self.params_ = {name: values for name, values in estimates.items() if name in own}
        hidden = {name: values for name, values in estimates.items() if name not in own}
        super()._publish({"weights": structure.shares.copy()} | hidden)
        self.families_ = {key: one.family for one in structure.emissions for key in one.keys}
        self.levels_ = {
            key: list(levels)
            for one in structure.emissions
            for key, levels in zip(one.keys, one.levels, strict=False)
        }


class Mixture(FamiliesEstimator[MixtureStructure]):
    """A mixture in which each column, or each group of columns, has a family of its own.

    Parameters
    ----------
    n_components : int
        The number of components, apart from any for zeros and for noise.
    families : str, family object or dict
        One family for all the columns, or a dict from a column, or a tuple of columns that are
        modelled jointly, to a family. Columns that it leaves out are "auto": text, booleans,
        two-valued columns and ratings (repeated whole numbers that span at most 7 values) are
        categorical, and the other numbers are jointly Gaussian. The names
        are "gaussian", "student_t", "lognormal", "censored", "exponential", "gamma", "beta",
        "skew_normal", "von_mises", "poisson", "negative_binomial", "bernoulli", "binomial",
        "categorical", "joint_categorical", "multinomial" and "factors". The objects are
        `lt.Gaussian`, `lt.Factors`, `lt.StudentT`, `lt.LogNormal`, `lt.Censored`, `lt.Binomial`
        and your own `lt.Distribution`.
    covariance_type : str
        As in `GaussianMixture`, for Gaussian, Student-t, log-normal and censored columns.
    zero_inflated : bool
        Add a component that gives only zeros, in the columns of counts and of positive numbers.
    noise : bool
        Add a last component for outliers, uniform over the columns' ranges.
    fixed : dict or None
        Values to hold, under "weights" or the keys of `params_`, with NaN where free.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The components' shares, and then those of any for zeros and for noise.
    params_ : dict of arrays
        Under keys such as "visits.rate" and "gaussian.means". `table()` labels every number.
    families_ : dict
        Each column's family.
    levels_ : dict
        Each categorical column's values, in the order of its probabilities.
    share_intercept_, share_coef_, log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> days = [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    >>> model = lt.Mixture(2, families="poisson").fit({"deaths": range(10)}, sample_weight=days)
    >>> model.params_["deaths.rate"].round(2)
    array([1.26, 2.66])
    """

    _kind, _parameter_names = MixtureStructure, SHARES

    def __init__(
        self,
        n_components: int = 1,
        families: Any = "auto",
        *,
        covariance_type: str = "full",
        zero_inflated: bool = False,
        noise: bool = False,
        fixed: Mapping[str, Any] | None = None,
        prior: Any = None,
        algorithm: str = "auto",
        tol: float = DEFAULT_TOL,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        keep_path: bool = False,
    ) -> None:
        self._remember(locals())
