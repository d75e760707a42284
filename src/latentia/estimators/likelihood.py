"""What every estimator with a density shares."""

import os
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from latentia.core.errors import InputError
from latentia.core.text import Summary
from latentia.core.tree import Array, Tree
from latentia.data.chunked_inputs import Reader
from latentia.data.cluster import chunks_of
from latentia.data.inputs import Inputs, gather
from latentia.data.outputs import as_frame
from latentia.data.table import require_counts
from latentia.engine.checkpoint import open_checkpoint
from latentia.engine.settings import check_number
from latentia.estimators.base import Estimator, new_figure
from latentia.fitting.chunkwise import Job, each_row, totals
from latentia.fitting.density import Density
from latentia.fitting.memory import Memory
from latentia.fitting.mixture import MixtureFit, aic, bic, fit_mixture
from latentia.fitting.plan import Recipe
from latentia.fitting.schema import MIXED_KINDS
from latentia.fitting.streaming import continued
from latentia.fitting.subject import read, read_sample
from latentia.inference.uncertainty import Uncertainty
from latentia.report.progress import progress
from latentia.report.summary import affordable_errors, summarise
from latentia.report.tables import parameter_columns

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LikelihoodEstimator(Estimator[MixtureFit]):
    """`sides` are the keywords `sample_weight`, `labels` and `covariates`, as in `fit`."""

    _memory: Memory | None = None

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
            A file from which the same call resumes, if this one is stopped. It goes at the end.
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
            self._memory = Memory.of(self._fit_to(X, y, None, **sides)._fit)
            return self
        now, then = self.get_params(), self._fitted_settings
        for name in self._recipe().as_settings().keys() - {"families", "fixed", "prior"}:
            if not np.array_equal(now[name], then[name]):
                raise InputError(
                    f"{name} has changed since the last batch. Call fit to start anew."
                )
        batch, said = self._batch(X, y, **sides), self._fit.warnings
        memory = self._memory or Memory.of(self._fit)
        fit, self._memory = continued(self._fit, batch, self._settings(), memory, self._search)
        self._adopt(fit)
        if fit.warnings != said:
            self._warn()
        return self

    def _search(self, rows: Inputs, rival: Density) -> MixtureFit:
        return fit_mixture(
            rows, self._recipe(), self._settings(),
            given=self._start(rows), neighbours=[rival], planned=rival.schema,
        )  # fmt: skip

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
            fit = fit_mixture(
                inputs, self._recipe(), settings,
                given=self._start(inputs), keep_path=self.keep_path,
            )  # fmt: skip
        self._adopt(fit)._memory = None
        if self.verbose:
            print(*self.result_.account(), sep="\n")
        self._warn(depth=4)
        return self

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        recipe, read_some = self._recipe(), self._reader()
        is_used = recipe.kind == "RegressionMixture"
        if chunks := chunks_of(X):
            return recipe.sampled(
                chunks, read_some, sides | {"y": y if is_used else None}, self.n_jobs
            )
        inputs = read_some(X, y=y if is_used else None, **sides)
        _check_unused(None if is_used else y, inputs)
        return inputs

    def _reader(self) -> Reader:
        """It may be sent to other machines, so it must not refer to the estimator."""
        return partial(gather, mixed=self._recipe().kind in MIXED_KINDS)

    def _recipe(self) -> Recipe:
        raise NotImplementedError

    def _start(self, inputs: Inputs) -> Tree | None:
        return None

    def _describe(self, fit: MixtureFit) -> None:
        self._name_features(fit.schema.features)
        if fit.schema.classes:
            self.classes_ = fit.density.named(np.arange(fit.density.size))
        self._publish({name: values.copy() for name, values in fit.density.publish().items()})

    def _publish(self, estimates: Tree) -> None:
        for name, values in estimates.items():
            setattr(self, f"{name}_", values)

    def _density(self) -> Density:
        self._require("result_")
        return Density(self._fit.schema, self._fit.density.params, self.n_jobs)

    def _read(self, X: Any, y: Any = None, **sides: Any) -> tuple[Density, Inputs]:
        density = self._density()
        inputs = read(density.schema, X, y, **sides)
        _check_unused(None if density.schema.is_regression else y, inputs)
        return density, inputs

    def _each_row(self, job: Job, X: Any, y: Any = None, **sides: Any) -> Array:
        """For a Dask collection, it is in fact a lazy Dask array."""
        if chunks := chunks_of(X):
            return cast(Array, each_row(job, self._density(), chunks, y, sides))
        return job(*self._read(X, y, **sides))

    def score_samples(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each row's log-density, of shape (n_samples,)."""
        return self._each_row(Density.score_rows, X, y, **sides)

    def _total(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
        if chunks := chunks_of(X):
            return totals(self._density(), chunks, y, sides)
        density, inputs = self._read(X, y, **sides)
        return density.log_likelihood(inputs), inputs.table.total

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
        return bic(log_likelihood, self._n_parameters(), n_rows)

    def aic(self, X: Any, y: Any = None, **sides: Any) -> float:
        """Akaike's information criterion on `X`. Lower is better."""
        return aic(self._counted(X, y, sides)[0], self._n_parameters())

    def _counted(self, X: Any, y: Any, sides: dict[str, Any]) -> tuple[float, float]:
        log_likelihood, n_rows = self._total(X, y, sides)
        if sides.get("sample_weight") is not None:
            require_counts(n_rows, "A criterion")
        return log_likelihood, n_rows

    def _n_parameters(self) -> int:
        return self._density().schema.model().n_parameters

    def standard_errors(self, method: str = "information", **options: Any) -> Tree:
        """Named and shaped like the fitted parameters. See `uncertainty`."""
        self._require("result_")
        return self.result_.standard_errors(method, **options)

    def uncertainty(self, method: str = "information", **options: Any) -> Uncertainty:
        """Errors, intervals and the covariance matrix. See `Fit.uncertainty`."""
        self._require("result_")
        return self.result_.uncertainty(method, **options)

    def summary(self) -> Summary:
        """The estimates, their errors if those are quick, the search and any warnings."""
        self._require("result_")
        return summarise(self._fit, affordable_errors(self._fit))

    def table(self, method: str | None = "information", **options: Any) -> Any:
        """Every estimate with its component, column, error and interval, as a frame.

        It is of the library whose table was fitted, or else of Polars. With `method=None`, it
        has no errors. Coefficients also get a p-value.
        """
        self._require("result_")
        errors = None if method is None else self.uncertainty(method, **options)
        return as_frame(parameter_columns(self._fit, errors), self._fit.schema.library)

    def plot(self, X: Any = None, y: Any = None, **sides: Any) -> Figure:
        """A picture of the components, over the rows of `X`, or else those that were fitted."""
        from latentia.report.plots import draw_fit  # noqa: PLC0415 - slow to load

        self._require("result_")
        own = self.result_.data if self.result_.has_data else None
        inputs = own if X is None else read_sample(self._fit.schema, X, self.n_jobs, y=y, **sides)
        if inputs is not None:
            self._fit.density.score_rows(inputs)  # which names any bad cell
        return draw_fit(new_figure(), self._fit, inputs)

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        return self.result_.data if self.result_.is_current else None, affordable_errors(self._fit)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a ZIP for `lt.load`, with the errors if they are quick, and no rows."""
        self._require("result_")
        affordable_errors(self._fit)
        super().save(path)


class Grouping(LikelihoodEstimator):
    """Its hidden variable is a component."""

    def predict_proba(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Each component's posterior probability, of shape (n_samples, n_components)."""
        return self._each_row(Density.probabilities, X, y, **sides)


def _check_unused(y: Any, inputs: Inputs) -> None:
    """In its place, a setting such as `lengths` would be lost in silence."""
    if y is not None and np.asarray(y).shape[:1] != (inputs.table.n_rows,):
        raise InputError("y is not used, and is not one value a row. Pass settings by keyword.")
