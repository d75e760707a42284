"""What is said of a fitted switching regression."""

from collections.abc import Iterator

from latentia.core import text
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

    def _about_families(self) -> Iterator[str]:
        yield from super()._about_families()
        if self._lags:
            rows = f"{self._lags} rows" if self._lags > 1 else "row"
            gaps = ", and after each missing response," * bool(self._fit.n_missing)
            yield f"The likelihood takes the first {rows} of each sequence{gaps} as given."
