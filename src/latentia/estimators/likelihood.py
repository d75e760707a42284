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
from latentia.data.cluster import chunks_of
from latentia.data.first_pass import sampled_inputs
from latentia.data.inputs import Inputs, gather
from latentia.data.outputs import as_frame
from latentia.data.table import require_counts
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.estimators.base import Estimator
from latentia.fitting.chunkwise import Job, each_row, totals
from latentia.fitting.fit import fit_spec
from latentia.fitting.stream_sample import StreamSample
from latentia.fitting.streaming import continued
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.structure import FamilyStructure
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.reading import read, read_sample
from latentia.models.structure import Fitted, Start, Structure, aic, bic
from latentia.report.progress import progress
lazy from latentia.report.picture import draw_fit


class LikelihoodEstimator[S: FamilyStructure[Any]](Estimator[S]):
    """`sides` are the keywords `sample_weight`, `labels` and `covariates`, as in `fit`."""

    _stream_sample: StreamSample | None = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        labels: Any = None,
        covariates: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Self:
        """Fit to `X`: an array, a list, a dict of columns, a table, a scan or a Dask collection.

        NaN and null are missing cells. `y` is ignored, except by a regression. Each of the rest
        has values for every row, or names columns of `X`.

        Parameters
        ----------
        sample_weight
            How many times each row counts.
        labels
            Known components, by number or by name. Missing or -1 where unknown.
        covariates
            Columns on which the shares depend, by a multinomial logit.
        checkpoint
            A file from which the same call resumes, if it is stopped. It is deleted at the end.
        """
        sides = {"sample_weight": sample_weight, "labels": labels, "covariates": covariates}
        return self._fit_to(X, y, checkpoint, **sides)

    def partial_fit(self, X: Any, y: Any = None, **sides: Any) -> Self:
        """Learn from one more batch of a stream, by stepwise EM. The first gets a full `fit`.

        It keeps a bounded sample of the rows, and searches that afresh as they grow. It also goes
        on from a `fit` or, with no sample, from a model that was loaded. `log_likelihood_` is that
        of the last batch. `sides` are as in `fit`.
        """
        if chunks_of(X):
            raise InputError("partial_fit takes one batch in memory. Give all the chunks to fit.")
        if not hasattr(self, "result_"):
            self._stream_sample = StreamSample.of(self._fit_to(X, y, None, **sides)._fit)
            return self
        now, then = self.get_params(), self._fitted_settings
        for name in self._kind.options.keys() - {"families", "fixed", "prior"}:
            if not np.array_equal(now[name], then[name]):
                raise InputError(
                    f"{name} has changed since the last batch. Call fit to start anew."
                )
        batch, said = self._batch(X, y, **sides), self._fit.warnings
        kept = self._stream_sample or StreamSample.of(self._fit)
        fit, self._stream_sample = continued(self._fit, batch, self._settings(), kept, self._refit)
        self._adopt(fit)
        if fit.warnings != said:
            self._warn()
        return self

    def _refit(self, rows: Inputs, rival: Structure) -> Fitted[S]:
        start = Start(self._start(rows), neighbours=[rival], planned=rival)
        return fit_spec(rows, self._spec(), self._settings(), start)

    def _batch(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return self._read(X, y, **sides)[1]

    def _fit_to(self, X: Any, y: Any, checkpoint: Any, **sides: Any) -> Self:
        every = getattr(self, "verbose_interval", 10)
        check_number("verbose_interval", every, 1)
        with (
            open_checkpoint(checkpoint) as kept,
            progress(every if self.verbose else 0) as callback,
        ):
            settings, inputs = self._settings(callback, kept), self._inputs(X, y, **sides)
            fit = fit_spec(
                inputs, self._spec(), settings, Start(self._start(inputs)), self.keep_path
            )
        self._adopt(fit)._stream_sample = None
        if self.verbose:
            print(*self.result_.account(), sep="\n")
        self._warn(depth=4)
        return self

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        read_some, is_used = self._reader(), "y" in self._kind.accepts
        sides |= self._y(y)
        if chunks := chunks_of(X):
            given = getattr(self, "families", None)
            families = given.values() if isinstance(given, Mapping) else [given]
            return sampled_inputs(
                chunks,
                read_some,
                sides,
                in_sequences=self._kind.unit == "sequence",
                has_codes=any(isinstance(own, str) and own == "categorical" for own in families),
                n_jobs=self.n_jobs,
            )
        inputs = read_some(X, **sides)
        _check_unused(None if is_used else y, inputs)
        return inputs

    def _reader(self) -> Reader:
        """It may be sent to other machines, so it must not refer to the estimator."""
        return partial(gather, mixed=self._kind.takes_text)

    def _start(self, inputs: Inputs) -> Tree | None:
        return None

    def _describe(self, fit: Fitted[S]) -> None:
        estimates = fit.structure.publish(fit.structure.params)
        self._publish({name: values.copy() for name, values in estimates.items()})

    def _publish(self, estimates: Tree) -> None:
        for name, values in estimates.items():
            setattr(self, f"{name}_", values)

    def _structure(self) -> S:
        """The fitted one, with the present `n_jobs`."""
        self._require("result_")
        fitted = self._fit.structure
        return fitted if fitted.n_jobs == self.n_jobs else replace(fitted, n_jobs=self.n_jobs)

    def _read(self, X: Any, y: Any = None, **sides: Any) -> tuple[S, Inputs]:
        structure = self._structure()
        inputs = read(structure, X, y, **sides)
        _check_unused(None if "y" in structure.accepts else y, inputs)
        return structure, inputs

    def _each_row(self, job: Job[S], X: Any, y: Any = None, **sides: Any) -> Array:
        """For a Dask collection, it is in fact a lazy Dask array."""
        if chunks := chunks_of(X):
            return cast(Array, each_row(job, self._structure(), chunks, sides | self._y(y)))
        return job(*self._read(X, y, **sides))

    def _y(self, y: Any) -> dict[str, Any]:
        return {"y": y if "y" in self._kind.accepts else None}

    def score_samples(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each row's log-density, of shape (n_samples,)."""
        return self._each_row(FamilyStructure.score_rows, X, y, **sides)

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
        if chunks := chunks_of(X):
            return totals(self._structure(), chunks, sides | self._y(y))
        structure, inputs = self._read(X, y, **sides)
        return structure.log_likelihood(inputs), inputs.table.total

    def score(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        labels: Any = None,
        covariates: Any = None,
        **sides: Any,
    ) -> float:
        """The mean log-density of the rows."""
        sides |= {"sample_weight": sample_weight, "labels": labels, "covariates": covariates}
        log_likelihood, n_rows = self._total(X, y, sides)
        return log_likelihood / n_rows

    def bic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """The Bayesian information criterion on `X`. Lower is better."""
        log_likelihood, n_rows = self._counted(X, y, sides)
        return bic(log_likelihood, self._structure().n_parameters, n_rows)

    def aic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return aic(self._counted(X, y, sides)[0], self._structure().n_parameters)

    def _counted(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
        log_likelihood, n_rows = self._total(X, y, sides)
        if sides.get("sample_weight") is not None:
            require_counts(n_rows, "A criterion")
        return log_likelihood, n_rows

    def standard_errors(self, method: str = "information", **options: Any) -> Tree:
        """Named and shaped like the fitted parameters. See `uncertainty`."""
        self._require("result_")
        return self.result_.standard_errors(method, **options)

    def uncertainty(self, method: str = "information", **options: Any) -> Uncertainty:
        """Errors, intervals and the covariance matrix. See `Fit.uncertainty`."""
        self._require("result_")
        return self.result_.uncertainty(method, **options)

    def table(self, method: str | None = "information", **options: Any) -> Any:
        """Every estimate with its component, column, error and interval, as a frame.

        It is of the library whose table was fitted, or else of Polars. With `method=None`, it
        has no errors. Coefficients also get a p-value.
        """
        self._require("result_")
        errors = None if method is None else self.uncertainty(method, **options)
        return as_frame(self._fit.describe().columns(errors), self._fit.structure.library)

    def plot(self, X: Any = None, y: Any = None, **sides: Any) -> Figure:
        """A picture of the components, over the rows of `X`, or else those that were fitted."""
        self._require("result_")
        own = self.result_.data if self.result_.has_data else None
        inputs = own if X is None else read_sample(self._fit.structure, X, y=y, **sides)
        if inputs is not None:
            self._fit.structure.score_rows(inputs)  # which names any bad cell
        return draw_fit(pyplot.figure(), self._fit, inputs)

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        return self.result_.data if self.result_.is_current else None, self._fit.quick_errors()


class DiscreteEstimator[S: DiscreteStructure[Any]](LikelihoodEstimator[S]):
    """Its hidden variable is a component."""

    def _describe(self, fit: Fitted[S]) -> None:
        if fit.structure.classes:
            self.classes_ = fit.structure.by_name(np.arange(fit.structure.emissions.size))
        super()._describe(fit)

    def predict_proba(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each component's posterior probability, of shape (n_samples, n_components)."""
        return self._each_row(DiscreteStructure.probabilities, X, y, **sides)


def _check_unused(y: Any, inputs: Inputs) -> None:
    """In its place, a setting such as `lengths` would be lost in silence."""
    if y is not None and np.asarray(y).shape[:1] != (inputs.table.n_rows,):
        raise InputError("y is not used, and is not one value a row. Pass settings by keyword.")
