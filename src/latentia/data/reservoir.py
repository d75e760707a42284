"""A bounded, even sample of the rows of a stream."""

from dataclasses import dataclass, replace

import numpy as np

from latentia.data.inputs import Inputs, without_unknown
from latentia.data.sequences import CUT, RUN_LENGTH
from latentia.data.stacking import stacked_inputs
from latentia.data.table import Table

MOST_ROWS, MOST_CELLS = 1 << 17, 1 << 22
MOST_PARTS = 64


@dataclass(frozen=True)
class Reservoir:
    """It keeps every row until it is full, and then half of them, and so on."""

    in_sequences: bool
    parts: tuple[Inputs, ...] = ()
    share: float = 1.0
    """The chance that a row has been kept."""
    n_seen: int = 0
    fullness: float = 0.0

    def adding(self, batch: Inputs) -> Reservoir:
        """It copies what it keeps, since the caller may fill the same array again."""
        rng, n_seen = np.random.default_rng(self.n_seen), self.n_seen + batch.n_rows
        parts, share = self.parts, self.share
        fullness = self.fullness + share * _fullness(batch)
        while fullness > 1:
            share, fullness = share / 2, fullness / 2
        if parts and (share < self.share or len(parts) >= MOST_PARTS):
            parts = self._thinned(self.rows(), share / self.share, rng)
        # Warnings then name rows by their places in the stream.
        batch = replace(batch, table=replace(batch.table, lines=range(self.n_seen, n_seen)))
        batch = replace(batch, labels=batch.labels and without_unknown(batch.labels))
        parts += self._thinned(batch, share, rng)
        return Reservoir(self.in_sequences, parts, share, n_seen, fullness)

    def rows(self) -> Inputs:
        if all(part.labels is None for part in self.parts):
            return stacked_inputs(self.parts)
        return stacked_inputs([replace(p, labels=p.labels or _blank(p.table)) for p in self.parts])

    def _thinned(
        self, inputs: Inputs, share: float, rng: np.random.Generator
    ) -> tuple[Inputs, ...]:
        """A random `share` of the rows, or of runs of steps in sequences. Empty if none is left."""
        runs = np.arange(inputs.n_rows) // (RUN_LENGTH if self.in_sequences else 1)
        rows = np.flatnonzero(rng.random(runs[-1] + 1)[runs] < share)
        if not rows.size:
            return ()
        kept = inputs.take(rows)
        kept = replace(kept, table=replace(kept.table, line_noun="row"))
        if self.in_sequences:
            marks = inputs.marks()[rows]
            marks[(np.diff(rows, prepend=-1) > 1) & (marks == 0)] = CUT
            kept = kept.marked(marks)
        return (kept,)


def _fullness(inputs: Inputs) -> float:
    sparse = inputs.table.sparse
    cells = inputs.n_rows * sum(table.n_columns for table in inputs.tables)
    return max(inputs.n_rows / MOST_ROWS, (cells + getattr(sparse, "nnz", 0)) / MOST_CELLS)


def _blank(like: Table) -> Table:
    return Table((np.full((like.n_rows, 1), np.nan),), ("labels",), like.lines)
