"""Estimators that model all the columns of X."""

from typing import Any

from latentia.core.errors import InputError
from latentia.core.tree import Array
from latentia.data.frames import as_table
from latentia.data.inputs import gather
from latentia.data.outputs import overwritten, to_user
from latentia.data.table import Table
from latentia.engine.settings import check_number
from latentia.estimators.conditional import Conditional
from latentia.estimators.likelihood import Grouping, LikelihoodEstimator
from latentia.fitting import completion
from latentia.fitting.density import Density
from latentia.fitting.subject import used_columns


class JointEstimator(LikelihoodEstimator):
    def _sample(
        self, n_samples: int, covariates: Table | None = None, sequences: Array | None = None
    ) -> tuple[Any, Array]:
        density = self._density()
        check_number("n_samples", n_samples, 1)
        table, components = completion.sample(
            density, n_samples, covariates, self._rng(), sequences
        )
        return self._as_sample(table), density.named(components)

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
        table = as_table(X, mixed=True, only=used_columns(self._density().schema, **sides))
        density, inputs = self._read(table, **sides)
        if draw and return_variance:
            raise InputError("A draw has no variance. Ask for one or the other.")
        found = completion.impute(density, inputs, self._rng(random_state) if draw else None)
        filled = overwritten(X, found.table, found.changed)
        return (filled, found.variances.T) if return_variance else filled

    def conditional(self, given: Any, **sides: Any) -> Conditional:
        """The distribution of the other columns, for each row of `given`: a table or a dict."""
        density = self._density()
        return Conditional(
            density.alone() if density.schema.is_chain else density, given, sides, self._rng
        )


class DensityEstimator(JointEstimator, Grouping):
    def fit_predict(self, X: Any, y: Any = None, **sides: Any) -> Array:
        """Fit to `X`, and return each row's most probable component."""
        return self.fit(X, **sides).predict(X, **sides)

    def predict(self, X: Any, **sides: Any) -> Array:
        """Each row's most probable component: its number, or its name if the labels had names."""
        return self._each_row(Density.named_labels, X, **sides)

    def sample(self, n_samples: int = 1, *, covariates: Any = None) -> tuple[Any, Array]:
        """Random rows and their components, in order of component.

        With `covariates`, there is one row for each of theirs, in their order. With no
        `random_state`, each call gives new rows.
        """
        if covariates is None:
            return self._sample(n_samples)
        if not self._density().schema.covariates:
            raise InputError("The model was fitted without covariates, so it needs none here.")
        given = gather(covariates).table
        return self._sample(given.n_rows, given)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        return tags
