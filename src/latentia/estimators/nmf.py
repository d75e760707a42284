"""`NMF`, with scikit-learn's parameters, attributes and methods."""

import math
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from latentia.core.tree import Array, Tree
from latentia.data.cells import Cells
from latentia.data.frames import matching
from latentia.data.inputs import Inputs
from latentia.data.outputs import as_frame, overwritten
from latentia.data.table import Table
from latentia.engine.settings import DEFAULT_MAX_ITER, check_choice, check_number
from latentia.errors import InputError
from latentia.estimators.base import Estimator
from latentia.families.gaussian.shapes import numbers
from latentia.fitting.fit import fit_spec
from latentia.models.nmf.description import NMFDescription
from latentia.models.nmf.solution import loss_of
from latentia.models.nmf.structure import NO_ERRORS, NMFStructure, as_matrix
from latentia.models.nmf.upper_bound import UpperBound
from latentia.models.structure import Fitted, Spec, Start
from latentia.report.progress import progress
lazy from latentia.core.plotting import with_fonts


class NMF(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator[NMFStructure]):  # type: ignore[misc]
    """Non-negative matrix factorisation: X ≈ W H, where no entry of W or H is negative.

    Each row of H is a part, and W has each row's amount of each part. X may be sparse, and NaN is
    a missing cell.

    Parameters
    ----------
    n_components : int, "auto" or None
        The rank. Without a number, as many as X has columns, or as a custom H has rows.
    beta_loss : str or float
        The beta-divergence to minimise: "frobenius" is 2, "kullback-leibler" 1, "itakura-saito" 0.
    init : {None, "nndsvd", "nndsvda", "nndsvdar", "random", "custom"}
        None is NNDSVD, and for a small table also a few random starts. "custom" takes `W` and `H`
        in `fit`.
    tol : float
        Stop when no more than this share of the loss is still to be gained.
    alpha_W, alpha_H, l1_ratio
        scikit-learn's penalties, which grow with the columns for W and with the rows for H.
    algorithm : {"auto", "em"}
        "em" is the multiplicative update. "auto" adds momentum to it, or for the squared loss to
        coordinate descent.
    solver, shuffle
        Taken as in scikit-learn, and not used: `algorithm` decides.
    n_init : int or None
        The number of starts. None is up to 8 on a small table, and 1 on a large one.
    max_iter, random_state, n_jobs, verbose
        As in `GaussianMixture`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        H. With no penalty or custom start, each row adds up to 1, and the largest part is first.
    shares_ : array of shape (n_components,)
        Each part's share of the sum of W H.
    reconstruction_err_ : float
        The square root of twice the loss, without penalties.
    loss_history_ : array
        The loss with its penalties, at the start and after each iteration.
    log_likelihood_ : float
        With Gaussian, Poisson or exponential cells, for the three named losses.
    n_components_ : int
        The rank that was fitted.
    n_parameters_, converged_, n_iter_, result_, n_features_in_, feature_names_in_
        As in `GaussianMixture`.

    Examples
    --------
    >>> import latentia as lt
    >>> lt.NMF(1).fit([[1, 3], [2, 6], [3, 9]]).components_.round(2)
    array([[0.25, 0.75]])
    """

    _kind, _parameter_names = NMFStructure, ("components",)

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        beta_loss: str | float = "frobenius",
        init: str | None = None,
        solver: str = "cd",
        shuffle: bool = False,
        alpha_W: float = 0.0,
        alpha_H: float | str = "same",
        l1_ratio: float = 0.0,
        algorithm: str = "auto",
        tol: float = NMFStructure.default_tol,
        max_iter: int = DEFAULT_MAX_ITER,
        n_init: int | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self._remember(locals())

    def _spec(self) -> Spec:
        check_choice("solver", self.solver, ("cd", "mu"))
        return super()._spec()

    def _inputs(self, X: Any, y: Any, **sides: Any) -> Inputs:
        if y is not None or sides:
            raise InputError("NMF takes X alone. Pass settings by keyword.")
        return Inputs(as_matrix(X))

    def _has_start(self) -> bool:
        return bool(self.init == "custom")

    def fit(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Self:
        """Find the W and H that minimise the loss, and keep H as `components_`.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_samples, n_features)
            No cell may be negative. NaN is a missing cell.
        y : None
            Ignored.
        W : array-like of shape (n_samples, n_components) or None
            With `init="custom"`, the start for W.
        H : array-like of shape (n_components, n_features) or None
            With `init="custom"`, the start for H.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> import latentia as lt
        >>> lt.NMF(1).fit([[1, 3], [2, 6]]).transform([[3, 9]]).round(1)
        array([[12.]])
        """
        table, k = as_matrix(X), self.n_components
        if (self.init == "custom") != (W is not None) or (W is None) != (H is None):
            raise InputError("W and H go together, and with init='custom'.")
        if k in ("auto", None):
            k = table.n_features if H is None else len(H)
        check_number("n_components", k, 1)
        spec = self._spec().changed(n_components=k)
        with progress(10 * bool(self.verbose)) as callback:
            given = None if H is None else _factors(table, k, W, H)
            fit = fit_spec(Inputs(table), spec, self._settings(callback), Start(given))
        self._adopt(fit)._warn()
        return self

    def fit_transform(self, X: Any, y: Any = None, W: Any = None, H: Any = None) -> Array:
        """Fit to `X`, and return W.

        Parameters
        ----------
        X, y, W, H
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return np.array(self.fit(X, W=W, H=H).result_.params["rows"].T, order="C")

    def _describe(self, fit: Fitted[NMFStructure]) -> None:
        solution = fit.structure.solution
        self.components_, self.shares_ = solution.parts.copy(), solution.shares.copy()
        self.n_components_ = self._n_features_out = len(solution.parts)
        self.reconstruction_err_, self.loss_history_ = (
            math.sqrt(2 * solution.loss),
            -fit.result.history,
        )

    def _read(self, X: Any) -> tuple[NMFStructure, Table]:
        structure = self._structure()
        return structure, matching(as_matrix(X, structure.keys), structure.keys, "NMF")

    def _solve(self, X: Any) -> tuple[Table, Tree]:
        structure, table = self._read(X)
        return table, {"rows": structure.factors(table), "parts": structure.solution.parts}

    def transform(self, X: Any) -> Array:
        """The W that best fits the observed cells of `X`, with H held at `components_`.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_components)
        """
        return np.ascontiguousarray(self._solve(X)[1]["rows"].T)

    def inverse_transform(self, X: Any) -> Array:
        """The reconstruction W H, for a given W.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_components)
            W, as from `transform`.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        self._current()
        return np.asarray((X if hasattr(X, "toarray") else np.asarray(X)) @ self.components_)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the mean loss of a row. It rises with the rank, so choose that by `lt.select`.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_samples, n_features)
        y : None
            Ignored.

        Returns
        -------
        float
            For the W of `transform`, without penalties.
        """
        table, params = self._solve(X)
        cells = Cells(table)
        return (
            -loss_of(cells, self._fit.structure.solution.options.model(cells, True), params)
            / table.n_rows
        )

    def impute(self, X: Any) -> Any:
        """Fill the missing cells of `X` from W H.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        array, table or sparse matrix of shape (n_samples, n_features)
            A copy of `X`.

        Examples
        --------
        >>> import latentia as lt
        >>> lt.NMF(1).fit([[1, 2, 3], [2, 4, 6]]).impute([[3, 6, float("nan")]]).round()
        array([[3., 6., 9.]])
        """
        structure, table = self._read(X)
        if table.sparse is not None:
            rows, parts = structure.factors(table), structure.solution.parts
            filled = table.sparse.astype(float).tocoo(copy=True)
            holes = np.isnan(filled.data)
            pair = rows[:, filled.row[holes]], parts[:, filled.col[holes]]
            filled.data[holes] = np.einsum("kn,kn->n", *pair)
            return type(X)(filled)
        found = structure.impute(Inputs(table))
        return overwritten(X, found.table, found.changed)

    def upper_bound(self, X: Any, W: Any = None, H: Any = None) -> UpperBound:
        """The bound on the loss that a multiplicative update of H minimises.

        Parameters
        ----------
        X : array-like, table or sparse matrix of shape (n_samples, n_features)
        W : array-like of shape (n_samples, n_components) or None
            Held fixed. None is `transform(X)`.
        H : array-like of shape (n_components, n_features) or None
            Where the bound touches the loss. None is `components_`.

        Returns
        -------
        UpperBound
            A function of H, which also has `loss(H)`, `minimiser` and `plot()`.
        """
        table, params = self._solve(X)
        W, H = params["rows"].T if W is None else W, params["parts"] if H is None else H  # noqa: N806
        return UpperBound(
            table, self._fit.structure.solution.options, _factors(table, self.n_components_, W, H)
        )

    def standard_errors(self) -> NoReturn:
        """Raise `lt.InputError`: NMF has no standard errors, as its factors are not identified."""
        self._current()
        raise InputError(NO_ERRORS)

    def table(self) -> Any:
        """The transpose of H, as a data frame.

        Returns
        -------
        data frame of shape (n_features, 1 + n_components)
            `column` names each column of X, and `part 0`, `part 1`, … follow.
        """
        return as_frame(self._current().describe().columns(None), self._fit.structure.library)

    def plot(self, image_shape: tuple[int, int] | None = None) -> Figure:
        """Draw each part: as an image, by its largest columns if they have names, or as a curve.

        Parameters
        ----------
        image_shape : (int, int) or None
            The height and width, if each row of X is an image.

        Returns
        -------
        matplotlib.figure.Figure
        """
        self._current()
        description = NMFDescription(self._fit, self._fit.structure.solution)
        return with_fonts(description.draw(pyplot.figure(), image_shape))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = tags.input_tags.sparse = True
        return tags


def _factors(table: Table, k: int, W: Any, H: Any) -> Tree:
    rows, parts = numbers("W", W, (table.n_rows, k)), numbers("H", H, (k, table.n_features))
    if min(rows.min(), parts.min()) < 0 or not (rows.any() and parts.any()):
        raise InputError("W and H must have nothing negative, and not be all 0.")
    return {"rows": np.ascontiguousarray(rows.T), "parts": parts}
