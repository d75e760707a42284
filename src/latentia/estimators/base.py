"""What all estimators share."""

import os
from collections.abc import Mapping, Sequence
from copy import copy, deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn import exceptions
from sklearn.base import BaseEstimator

from latentia.core.known import Fingerprint, KnownValues, MissingValueError, agree, fingerprints
from latentia.core.text import Summary
from latentia.core.tree import Array
from latentia.core.writing import write_whole
from latentia.data.inputs import Inputs
from latentia.data.table import Key
from latentia.engine.checkpoint import Checkpoint
from latentia.engine.driver import Callback
from latentia.engine.settings import Settings, check_choice, generator
from latentia.errors import FitWarning, InputError, InputTypeError, warn
from latentia.fitting.analysis import Analysis
from latentia.inference.fit import Fit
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
    _parameter_names: ClassVar[tuple[str, ...]]
    """Of the attributes that can be assigned, without their last underscore."""
    _fit: Fitted[S]
    _last_seen: dict[str, Fingerprint] = {}
    """Of those attributes, when they last agreed with `_fit`."""

    @classmethod
    def from_params(cls, *, columns: Sequence[str] | None = None, **values: Any) -> Self:
        """Build a usable model from known values, with no data.

        Parameters
        ----------
        columns : list of str or None
            The names of the columns of X. None takes them from the keys of `params`, or else goes
            by position.
        **values
            The model's parameters, named and shaped like its fitted attributes, with or without
            their last underscore. Any other keyword is a setting of the estimator.

        Returns
        -------
        estimator
            It can predict, score, impute, sample and be saved. It has no errors.

        Examples
        --------
        >>> import latentia as lt
        >>> model = lt.GaussianMixture.from_params(
        ...     weights=[0.5, 0.5], means=[163, 177], covariances=[40, 50]
        ... )
        >>> model.predict([160, 180])
        array([0, 1])
        """
        attributes = {*cls._parameter_names, "params", "levels"}
        # A setting may share its name with a parameter, whose value is never a word or a flag.
        numeric = [name for name, own in values.items() if not isinstance(own, str | bool)]
        given = {name: values.pop(name) for name in numeric if name.rstrip("_") in attributes}
        cls._kind.refuse(values)
        if unknown := values.keys() - cls._get_param_names():
            raise InputTypeError(f"{cls.__name__} has no parameter or setting {min(unknown)!r}.")
        model = cls(**values)
        model.__dict__.update(
            {f"{name.rstrip('_')}_": deepcopy(own) for name, own in given.items()}
        )
        if columns is not None:
            model.feature_names_in_ = np.array(columns, dtype=object)
        model.n_components = model._current().structure.n_components
        model._fitted_settings = model.get_params()
        return model

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn. They take effect at the next fit.

        Parameters
        ----------
        **params
            Arguments of the constructor.

        Returns
        -------
        self
        """
        self._kind.refuse(params)
        return cast(Self, super().set_params(**params))

    @property
    def result_(self) -> Fit:
        """The history of the fit, its reason for stopping, and what the search saw."""
        return self._current().result

    def _parameters(self) -> dict[str, Any]:
        """The attributes that can be assigned, by their published names."""
        own = vars(self)
        found = {name: own[key] for name in self._parameter_names if (key := f"{name}_") in own}
        return found | dict(own.get("params_", {}))

    def _current(self) -> Fitted[S]:
        """The fit, or once any parameter has been assigned or edited, the model that they make."""
        values = self._parameters()
        if not values:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        if (now := fingerprints(values)) != self._last_seen:
            changed = {
                name
                for name in now.keys() | self._last_seen
                if now.get(name) != self._last_seen.get(name)
            }
            try:
                self._take_on(KnownValues(values, changed))
            except MissingValueError as error:
                raise NotFittedError(f"{error} Assign it, or call fit.") from None
        return self._fit

    def _structure(self) -> S:
        """That of `_current`, with the present `n_jobs`."""
        fitted = self._current().structure
        return fitted if fitted.n_jobs == self.n_jobs else replace(fitted, n_jobs=self.n_jobs)

    def _take_on(self, known: KnownValues) -> None:
        """The user's own arrays stay in place, so that their later edits are noticed too."""
        if hasattr(self, "_fit"):
            structure = self._fit.structure
        else:
            keys, levels = (
                tuple(getattr(self, "feature_names_in_", ())),
                getattr(self, "levels_", {}),
            )
            structure = cast(S, self._kind.outline(self._spec(), known, keys, levels))
        fit = Fitted.by_hand(structure.assigned(self._as_published(known, structure)))
        twin = copy(self)._adopt(fit)
        agreeing = self._agreeing(known, twin._parameters())
        kept = {f"{name}_" for name in agreeing} | {"params_"}
        self.__dict__.update(
            {name: own for name, own in vars(twin).items() if name not in kept & vars(self).keys()}
        )
        self._last_seen = fingerprints(self._parameters())

    def _as_published(self, known: KnownValues, structure: S) -> KnownValues:
        """With any that the estimator offers in several forms in the structure's own."""
        return known

    def _agreeing(self, known: KnownValues, rebuilt: Mapping[str, Array]) -> set[str]:
        """Raises if a value that was changed has had no effect."""
        agreeing = {
            name
            for name in known.values
            if name in rebuilt and agree(known.array(name), rebuilt[name])
        }
        if ignored := sorted(set(known.values).intersection(known.changed) - agreeing):
            if ignored[0] not in rebuilt:
                raise InputError(f"This {type(self).__name__} has no parameter {ignored[0]!r}.")
            raise InputError(
                f"{ignored[0]} cannot take that value. It follows from the other parameters, or "
                f"must suit the model's settings. The nearest is {rebuilt[ignored[0]]!r:.200}."
            )
        return agreeing

    def _remember(self, arguments: Mapping[str, Any]) -> None:
        """Keep a constructor's arguments as attributes, as scikit-learn asks."""
        self.__dict__.update({name: value for name, value in arguments.items() if name != "self"})

    def _adopt(self, fit: Fitted[S]) -> Self:
        """Take on the attributes of `fit`, and lose those of any before it."""
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)
        self._fit, self._fitted_settings = fit, self.get_params()
        result = fit.result
        self.__dict__.update({f"{name}_": own for name, own in fit.heights.items()})
        self.n_parameters_ = fit.n_parameters
        self.converged_, self.n_iter_ = result.converged, result.n_iter
        self._name_features(fit.structure.features)
        self._describe(fit)
        self._last_seen = fingerprints(self._parameters())
        return self

    def _describe(self, fit: Fitted[S]) -> None:
        raise NotImplementedError

    def _name_features(self, keys: Sequence[Key]) -> None:
        self.n_features_in_ = len(keys)
        if keys and isinstance(keys[0], str):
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

    def _warn(self) -> None:
        for message in self._fit.warnings:
            warn(message)
        for message in self.result_.about_convergence() if self.tol else ():
            warn(message, ConvergenceWarning)

    def _rng(self, seed: Any = None) -> np.random.Generator:
        seed = self.random_state if seed is None else seed
        return np.random.default_rng() if seed is None else generator(seed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to a file that `lt.load` reads.

        It holds no copy of the data, but it names every category, and a component of one row has
        that row's values. It warns of any such that rest on fewer than 5 rows. It holds the
        standard errors if they take under about a second.

        Parameters
        ----------
        path : str or Path
            The file to write, a ZIP archive.
        """
        self._current()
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
        self._current()
        return summarise(self._fit, self._fit.quick_errors())

    def _own_rows(self) -> tuple[Inputs | None, Uncertainty | None]:
        """The fitted rows and the errors, for a report, where they are to be had."""
        return None, None

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write the main finding, the estimates and their plots as one HTML page.

        It withholds the components and categories that rest on fewer than 5 rows.

        Parameters
        ----------
        path : str or Path
            The file to write.
        """
        if self._current().is_by_hand:
            raise InputError("A report needs a fit, and the parameters were set by hand.")
        page = report(Analysis(self._fit, *self._own_rows()))
        write_whole(Path(path), lambda draft: draft.write_text(page, "utf-8"))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        """In a notebook, a fitted estimator shows its finding and its summary."""
        shown: dict[str, str] = super()._repr_mimebundle_(**options)
        if hasattr(self, "result_") and not self._fit.is_by_hand:
            shown["text/html"] = notebook_view(self._fit, self._own_rows()[1])
        return shown

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
