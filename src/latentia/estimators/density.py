"""Estimators that model all the columns of X."""

from typing import Any

from latentia.core.tree import Array
from latentia.data.frames import as_table
from latentia.data.inputs import gather
from latentia.data.outputs import overwritten, to_user
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.estimators.conditional import Conditional
from latentia.estimators.likelihood import DiscreteEstimator, LikelihoodEstimator
from latentia.models.common.structure import FamilyStructure
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.reading import used_columns


class JointEstimator[S: FamilyStructure[Any]](LikelihoodEstimator[S]):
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
        """A copy of `X` with its missing cells filled, given each row's other cells.

        Each gets its conditional mean, or its most probable category, or with `draw` a random
        value. `return_variance` adds an array of the fitted columns' conditional variances, which
        for a category is the chance that it is wrong.
        """
        table = as_table(X, mixed=True, only=used_columns(self._structure(), **sides))
        structure, inputs = self._read(table, **sides)
        if draw and return_variance:
            raise InputError("A draw has no variance. Ask for one or the other.")
        found = structure.impute(inputs, self._rng(random_state) if draw else None)
        filled = overwritten(X, found.table, found.changed)
        return (filled, found.variances.T) if return_variance else filled

    def conditional(self, given: Any, **sides: Any) -> Conditional:
        """The distribution of the other columns, for each row of `given`: a table or a dict."""
        structure = self._structure()
        of_a_row = structure if structure.unit == "row" else structure.marginal()
        return Conditional(of_a_row, given, sides, self._rng)


class DensityEstimator[S: DiscreteStructure[Any]](JointEstimator[S], DiscreteEstimator[S]):
    def _sample(self, n_samples: int, **sides: Any) -> tuple[Any, Array]:
        rows, components = super()._sample(n_samples, **sides)
        return rows, self._structure().by_name(components)

    def fit_predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Fit to `X`, and return each row's most probable component."""
        return self.fit(X, **sides).predict(X, **sides)

    def predict(self, X: Any, **sides: Any) -> Array:
        """Each row's most probable component: its number, or its name if the labels had names."""
        return self._each_row(DiscreteStructure.named_labels, X, **sides)

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, Array]:
        """Random rows and their components, in order of component.

        With `covariates`, there is one row for each of theirs, in their order. With no
        `random_state`, each call gives new rows.
        """
        if covariates is None:
            return self._sample(n_samples)
        if not self._structure().covariates:
            raise InputError("The model was fitted without covariates, so it needs none here.")
        given = gather(covariates).table
        return self._sample(given.n_rows, covariates=given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
