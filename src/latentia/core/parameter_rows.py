"""A line of a table of estimates."""

from typing import NamedTuple

from latentia.core.tree import Array


class ParameterRow(NamedTuple):
    """One parameter of every component, for a table."""

    column: str
    parameter: str
    cells: Array
    """(components, 1), or with errors (components, 4): estimate, error, lower and upper end."""
    detail: str | None = None
    """A category, or the other column of a covariance."""

    @property
    def is_coefficient(self) -> bool:
        return self.parameter.startswith(("coefficient", "log-odds"))

    @property
    def label(self) -> str:
        return self.column if self.detail is None else f"{self.column} = {self.detail}"
