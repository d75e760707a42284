"""`RegressionMixture`: a regression whose coefficients differ between hidden groups."""

from collections.abc import Mapping, Sequence
from typing import Any

from latentia.core.tree import Array
from latentia.engine.settings import DEFAULT_MAX_ITER, DEFAULT_TOL
from latentia.estimators.discrete import SHARES
from latentia.estimators.regression import RegressionEstimator
from latentia.models.mixture.regression import RegressionMixtureStructure


class RegressionMixture(RegressionEstimator[RegressionMixtureStructure]):
    """A mixture of regressions of `y` on `X`, each with an intercept.

    Text predictors become dummies, with the first level as the reference. A missing response is
    integrated out, and a missing predictor is an error.

    Parameters
    ----------
    n_components : int
        The number of regressions.
    family : {"gaussian", "poisson", "binomial", "negative_binomial"}
        The link is the identity, the log for counts, or the logit. A binomial `y` is one column of
        two outcomes, or two columns of successes and failures.
    common : list of str or None
        Terms with one coefficient for all components, which may include "intercept".
    equal_scale : bool
        One residual deviation for all components, or for the negative binomial one size.
    random : list of str or None
        Terms with a Gaussian random effect for each subject, such as ["intercept", "age"]. All
        components share their covariance. It needs the Gaussian family, and `subjects` in `fit`.
    degree : dict or None
        Polynomials, such as {"age": 2}, which adds the term "age^2".
    zero_inflated : bool
        Add a component whose count is always 0.
    noise : bool
        Add a last component for outliers, uniform over the range of `y`.
    fixed : dict or None
        To hold, under "weights", "intercept", "coef", "scale" or "size", with NaN where free.
    prior, algorithm, tol, max_iter, n_init, random_state, n_jobs, verbose, keep_path
        As in `GaussianMixture`.

    Attributes
    ----------
    weights_ : array of shape (n_components,)
        The components' shares, and then those of any for zeros and for noise.
    intercept_, coef_ : array of shape (n_components,) and (n_components, n_terms)
        Each regression's coefficients, on the scale of the link.
    terms_ : list of str
        The names of the columns of `coef_`.
    scale_ : array of shape (n_components,)
        The residuals' standard deviation. 1 for the other families, which have none.
    size_ : array of shape (n_components,)
        Of the negative binomial, whose variance is mean + mean² / size.
    random_covariance_ : array of shape (n_effects, n_effects)
        Of any random effects, whose terms are `random_terms_`.
    share_intercept_, share_coef_, log_likelihood_, n_parameters_, converged_, n_iter_, result_
        As in `GaussianMixture`. The likelihood is that of `y` given `X`.

    Examples
    --------
    >>> import latentia as lt
    >>> birds = lt.datasets.penguins().drop_nulls()
    >>> model = lt.RegressionMixture(2).fit(birds["bill_length_mm"], birds["bill_depth_mm"])
    >>> model.terms_, model.coef_[0].round(1)
    (['bill_length_mm'], array([0.2]))
    """

    _kind = RegressionMixtureStructure
    _parameter_names = (*SHARES, "intercept", "coef", "scale", "size", "random_covariance")

    def __init__(
        self,
        n_components: int = 1,
        family: str = "gaussian",
        *,
        common: Sequence[str] | None = None,
        equal_scale: bool = False,
        random: Sequence[str] | None = None,
        degree: Mapping[Any, int] | None = None,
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

    def _publish(self, estimates: dict[str, Array]) -> None:
        super()._publish(estimates)
        if (structure := self._fit.structure).has_effects:
            self.random_terms_ = structure.random.names

    def random_effects(self, X: Any, y: Any, **sides: Any) -> Array:
        """The posterior means of the random effects, over the components.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        y : array-like of shape (n_samples,) or str
            The response.
        **sides
            `subjects`, and any `labels`, `covariates` and `offset`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_effects)
            Each row has its subject's, in the order of `random_terms_`.
        """
        return self._each_row(RegressionMixtureStructure.random_effects, X, self._given(y), **sides)

    def sample(self, X: Any, **sides: Any) -> tuple[Array, Array]:
        """Draw a response for each row of `X`. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The predictors.
        **sides
            `labels`, `covariates`, `subjects` and `offset`, as in `fit`.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            For a binomial, the outcome of one trial.
        components : ndarray of shape (n_samples,)
            The component from which each was drawn.

        Examples
        --------
        >>> import latentia as lt
        >>> geyser = lt.datasets.faithful()
        >>> model = lt.RegressionMixture(1).fit(geyser["eruptions"], geyser["waiting"])
        >>> y, components = model.sample([2.0, 4.0])
        >>> y.shape, components
        ((2,), array([0, 0]))
        """
        return self._redrawn(X, None, sides)
