"""What all estimators share."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from latentia.core.text import Summary
from latentia.core.writing import write_whole
from latentia.data.inputs import Inputs
from latentia.data.table import Key
from latentia.engine.checkpoint import Checkpoint
from latentia.engine.driver import Callback
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import FitWarning, InputError
from latentia.inference.uncertainty import Uncertainty
from latentia.models.discrete.partitions import KINDS
from latentia.models.structure import Fitted, Spec, Structure
from latentia.report.summary import summarise
lazy from latentia.io.saved.codec import save
lazy from latentia.report.page import notebook_view, report


class NotFittedError(InputError, exceptions.NotFittedError):  # type: ignore[misc]
    """The estimator was used before `fit`."""


class ConvergenceWarning(FitWarning, exceptions.ConvergenceWarning):  # type: ignore[misc]
    """The fit stopped before it reached the maximum."""


class Estimator[S: Structure](BaseEstimator):  # type: ignore[misc]
    """The base of the estimators. It turns settings into a `Spec`, and a fit into attributes."""

    _kind: ClassVar[type[Structure]]
    _fit: Fitted[S]

    def _remember(self, arguments: Mapping[str, Any]) -> None:
        """Keep a constructor's arguments as attributes, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _adopt(self, fit: Fitted[S]) -> Self:
        """Take on the attributes of `fit`, and lose those of any before it."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._fit, self._fitted_settings = fit, self.get_params()
        result = self.result_ = fit.result
        self.log_likelihood_, self.n_parameters_ = result.log_likelihood, fit.n_parameters
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self._name_features(fit.structure.features)
        self._describe(fit)
        return self

    def _describe(self, fit: Fitted[S]) -> None:
        raise NotImplementedError

    def _name_features(self, keys: Sequence[Key]) -> None:
        self.n_features_in_ = len(keys)
        if isinstance(keys[0], str):
            self.feature_names_in_ = np.array(keys, dtype=object)

    def _spec(self) -> Spec:
        return Spec(self._kind, {name: getattr(self, name) for name in self._kind.options})

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        """The rows to fit."""
        raise NotImplementedError

    def _has_start(self) -> bool:
        """Whether the user gave one, which suits only one number of components."""
        return False

    def _settings(
        self, callback: Callback | None = None, checkpoint: Checkpoint | None = None
    ) -> Settings:
        if (kind := getattr(self, "init_params", None)) is not None:
            check_choice("init_params", kind, KINDS)
        return Settings(
            self.algorithm, self.tol, self.max_iter, self.n_init, kind and [kind],
            self.random_state, self.n_jobs, callback, checkpoint=checkpoint,
        )  # fmt: skip

    def _warn(self, depth: int = 3) -> None:
        for message in self._fit.warnings:
            warnings.warn(message, FitWarning, stacklevel=depth)
        for message in self.result_.about_convergence() if self.tol else ():
            warnings.warn(message, ConvergenceWarning, stacklevel=depth)

    def _require(self, *attributes: str) -> None:
        if not all(hasattr(self, attribute) for attribute in attributes):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _rng(self, seed: Any = None) -> np.random.Generator:
        seed = self.random_state if seed is None else seed
        return np.random.default_rng() if seed is None else generator(seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `lt.load` reads.

        It holds no rows. It holds the standard errors if they take under about a second.

        Parameters
        ----------
        path : str or Path
            The file to write, a ZIP archive.
        """
        self._require("result_")
        self._fit.quick_errors()
        save(path, self._fit, self._fitted_settings)

    def summary(self) -> Summary:
        """The estimates, how the search went, and any warnings, as text.

        Standard errors and intervals are included if they take under about a second.

        Returns
        -------
        str
            It shows without quotes at a prompt.
        """
        self._require("result_")
        return summarise(self._fit, self._fit.quick_errors())

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        """The fitted rows and the errors, for a report, where they are to be had."""
        return None, None

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the main finding, the estimates and their plots as one HTML page.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        self._require("result_")
        page = report(self._fit, *self._own_rows())
        write_whole(Path(path), lambda draft: draft.write_text(page, "utf-8"))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted estimator shows its finding and its summary."""
        shown: dict[str, str] = super()._repr_mimebundle_(**options)
        if hasattr(self, "result_"):
            shown["text/html"] = notebook_view(self._fit, self._own_rows()[1])
        return shown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
