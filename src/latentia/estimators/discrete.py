"""Estimators whose hidden variable is a component or a state."""

from typing import Any

import numpy as np

from latentia.core.tree import Array
from latentia.data.inputs import Inputs
from latentia.data.levels import array_of
from latentia.data.outputs import as_frame, ids_of
from latentia.errors import InputError
from latentia.estimators.streaming import StreamingEstimator
from latentia.fitting.dependence import residuals
from latentia.fitting.relation import Relation, of_own_covariates
from latentia.fitting.statistics import Classification
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.reading import read_again
from latentia.models.structure import Coded, Fitted

SHARES = "weights", "share_intercept", "share_coef"


class DiscreteEstimator[S: DiscreteStructure[Any]](StreamingEstimator[S]):
    """The base of the estimators whose hidden variable is a component or a state."""

    def _describe(self, fit: Fitted[S]) -> None:
        if fit.structure.classes:
            self.classes_ = fit.structure.by_name(np.arange(fit.structure.emissions.size))
        super()._describe(fit)

    def predict_proba(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each component's posterior probability, for each row.

        In an HMM these are the smoothed probabilities, given the whole sequence.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), str or None
            The response of a regression, which without it gives the shares. Others ignore it.
        **sides
            As in `fit`: `labels` and `covariates` for a mixture or an HMM, and `lengths` or
            `sequences` for an HMM.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
            Each row adds up to 1. Components for zeros and for noise add columns at the end.
        """
        return self._each_row(lambda own, rows: own.probabilities(rows), X, y, **sides)

    def _as_fitted(self, X: Any, y: Any, sides: dict[str, Any]) -> Inputs:
        """If they are the fitted rows, or just X, they are taken with all that the fit took."""
        structure, fit = self._structure_for(sides), self._fit
        if y is not None or sides:
            inputs = self._read_sample(X, y, sides).settled()
        else:
            inputs = read_again(structure, X, fit.result.data if fit.result.has_data else None)
        if fit.weight_type and inputs.table.weights is None and "sample_weight" not in sides:
            raise InputError(
                "The fit had weights, and these rows have none. Pass sample_weight, or "
                "sample_weight=None to go without."
            )
        return inputs

    def fit_statistics(self, X: Any, y: Any = None, **sides: Any) -> dict[str, float]:
        """The figures that papers give of a fit.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            If these are the fitted rows, their weights and the like are as in the fit.
        y : array-like of shape (n_samples,), str or None
            The response of a regression.
        **sides
            As in `fit`.

        Returns
        -------
        dict
            `log_likelihood`, `n_parameters`, `aic`, `bic`, `adjusted_bic`, `icl`, the `n` that they
            use, `entropy`, which is 1 if every row's class is certain, and `smallest_share`. For a
            table of categories, also `g2`, `chi2` and their `df`, of the complete rows. After
            variational EM, only `n`, `entropy` and `smallest_share`.
        """
        return Classification.of(
            self._structure_for(sides), self._as_fitted(X, y, sides)
        ).statistics()

    def classification(self, X: Any, y: Any = None, **sides: Any) -> Any:
        """The average probability of each class, among the rows that are likeliest in each.

        Parameters
        ----------
        X, y, **sides
            As in `fit_statistics`.

        Returns
        -------
        data frame of shape (n_components, 2 + n_components)
            `likeliest`, its number of rows `n`, and each `probability_k`.
        """
        found = Classification.of(self._structure_for(sides), self._as_fitted(X, y, sides))
        return as_frame(found.columns(), found.structure.library)

    def residuals(self, X: Any, **sides: Any) -> Any:
        """The bivariate residuals, which show columns that depend on each other within classes.

        Parameters
        ----------
        X, **sides
            As in `fit_statistics`.

        Returns
        -------
        data frame of shape (n_pairs, 5)
            Worst first: the `first` and `second` column, the `residual`, which is a chi-square
            over its `df`, and a `p_value` that is on the safe side. Pairs that the model takes
            jointly are left out.
        """
        structure = self._structure_for(sides)
        return as_frame(residuals(structure, self._as_fitted(X, None, sides)), structure.library)

    def odds_ratios(
        self, reference: int | str = 0, method: str = "auto", **options: Any
    ) -> Relation:
        """The effects of the covariates that were given to `fit`, as odds ratios.

        Parameters
        ----------
        reference : int or str
            The class against which they are given.
        method, **options
            As in `uncertainty`. The intervals are Wald's.

        Returns
        -------
        Relation
            As `lt.relate` gives for covariates.
        """
        return of_own_covariates(self._structure(), self.uncertainty(method, **options), reference)

    def subject_table(self, X: Any, y: Any = None, **sides: Any) -> Any:
        """A line for each subject, in order of appearance.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            The subjects' rows.
        y : array-like of shape (n_samples,), str or None
            The response of a regression.
        **sides
            `subjects`, and any `labels`, `covariates` and `offset`, as in `fit`.

        Returns
        -------
        data frame of shape (n_subjects, n_columns)
            The id as `subject`, the likeliest component as `group`, each `probability_k`, and any
            random effects as `effect_TERM`.
        """
        structure, inputs = self._read(X, y, **sides)
        if inputs.subjects is None:
            raise InputError("The table needs subjects.")
        firsts, ids = inputs.grouping.firsts, inputs.subjects
        columns = {"subject": ids_of(ids)[firsts]}
        for name, own in structure.posterior_columns(inputs).items():
            if name != "prediction":
                values = array_of(own.levels)[own.codes] if isinstance(own, Coded) else own
                columns[name] = values[firsts]
        return as_frame(columns, structure.library)
