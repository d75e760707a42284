"""Estimators that can learn from a stream."""

from typing import Any, Self

import numpy as np

from latentia.data.cluster import chunks_of
from latentia.data.inputs import Inputs
from latentia.errors import InputError
from latentia.estimators.likelihood import LikelihoodEstimator
from latentia.fitting.fit import fit_spec
from latentia.fitting.stream_sample import StreamSample
from latentia.fitting.streaming import continued
from latentia.models.common.structure import FamilyStructure
from latentia.models.structure import Fitted, Start, Structure


class StreamingEstimator[S: FamilyStructure[Any]](LikelihoodEstimator[S]):
    """The base of the estimators that have `partial_fit`."""

    _stream_sample: StreamSample | None = None

    def _adopt(self, fit: Fitted[S]) -> Self:
        self._stream_sample = None
        return super()._adopt(fit)

    def partial_fit(self, X: Any, y: Any = None, **sides: Any) -> Self:
        """Update the fit with one more batch of a stream, by stepwise EM.

        The first batch gets a full `fit`. A bounded sample of the rows is kept, and searched again
        for a better maximum as the stream grows. A fitted or loaded model can also be updated, a
        loaded one with no such sample. `log_likelihood_` is that of the last batch.

        Parameters
        ----------
        X : array-like or table of shape (n_samples, n_features)
            One batch, in memory.
        y : array-like of shape (n_samples,), str or None
            The response of a regression. Other models ignore it.
        **sides
            As in `fit`: `sample_weight`, `weight_type`, `labels` and `covariates`, and for an HMM
            `lengths` or `sequences`.

        Returns
        -------
        self
            The updated estimator.
        """
        if chunks_of(X):
            raise InputError("partial_fit takes one batch in memory. Give all the chunks to fit.")
        if sides.get("subjects") is not None or (
            hasattr(self, "_fit") and self._fit.structure.subjects
        ):
            raise InputError("partial_fit takes no subjects, whose rows may be in several batches.")
        if any(sides.get(side) is not None for side in ("clusters", "strata")):
            raise InputError(
                "partial_fit takes no clusters or strata. They change only the standard errors, "
                "and a stream has none."
            )
        if not hasattr(self, "result_"):
            # An array on a device would be fitted in chunks, of which a stream keeps no sample.
            rows = np.asarray(X) if self._kind.chunks_of(X) else X
            self._stream_sample = StreamSample.of(self._fit_to(rows, y, None, **sides)._fit)
            return self
        if self._fit.is_by_hand:
            raise InputError("Parameters that were set by hand cannot go on learning. Call fit.")
        now, then = self.get_params(), self._fitted_settings
        for name in self._kind.options.keys() - {"families", "fixed", "prior"}:
            if not np.array_equal(now[name], then[name]):
                raise InputError(
                    f"{name} has changed since the last batch. Call fit to start anew."
                )
        batch, said = self._batch(X, y, **sides), self._fit.warnings
        kept = self._stream_sample or StreamSample.of(self._fit)
        fit, sample = continued(self._fit, batch, self._settings(), kept, self._refit)
        self._adopt(fit)._stream_sample = sample
        if fit.warnings != said:
            self._warn()
        return self

    def _refit(self, rows: Inputs, rival: Structure) -> Fitted[S]:
        start = Start(self._start(rows), neighbours=[rival], planned=rival)
        return fit_spec(rows, self._spec(), self._settings(), start)

    def _batch(self, X: Any, y: Any, **sides: Any) -> Inputs:
        return self._read(X, y, **sides)[1]
