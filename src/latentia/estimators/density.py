"""Estimators that model all the columns of X."""

from dataclasses import replace
from itertools import accumulate, pairwise, starmap
from typing import Any

from latentia.core.tree import Array
from latentia.data.inputs import gather
from latentia.data.outputs import overwritten, to_user
from latentia.data.stacking import is_list_of_sequences
from latentia.engine.settings import check_number
from latentia.estimators.conditional import Conditional
from latentia.estimators.discrete import DiscreteEstimator
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.estimators.streaming import StreamingEstimator
from latentia.models.common.structure import FamilyStructure
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.structure import Structure


class ImputingEstimator[S: Structure](LikelihoodEstimator[S]):
    """The base of the estimators that can draw all the columns, and fill any missing cell."""

    def _sample(self, n_samples: int, **sides: Any) -> tuple[Any, Array]:
        structure = self._structure()
        check_number("n_samples", n_samples, 1)
        table, components = structure.sample(n_samples, self._rng(), **sides)
        return self._as_sample(table), components

    def _as_sample(self, table: Any) -> Any:
        return to_user(table)

    def impute(
        self,
        X: Any,
        *,
        draw: bool = False,
        return_variance: bool = False,
        random_state: Any = None,
        **sides: Any,
    ) -> Any:
        """Fill the missing cells of `X`, given the rest of each row, or in an HMM each sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        draw : bool
            Draw from the conditional distribution, as for multiple imputation. Otherwise a number
            gets its conditional mean, and a category its most probable level.
        return_variance : bool
            Also return the conditional variances. Not with `draw`.
        random_state : int, Generator, RandomState or None
            For the draws. None is the estimator's, and if that is None each call differs.
        **sides
            As in `fit`: `labels` and `covariates` for a mixture or an HMM, and `lengths` or
            `sequences` for an HMM.

        Returns
        -------
        filled : array or table
            A copy of `X`, with any columns that are not modelled. Censored values are filled too.
        variances : ndarray of shape (n_samples, n_features)
            Only with `return_variance`. It is 0 for an observed cell, and for a category the
            probability that the level is wrong.

        Examples
        --------
        >>> import numpy as np
        >>> import latentia as lt
        >>> model = lt.GaussianMixture(2).fit(lt.datasets.faithful())
        >>> model.impute(np.array([[np.nan, 80.0]])).round(1)
        array([[ 4.3, 80. ]])
        """
        structure, inputs = self._read(X, **sides)
        found = structure.impute(inputs, self._drawing(draw, return_variance, random_state))
        found = found.as_given(inputs)
        if is_list_of_sequences(X):
            spans = starmap(slice, pairwise(accumulate(map(len, X), initial=0)))
            filled: Any = [
                overwritten(run, found.table.take(span), found.changed[:, span])
                for run, span in zip(X, spans, strict=True)
            ]
        else:
            filled = overwritten(X, found.table, found.changed)
        return (filled, found.variances.T) if return_variance else filled


class JointEstimator[S: FamilyStructure[Any]](ImputingEstimator[S], StreamingEstimator[S]):
    """The base of the estimators that give each row a joint distribution of its columns."""

    def conditional(self, given: Any, **sides: Any) -> Conditional:
        """The distribution of the other columns, given the values of some.

        The fitted columns must have names. An HMM treats each row alone, as a mixture with the
        shares `weights_`.

        Parameters
        ----------
        given : dict or table of shape (n_given, n_given_columns)
            Values of some of the fitted columns, by name.
        **sides
            `labels`, and for a mixture `covariates`, as in `fit`. Factor models take neither.

        Returns
        -------
        Conditional
            One distribution for each row of `given`, with its `mean`, `variance` and `sample`.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.GaussianMixture(2).fit(lt.datasets.faithful())
        >>> model.conditional({"waiting": [50, 80]}).mean["eruptions"].round(1).to_list()
        [2.0, 4.3]
        """
        structure = self._structure()
        of_a_row = structure.marginal()
        if structure.unit == "row":
            of_a_row = replace(structure, subjects=None) if structure.subjects else structure
        return Conditional(of_a_row, given, sides, self._rng)


class DensityEstimator[S: DiscreteStructure[Any]](JointEstimator[S], DiscreteEstimator[S]):
    """The base of the estimators that model all the columns and assign rows to components."""

    def _sample(self, n_samples: int, **sides: Any) -> tuple[Any, Array]:
        rows, components = super()._sample(n_samples, **sides)
        return rows, self._structure().by_name(components)

    def fit_predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Fit to `X`, and then `predict` its rows' components.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : None
            Ignored.
        **sides
            As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
            `lengths` or `sequences`.

        Returns
        -------
        ndarray of shape (n_samples,)
            As from `predict`.
        """
        return self.fit(X, y, **sides).predict(X, **sides)

    def predict(self, X: Any, **sides: Any) -> Array:
        """Each row's most probable component.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        **sides
            `labels` and `covariates`, as in `fit`.

        Returns
        -------
        ndarray of shape (n_samples,)
            Numbers from 0, or values of `classes_` if the fitted labels had names. A Dask
            collection gives a Dask array.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.GaussianMixture(2).fit(lt.datasets.faithful()["waiting"])
        >>> model.predict([50, 60, 85])
        array([0, 0, 1])
        """
        return self._each_row(lambda own, rows: own.named_labels(rows), X, **sides)

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, Array]:
        """Draw rows from the fitted mixture. With no `random_state`, each call gives new ones.

        Parameters
        ----------
        n_samples : int
            The number of rows, which come in order of component.
        covariates : array-like or table of shape (n_samples, n_covariates), or None
            Draw one row for each of these, in their order, and ignore `n_samples`. Without them,
            the shares are `weights_`.

        Returns
        -------
        X : ndarray or data frame of shape (n_samples, n_features)
            A `Mixture` whose columns have names gives a frame.
        components : ndarray of shape (n_samples,)
            Each row's component, named as by `predict`.

        Examples
        --------
        >>> import latentia as lt
        >>> rows, components = lt.GaussianMixture(2).fit(lt.datasets.faithful()).sample(5)
        >>> rows.shape, components.shape
        ((5, 2), (5,))
        """
        if covariates is None:
            return self._sample(n_samples)
        given = gather(covariates).table
        return self._sample(given.n_rows, covariates=given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
