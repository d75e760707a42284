"""What is said of a fitted switching regression."""

from collections.abc import Iterator
from itertools import groupby

from latentia.core import text
from latentia.core.text import Grid
from latentia.inference.uncertainty import Uncertainty
from latentia.models.common.tables import coefficient_table, emission_tables, error_headings
from latentia.models.hmm.description import ChainDescription
from latentia.models.regression.description import SlopesDescription


class SwitchingDescription(SlopesDescription, ChainDescription):
    @property
    def _lags(self) -> int:
        return int(self._emissions.first.options["lags"])

    def title(self) -> str:
        is_vector = len(self._emissions.first.columns) > 1
        kind = "vector" if is_vector else self._response
        model = f"autoregression of order {self._lags}" if self._lags else "regression"
        return f"Switching {kind} {model}: {self._size}"

    def headline(self, ending: str = "") -> str:
        names = text.series(self._emissions.first.headings)
        return super().headline(f", each with its own regression of {names}")

    def tables(self, errors: Uncertainty | None) -> Iterator[Grid]:
        """Several responses have a table of coefficients each."""
        emission, cells = self._emissions.first, self._cells(errors)
        if len(emission.columns) == 1:
            yield from super().tables(errors)
            return
        yield from self._hidden_tables(cells, errors)
        names, more = [self._names[k] for k in self._shown], error_headings(errors)
        lines = self._withheld.lines(emission.parameter_rows(cells, pairs=False))
        for parameter, own in groupby(lines, lambda line: line.parameter):
            if parameter.startswith("coefficient"):
                yield coefficient_table(list(own), names, [parameter, *more], "state")
            else:
                yield from emission_tables(list(own), names, more, "state")

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        if self._lags:
            rows = f"{self._lags} rows" if self._lags > 1 else "row"
            gaps = ", and after each missing response," * bool(self._fit.n_missing)
            yield f"The likelihood takes the first {rows} of each sequence{gaps} as given."
