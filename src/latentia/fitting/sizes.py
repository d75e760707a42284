"""Which numbers of components a choice tries, and when it tries more."""

from collections.abc import Iterable, Sequence

from latentia.data.table import Table
from latentia.engine.settings import check_number
from latentia.errors import InputError
from latentia.models.structure import Structure

MOST_CANDIDATES = 2_000
N_FIRST, N_MORE, LARGEST_DEFAULT = 9, 3, 30


def default_sizes(kind: type[Structure], table: Table) -> range:
    """All that may be tried when the user gives none."""
    by_rows = min(table.n_rows, max(table.n_rows, table.total) // 2)  # counts are more rows
    most = min(LARGEST_DEFAULT, by_rows, kind.most_components(table.n_features))
    return range(1, max(int(most), 1) + 1)


class Sizes:
    """The user's are tried at once. The default ones go on only while the largest keep winning."""

    def __init__(
        self,
        given: Iterable[int] | None,
        structures: Sequence[str],
        kind: type[Structure],
        table: Table,
    ) -> None:
        self._all = _checked(default_sizes(kind, table) if given is None else given, structures)
        self.tried = self._all[:N_FIRST] if given is None else self._all

    def more(self, winner: int) -> list[int]:
        """The runner-up in size counts too, as the largest may have fallen short."""
        more = self._all[len(self.tried) :][:N_MORE] if winner in self.tried[-2:] else []
        self.tried = self.tried + more
        return more


def _checked(sizes: Iterable[int], structures: Sequence[str]) -> list[int]:
    checked = set()
    for k in sizes:
        check_number("Each of n_components", k, 1)
        checked.add(int(k))
        if len(checked) * len(structures) > MOST_CANDIDATES:
            raise InputError(f"The candidates are past the limit of {MOST_CANDIDATES:,}.")
    if not (checked and structures):
        raise InputError("There are no candidates: n_components or covariance_type is empty.")
    return sorted(checked)
