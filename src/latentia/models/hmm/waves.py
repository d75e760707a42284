"""Panels, which are many short sequences, and the states' shares at each of their waves."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np

from latentia.core.tree import Array
from latentia.data.dates import for_user, on_the_clock
from latentia.data.inputs import Inputs
from latentia.data.sequences import FIRST
from latentia.data.table import Table, spelt
from latentia.models.discrete.posterior import shares_of
from latentia.models.discrete.structure import DiscreteStructure
from latentia.models.hmm.chain import steps_in

FEWEST_SEQUENCES, MOST_STEPS = 20, 20  # of a panel, and of its average sequence
MOST_TIMES = 50  # with more, the times are each person's own, and mark no common waves


class Waves(TypedDict):
    """As a summary shows them, and a file holds them."""

    heading: str
    labels: list[str]
    n: np.ndarray
    """The sequences that were seen at each. A sampling weight counts as one."""
    shares: np.ndarray
    """(waves, states)"""


class _Sums(NamedTuple):
    keys: Array
    """Each line's time or place."""
    lines: Array
    """The sequences that were seen, all of them, and then each state's weight."""

    def merged(self) -> _Sums:
        keys, which = np.unique(self.keys, return_inverse=True)
        return _Sums(keys, np.column_stack([np.bincount(which, own) for own in self.lines.T]))


class WaveSums(NamedTuple):
    """Of the smoothed probabilities, in all the rows."""

    by_place: _Sums
    by_time: _Sums | None
    time: Table | None
    """Any one of the times, for their name and calendar."""

    @classmethod
    def of(cls, structure: DiscreteStructure[Any], inputs: Inputs) -> WaveSums:
        return inputs.fold(partial(_sums, structure), _added, structure.n_jobs)

    @property
    def is_panel(self) -> bool:
        n_sequences = self.by_place.lines[:, 1]
        return _is_panel(n_sequences[0], n_sequences.sum())

    @property
    def _modelled(self) -> _Sums:
        """Without the waves that only supply lags."""
        keys, lines = self.by_time or self.by_place
        is_modelled = lines[:, 2:].any(axis=1)
        return _Sums(keys[is_modelled], lines[is_modelled])

    @property
    def _times(self) -> Table | None:
        if not (self.time and self.by_time):
            return None
        return replace(self.time, blocks=(self._modelled.keys[:, None],), lines=None)

    def waves(self) -> Waves:
        (keys, lines), times = self._modelled, self._times
        return Waves(
            heading=times.label(0) if times else "wave",
            labels=list(map(spelt, on_the_clock(times).as_stored(0) if times else keys)),
            n=lines[:, 0],
            shares=shares_of(lines[:, 2:]),
        )

    def columns(self, names: list[str]) -> dict[str, Any]:
        """Of a frame, for states of these `names`."""
        waves, times = self.waves(), self._times
        shares = {f"share_{name}": own for name, own in zip(names, waves["shares"].T, strict=True)}
        labels = for_user(replace(times, library=None)) if times else self._modelled.keys
        return {"wave": labels, "n": waves["n"], **shares}


def may_be_panel(inputs: Inputs) -> bool:
    """Without a pass over a scan, whose sample tells only roughly."""
    weights, is_first = inputs.table.weights, inputs.marks() == FIRST
    n_sequences = is_first.sum() if weights is None else weights @ is_first
    if inputs.table.weighting.is_sampling:
        return bool(inputs.is_sample or _is_panel(is_first.sum(), len(is_first)))
    return _is_panel(n_sequences * (1 + inputs.is_sample), inputs.table.total)


def _is_panel(n_sequences: float, n_steps: float) -> bool:
    return bool(n_sequences >= FEWEST_SEQUENCES and n_steps <= MOST_STEPS * n_sequences)


def _sums(structure: DiscreteStructure[Any], inputs: Inputs) -> WaveSums:
    table = inputs.table
    is_once = table.weights is None or table.weighting.is_sampling
    copies = np.ones(table.n_rows) if is_once else np.asarray(table.weights)
    seen = copies * structure.informative(inputs)
    modelled = structure.lagged(inputs).table.weights
    chances = structure.probabilities(inputs) * (1 if modelled is None else modelled[:, None])
    lines = np.column_stack([seen, copies, chances])
    places = 1 + steps_in(inputs.marks())
    time = inputs.time
    by_time = _Sums(time.as_stored(0), lines).merged() if time else None
    return WaveSums(_Sums(places, lines).merged(), _if_few(by_time), time and time.take(slice(1)))


def _if_few(by_time: _Sums | None) -> _Sums | None:
    return by_time if by_time and len(by_time.keys) <= MOST_TIMES else None


def _added(left: WaveSums, right: WaveSums) -> WaveSums:
    def joined(*both: _Sums) -> _Sums:
        return _Sums(*map(np.concatenate, zip(*both, strict=True))).merged()

    by_time = left.by_time and right.by_time and joined(left.by_time, right.by_time)
    return WaveSums(joined(left.by_place, right.by_place), _if_few(by_time), left.time)


def checked_waves(waves: Waves, n_states: int) -> Waves:
    size = len(waves["labels"])
    if (waves["n"].shape, waves["shares"].shape) != ((size,), (size, n_states)):
        raise ValueError("its waves have the wrong shapes")
    return waves
