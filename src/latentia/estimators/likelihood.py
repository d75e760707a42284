"""What every estimator with a density shares."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import Reader
from latentia.data.first_pass import sampled_inputs
from latentia.data.inputs import Inputs, gather
from latentia.data.outputs import as_frame
from latentia.data.stacking import end_to_end
from latentia.data.subjects import SubjectCounts
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.estimators.base import Estimator
from latentia.fitting.chunkwise import Job, Totals, each_row, for_each_given
from latentia.fitting.fit import fit_spec
from latentia.inference.criteria import aic, bic
from latentia.inference.uncertainty import Uncertainty
from latentia.models.reading import read, read_sample
from latentia.models.structure import Fitted, Start, Structure
from latentia.report.progress import progress
lazy from latentia.report.picture import draw_fit


class LikelihoodEstimator[S: Structure](Estimator[S]):
    """The base of the estimators that give each row a log-density."""

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        weight_type: str | None = None,
        labels: Any = None,
        covariates: Any = None,
        subjects: Any = None,
        offset: Any = None,
        clusters: Any = None,
        strata: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Estimate the parameters by maximum likelihood, or under a `prior` the posterior mode.

        Each keyword from `y` to `strata` has values for every row, or names columns of `X`. Factor
        models take only the weights and the survey's design. A variational model takes only the
        weights, and estimates a posterior.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            An array, a list, a dict of columns, a data frame, a scan or a Dask collection. One
            dimension is one column. NaN and null are missing cells.
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        sample_weight : array-like of shape (n_samples,), str or None
            Each row's count, or its sampling weight.
        weight_type : {"counts", "sampling", None}
            Counts repeat rows. Sampling weights give design-based errors, and their scale does not
            matter. None takes whole numbers as counts, and any others as sampling weights.
        labels : array-like of shape (n_samples,), str or None
            Known components, by number or by name. Missing or -1 where unknown.
        covariates : array-like or table of shape (n_samples, n_covariates), names or None
            Columns on which the components' shares depend, by a multinomial logit. Other methods
            then need them too, and look in `X` for those that were named.
        subjects : array-like of shape (n_samples,), str or None
            Ids of people, or of any unit whose rows share one component. They need not be adjacent.
            Shares, weights, labels, covariates and BIC's n are then by subject.
        offset : array-like of shape (n_samples,), str or None
            For a regression, what is added to the linear predictor, such as the log of an exposure.
        clusters, strata : array-like of shape (n_samples,), str or None
            A survey's primary sampling units, and the strata within which they were drawn. The
            default errors are then design-based.
        checkpoint : str, Path or None
            A file from which the same call resumes, if it is stopped. It is deleted at the end.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.GaussianMixture(2).fit([1, 2, 11, 12], sample_weight=[30, 30, 20, 20])
        >>> model.weights_.round(2)
        array([0.6, 0.4])
        """
        sides = {"sample_weight": sample_weight, "weight_type": weight_type}
        sides |= {"labels": labels, "covariates": covariates, "subjects": subjects}
        sides |= {"offset": offset, "clusters": clusters, "strata": strata}
        return self._fit_to(X, y, checkpoint, **sides)

    def _fit_to(self, X: Any, y: Any, checkpoint: Any, **sides: Any) -> Self:
        every = getattr(self, "verbose_interval", 10)
        check_number("verbose_interval", every, 1)
        with (
            open_checkpoint(checkpoint) as kept,
            progress(every if self.verbose else 0, self._kind.objective_name()) as callback,
        ):
            settings, inputs = self._settings(callback, kept), self._inputs(X, y, **sides)
            settings = replace(settings, keep_path=self.keep_path)
            fit = fit_spec(inputs, self._spec(), settings, Start(self._start(inputs)))
        self._adopt(fit)
        if self.verbose:
            print(*self.result_.account(), sep="\n")
        self._warn()
        return self

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        rows, sides = self._as_rows(X, sides)
        read_some, is_used = self._reader(), "y" in self._kind.accepts
        sides |= self._y(y)
        if chunks := self._kind.chunks_of(X):
            given = getattr(self, "families", None)
            families = given.values() if isinstance(given, Mapping) else [given]
            return sampled_inputs(
                chunks,
                read_some,
                sides,
                in_sequences=self._kind.unit == "sequence",
                has_codes=any(
                    isinstance(own, str) and own.endswith("categorical") for own in families
                ),
                n_jobs=self.n_jobs,
            )
        inputs = read_some(rows, **sides)
        _check_unused(None if is_used else y, inputs)
        return inputs

    def _as_rows(self, X: Any, sides: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return end_to_end(X, sides) if self._kind.unit == "sequence" else (X, sides)

    def _reader(self) -> Reader:
        """It may be sent to other machines, so it must not refer to the estimator."""
        return partial(gather, mixed=self._kind.takes_text, timed="time" in self._kind.accepts)

    def _start(self, inputs: Inputs) -> Tree | None:
        return None

    def _describe(self, fit: Fitted[S]) -> None:
        estimates = fit.structure.publish(fit.structure.params)
        self._publish({name: values.copy() for name, values in estimates.items()})

    def _publish(self, estimates: Tree) -> None:
        for name, values in estimates.items():
            setattr(self, f"{name}_", values)

    def _structure_for(self, sides: Mapping[str, Any]) -> S:
        """Rows can be grouped by subject even if the parameters came from elsewhere."""
        structure = self._structure()
        is_new = sides.get("subjects") is not None and "subjects" in structure.accepts
        return (
            replace(structure, subjects=SubjectCounts())
            if is_new and not structure.subjects
            else structure
        )

    def _read(self, X: Any, y: Any = None, **sides: Any) -> tuple[S, Inputs]:
        structure, (rows, sides) = self._structure_for(sides), self._as_rows(X, sides)
        inputs = read(structure, rows, y, **sides)
        _check_unused(None if "y" in structure.accepts else y, inputs)
        return structure, inputs

    def _read_sample(self, X: Any, y: Any, sides: dict[str, Any]) -> Inputs:
        """X may be in chunks."""
        inputs = read_sample(structure := self._structure_for(sides), X, y=y, **sides)
        _check_unused(None if "y" in structure.accepts or inputs.whole else y, inputs)
        return inputs

    def _each_row(self, job: Job[S], X: Any, y: Any = None, **sides: Any) -> Array:
        """For a Dask collection, it is in fact a lazy Dask array."""
        if chunks := self._kind.chunks_of(X):
            return cast(
                Array, each_row(job, self._structure_for(sides), chunks, sides | self._y(y))
            )
        return for_each_given(job, *self._read(X, y, **sides))

    def _drawing(self, draw: bool, return_variance: bool, seed: Any) -> np.random.Generator | None:
        if draw and return_variance:
            raise InputError("A draw has no variance. Ask for one or the other.")
        return self._rng(seed) if draw else None

    def _y(self, y: Any) -> dict[str, Any]:
        return {"y": y if "y" in self._kind.accepts else None}

    def score_samples(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each row's log-density, with its missing cells integrated out.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : None
            Ignored.
        **sides
            As in `fit`: `labels` and `covariates` for a mixture or an HMM, and `lengths` or
            `sequences` for an HMM.

        Returns
        -------
        ndarray of shape (n_samples,)
            In nats. In an HMM, it is given the steps before. For a labelled row, it is joint with
            the label. After variational EM, it is a lower bound on the predictive log-density. A
            Dask collection gives a Dask array.
        """
        return self._each_row(lambda own, rows: own.score_rows(rows), X, y, **sides)

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> Totals:
        if chunks := self._kind.chunks_of(X):
            return Totals.of_chunks(self._structure_for(sides), chunks, sides | self._y(y))
        return Totals.of(*self._read(X, y, **sides))

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        covariates: Any = None,
        subjects: Any = None,
        offset: Any = None,
        **sides: Any,
    ) -> float:
        """The mean log-density of the rows. Higher is better.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        sample_weight, labels, covariates, subjects, offset
            As in `fit`.
        **sides
            `weight_type`, and for an HMM `lengths` or `sequences`, as in `fit`.

        Returns
        -------
        float
            The log-likelihood in nats, divided by the number of rows or their total weight. After
            variational EM, it is the mean of the bounds that `score_samples` gives.
        """
        sides |= {"sample_weight": sample_weight, "labels": labels, "covariates": covariates}
        sides |= {"subjects": subjects, "offset": offset}
        log_likelihood, weight, _ = self._total(X, y, sides).settled()
        return log_likelihood / weight

    def bic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        **sides
            As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
            `lengths` or `sequences`.

        Returns
        -------
        float
            -2 log-likelihood + `n_parameters_` × log n, where n counts the rows that have a
            seen cell, or in a panel the sequences. Sampling weights are scaled to add up to the
            effective sample size.
        """
        self._kind.refuse_bound("BIC")
        log_likelihood, _, n_rows = self._total(X, y, sides).settled()
        return bic(log_likelihood, self._structure().n_parameters, n_rows)

    def aic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        **sides
            As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
            `lengths` or `sequences`.

        Returns
        -------
        float
            -2 log-likelihood + 2 × `n_parameters_`.
        """
        self._kind.refuse_bound("AIC")
        return aic(self._total(X, y, sides).settled()[0], self._structure().n_parameters)

    def fit_statistics(self, X: Any, y: Any = None, **sides: Any) -> dict[str, float]:
        """The figures that papers give of a fit.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
        y : None
            Ignored.
        **sides
            As in `fit`.

        Returns
        -------
        dict
            `log_likelihood`, `n_parameters`, `aic`, `bic`, and the `n` that it uses.
        """
        (total, _, n), size = self._total(X, y, sides).settled(), self._structure().n_parameters
        criteria = {"aic": aic(total, size), "bic": bic(total, size, n), "n": n}
        return {"log_likelihood": total, "n_parameters": size, **criteria}

    def standard_errors(self, method: str = "auto", **options: Any) -> Tree:
        """The estimates' standard errors. It is quicker than `uncertainty`, which adds intervals.

        Parameters
        ----------
        method : {"auto", "information", "profile", "sandwich", "bootstrap"}
            As in `uncertainty`.
        **options
            `level`, `n_resamples`, `random_state` and `data`, as in `uncertainty`.

        Returns
        -------
        dict of ndarray
            Each is shaped like its estimate: "weights" like `weights_`, and a key of `params_` like
            its value. A fixed value has 0. One on a boundary, or not identified, has NaN.
        """
        return self.result_.standard_errors(method, **options)

    def uncertainty(self, method: str = "auto", **options: Any) -> Uncertainty:
        """The estimates' standard errors, confidence intervals and covariance matrix.

        Parameters
        ----------
        method : {"auto", "information", "profile", "sandwich", "bootstrap"}
            The observed information; the same, with every interval from the profile likelihood; the
            sandwich, which allows for a wrong model; or refits to resampled rows. "auto" is the
            sandwich under sampling weights or a survey's design, and otherwise the information.
        **options
            `level`, the intervals' coverage (0.95); the bootstrap's `n_resamples` (500) and
            `random_state`; and `data`, the fitted rows, which a loaded or unpickled model lacks.
            See `lt.Fit.uncertainty`.

        Returns
        -------
        Uncertainty
            Its `estimates`, `errors`, `lower` and `upper` are dicts like that of `standard_errors`.
            It prints as a table.

        Examples
        --------
        >>> import latentia as lt
        >>> found = lt.GaussianMixture(2).fit(lt.datasets.faithful()).uncertainty(level=0.9)
        >>> found.lower["weights"].round(2), found.upper["weights"].round(2)
        (array([0.31, 0.59]), array([0.41, 0.69]))
        """
        return self.result_.uncertainty(method, **options)

    def table(self, method: str | None = "auto", **options: Any) -> Any:
        """Every estimate with its standard error and interval, as a data frame.

        Parameters
        ----------
        method : {"auto", "information", "profile", "sandwich", "bootstrap", None}
            As in `uncertainty`. None gives the estimates alone, and so does "auto" after
            variational EM.
        **options
            `level`, `n_resamples`, `random_state` and `data`, as in `uncertainty`.

        Returns
        -------
        data frame of shape (n_estimates, n_columns)
            Of the fitted table's library, or else Polars. It has `component`, `column`,
            `parameter`, `detail`, `estimate`, `error`, `lower` and `upper`, and a Wald `p_value` if
            there are regression coefficients.
        """
        is_bare = self._current().is_by_hand or (
            method == "auto" and self._kind.objective == "ELBO"
        )
        errors = None if method is None or is_bare else self.uncertainty(method, **options)
        return as_frame(self._current().describe().columns(errors), self._fit.structure.library)

    def plot(self, X: Any = None, y: Any = None, **sides: Any) -> Figure:
        """Draw the fitted model: its components over the rows, or a factor model's loadings.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features), or None
            The rows to draw. None is those that were fitted.
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        **sides
            As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
            `lengths` or `sequences`.

        Returns
        -------
        matplotlib.figure.Figure
        """
        own = self.result_.data if self.result_.has_data else None
        inputs = own if X is None else self._read_sample(X, y, sides)
        if inputs is not None:
            self._fit.structure.score_rows(inputs)  # which names any bad cell
        return draw_fit(pyplot.figure(), self._fit, inputs)

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        return self.result_.data if self.result_.is_current else None, self._fit.quick_errors()


def _check_unused(y: Any, inputs: Inputs) -> None:
    """In its place, a setting such as `lengths` would be lost in silence."""
    if y is not None and np.asarray(y).shape[:1] != (len(inputs.as_given(inputs.is_skipped)),):
        raise InputError("y is not used, and is not one value a row. Pass settings by keyword.")
