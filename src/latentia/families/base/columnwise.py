"""Families whose columns are independent given the component, each by one `Distribution`.

Every parameter is (components, columns).
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from latentia.core.constraints import angle, real
from latentia.core.protocols import Parameterisation
from latentia.core.tree import Array, Tree
from latentia.data.batches import Batch
from latentia.data.entries import Entries
from latentia.errors import Infeasible
from latentia.families.base import collapse
from latentia.families.base.distribution import Distribution, ExponentialDistribution
from latentia.families.base.family import LEAST_COUNT, Evaluation, Family, Pairs, standardised
from latentia.families.base.forms import Diagonal, Matrix
from latentia.families.base.parameterisations import limited_jump, moved_quadratic, newton_step
from latentia.families.base.simplexes import unstuck
from latentia.families.base.special import HUGE
from latentia.families.base.widths import LOPSIDED, MOST_ROUNDS, Widths, crossing, measured

DIFFERENCE = 1e-4  # of a parameter's unit
LONGEST_STEP = 2.0  # units
LOG_REACH = 100.0  # how far a logarithm may stray in one climb, so that nothing underflows to 0
AGREED = 0.1  # of the scores' mean square that is their mean's. It is 0 at a sound maximum.
SPARE_VALUES = np.array([1.0, 0.0, 0.5, -1.0])


@dataclass(frozen=True)
class Columnwise(Family):
    distribution: Distribution
    floor: Array
    """The variance of each column's rounding."""
    ends: Array
    """Each column's least value, and then its greatest."""
    limits: Mapping[str, tuple[Any, Any]]
    fixed: Tree = field(default_factory=dict)
    """Fixed parameters, with NaN where they are free."""

    @property
    def names(self) -> list[str]:
        return list(self.distribution.constraints)

    @property
    def rows_needed(self) -> int:
        return len(self.names)

    @property
    def step_cost(self) -> float:
        return 300.0 * len(self.floor) * len(self.names) ** 2

    def n_parameters(self, n_components: int) -> int:
        return int(self.is_free(n_components).sum())

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        return dict.fromkeys(self.names, (n_components, n_columns))

    def is_free(self, n_components: int) -> Array:
        """(components, columns, parameters)"""
        free = np.full((n_components, len(self.floor)), np.nan)
        return np.stack([np.isnan(self.fixed.get(name, free)) for name in self.names], axis=-1)

    def is_log(self) -> Array:
        """For each parameter, whether its free coordinate has no units, as a log or a logit."""
        return np.array([c is not real for c in self.distribution.constraints.values()])

    def own(self, params: Tree) -> Tree:
        return {name: params[name] for name in self.names}

    def to_free(self, params: Tree) -> Array:
        """(…, components, columns, parameters)"""
        pairs = self.distribution.constraints.items()
        return np.stack([c.to_free(params[n]).reshape(params[n].shape) for n, c in pairs], axis=-1)

    def from_free(self, free: Array) -> Tree:
        pairs = enumerate(self.distribution.constraints.items())
        return {name: c.from_free(free[..., i], free.shape[:-1]) for i, (name, c) in pairs}

    def _log_densities(self, params: Tree, values: Array) -> Array:
        with np.errstate(all="ignore"):
            logs = self.distribution.log_density(
                values, **{name: params[name][..., None] for name in self.names}
            )
            return np.asarray(np.clip(np.fmax(logs, -1e100), None, 1e100))

    def limited(self, params: Tree) -> Tree:
        """The parameters, clipped to the limits, and with any fixed values put in."""
        params = params | {name: params[name].clip(*ends) for name, ends in self.limits.items()}
        return params | {n: np.where(np.isnan(v), params[n], v) for n, v in self.fixed.items()}

    def guessed(self, mean: Array, variance: Array) -> Tree:
        guess = self.distribution.guess(mean, variance)
        return self.limited({name: guess[name] + np.zeros(mean.shape) for name in self.names})

    def widths(self, params: Tree, rough: bool = False) -> Widths:
        law = self.distribution
        with np.errstate(all="ignore"):
            return law._widths(self.own(params)) or measured(
                partial(self._log_densities, params), law.allows, self.ends, self.floor, rough
            )

    def clearance(self, params: Tree) -> Array:
        """The log of the narrowest variance over the floor."""
        narrowest = self.widths(params, rough=True).narrowest
        return np.asarray(np.log(narrowest.clip(1e-300, 1e300) / self.floor))

    def settled(self, params: Tree) -> Tree:
        """Within the limits, and widened to the floor, towards a guess with the same centre."""
        params = self.limited(params)
        if self.distribution.discrete:
            return params
        for margin in 1, collapse.THIN:  # since a guess may be narrower than it was asked to be
            centre, variance, narrowest = self.widths(params, rough=True)
            if not (is_narrow := narrowest < self.floor * (1 - 1e-9)).any():
                break
            with np.errstate(all="ignore"):
                wide = self.guessed(centre, np.maximum(variance, margin * self.floor * (1 + 1e-9)))
                params = self._towards(params, wide, is_narrow)
        return params

    def _towards(self, params: Tree, wide: Tree, is_narrow: Array) -> Tree:
        here = self.to_free(params)
        line = np.where(is_narrow[..., None], self.to_free(wide) - here, 0)

        def along(share: Array) -> Tree:
            return self.from_free(here + share[..., None] * line)

        share = crossing(lambda share: self.clearance(along(share)), self.clearance(params))
        moved = {name: np.where(share > 0, v, params[name]) for name, v in along(share).items()}
        return self.limited(moved)

    def spreads(self, params: Tree) -> tuple[Array, Array]:
        """The variances, and which of them have collapsed as far as they can."""
        centre, variance, narrowest = self.widths(params)
        least = np.broadcast_to(self.floor, variance.shape)
        pairs = ((params[name], *ends) for name, ends in self.limits.items())
        if any(((v < 3 * low) | (3 * v > high)).any() for v, low, high in pairs):
            # A limit may have stopped it before the floor did.
            with np.errstate(all="ignore"):
                finer, sharpest, wider = (
                    self.unfixed().guessed(centre, own)
                    for own in (least / 2, least, collapse.THIN * variance)
                )
            is_held = np.all([sharpest[name] == finer[name] for name in self.names], axis=0)
            is_held &= np.any([sharpest[name] != wider[name] for name in self.names], axis=0)
            if is_held.any():
                least = np.where(is_held, np.fmax(self.widths(sharpest).narrowest, least), least)
        is_flat = (narrowest < collapse.ON_FLOOR * least) & (variance < LOPSIDED * least)
        if self.fixed:  # only a fixed spread can stay below the floor, and that is no collapse
            is_flat &= narrowest > self.floor / collapse.ON_FLOOR
        return np.clip(variance, np.where(is_flat, 1, LOPSIDED) * self.floor, 1e250), is_flat

    def parameterisation(self, params: Tree) -> Parameterisation:
        return _ColumnParameterisation(self, params)

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        """Q's gradient and curvature along `to_free`."""
        raise NotImplementedError

    def coordinates(self, batch: Batch) -> Iterator[Array]:
        """The rows, on scales where a component's spread depends less on its mean."""
        x = batch.filled()
        if angle in self.distribution.constraints.values():
            yield np.concatenate([np.cos(x), np.sin(x)]) * 2**0.5
        elif x.min() < 0:
            yield standardised(x, batch)
        else:
            yield standardised(np.sqrt(x), batch)
            yield standardised(
                np.log(
                    np.maximum(
                        x,
                        0.5
                        if self.distribution.discrete
                        else np.sqrt(self.floor)[:, None] * (x == 0),
                    )
                ),
                batch,
            )

    def duplicates(self, params: Tree) -> Pairs:
        return collapse.duplicates(
            Diagonal(),
            {
                "means": self.to_free(params).reshape(len(params[self.names[0]]), -1),
                "covariances": self._units(params) ** 2,
            },
        )

    def _units(self, params: Tree) -> Array:
        means, variances = self.distribution.moments(**self.own(params))
        return np.asarray(
            np.minimum(np.sqrt(variances) / (np.abs(means) + 1e-300), 1).repeat(
                len(self.names), axis=-1
            )
        )

    def spurious_gain(self, params: Tree, shares: Array, n_rows: Array) -> Array:
        if self.distribution.discrete:
            return np.where(n_rows < 0.5, 0.0, np.nan)
        variances, is_flat = self.spreads(params)
        floors = np.where(is_flat, variances, self.floor)
        spreads = {"covariances": variances, "whiteners": variances**-0.5}
        degeneracy = collapse.examine(
            Diagonal(), floors, 0, self.rows_needed, spreads, shares, n_rows
        )
        return degeneracy.spurious_gain


class _Features(NamedTuple):
    lines: Array
    """For each column whether it is seen, then each feature of each column, with 0 if not."""
    base: Array | None
    """Of the columns that are not huge."""
    largest: Array


@dataclass(frozen=True)
class ClosedForm(Columnwise):
    """An exponential family with nothing fixed. Both halves of its E-step are matrix products."""

    distribution: ExponentialDistribution

    @property
    def cell_cost(self) -> float:
        return 0.5 + 0.15 * len(self.floor) * (1 + len(self.names))

    def unfixed(self) -> Self:
        return self

    def _features(self, batch: Batch) -> _Features:
        x, base = batch.values, self.distribution.base(batch.values)
        lines = np.concatenate([~np.isnan(x), *self.distribution.features(x)])
        lines = lines if batch.complete else np.nan_to_num(lines, copy=False)
        if base is None:
            return _Features(lines, None, np.zeros(len(x)))
        largest = np.fmax.reduce(x, axis=1, initial=0)
        return _Features(lines, np.nansum(base, axis=0, where=largest[:, None] <= HUGE), largest)

    def _coefficients(self, params: Tree) -> Array:
        return np.stack(self.distribution.natural(**self.own(params)), axis=-2)

    def _accumulate(self, batch: Batch, r: Array) -> Tree:
        sums = r.reshape(-1, r.shape[-1]) @ batch.derived(self._features, "features").lines.T
        return {"count": r.sum(axis=-1), "sums": sums.reshape(*r.shape[:-1], -1, len(self.floor))}

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        lines, base, largest = batch.derived(self._features, "features")
        coefficients = self._coefficients(params)
        is_huge = self.distribution.size(largest, **self.own(params)) > HUGE
        if has_huge := is_huge.any():
            is_huge = np.broadcast_to(is_huge, params[self.names[0]].shape)
            whole, coefficients = coefficients, coefficients * ~is_huge[..., None, :]
        densities = (coefficients.reshape(-1, len(lines)) @ lines).reshape(
            *coefficients.shape[:-2], -1
        )
        for j, x in enumerate(batch.values if has_huge else ()):
            if (chosen := is_huge[..., j]).any():
                own = {name: params[name][..., j][chosen, None] for name in self.names}
                terms = whole[..., j][chosen] @ lines[j :: len(largest)]
                logs = self.distribution.completed(terms, x, own)
                densities[chosen] += logs if batch.complete else np.where(np.isnan(x), 0, logs)
        return Evaluation(densities, lambda r: self._accumulate(batch, r), base)

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        seen, *sums = np.moveaxis(statistics["sums"], -2, 0)
        if self.distribution.discrete:
            sums = [unstuck(sums[0], seen * self.distribution.moments(**self.own(params))[0], seen)]
        is_seen = seen > 1e-200
        if is_seen.all():
            return self._solved([total / seen for total in sums])
        anything = self.distribution.features(np.full(seen.shape, 0.5))
        averages = [
            np.where(is_seen, total / np.maximum(seen, 1e-200), a)
            for total, a in zip(sums, anything, strict=True)
        ]
        solved = self._solved(averages)
        return {
            name: np.where(is_seen, leaf, params.get(name, leaf)) for name, leaf in solved.items()
        }

    def _solved(self, averages: list[Array]) -> Tree:
        solved = self.distribution.solve(averages, self.limits)
        return solved if self.distribution.discrete else self.settled(solved)

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        """Smoothed towards the overall averages, since EM is slow to leave a rate of 0."""
        overall = self._accumulate(batch, batch.weights.mean(axis=0))["sums"] / batch.n_rows
        sums = self._accumulate(batch, responsibilities)["sums"]
        size = np.maximum(overall[1] / (overall[0] + LEAST_COUNT), 1)
        sums += overall * (0.1 / size if self.distribution.discrete else 1e-30)
        return self.m_step({"sums": sums}, dict.fromkeys(self.names, np.ones(1)))

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        free, sums, middle = self.to_free(params), statistics["sums"], self._coefficients(params)
        gradient, curvature = np.empty((2, *free.shape))
        for i, step in enumerate(DIFFERENCE * np.eye(len(self.names))):
            up, down = (
                self._coefficients(self.from_free(free + s)) - middle for s in (step, -step)
            )
            gradient[..., i] = ((up - down) * sums).sum(axis=-2) / (2 * DIFFERENCE)
            curvature[..., i] = np.abs(((up + down) * sums).sum(axis=-2)) / DIFFERENCE**2
        return gradient, np.maximum(curvature, np.abs(gradient)) + LEAST_COUNT


class _Values(NamedTuple):
    """Each column's seen values, without repeats if they are discrete or coarsely rounded."""

    values: Array
    """(columns, places), with copies in the places that no entry has."""
    entries: Entries


def _is_mostly_repeats(x: Array) -> bool:
    return 2 * len(np.unique(head := x[:200])) < len(head)


def _distinct(x: Array) -> tuple[Array, Array]:
    """As `np.unique` with its inverse, but with no sort of small counts."""
    if 0 <= x.min() <= x.max() < len(x) and ((counts := x.astype(np.intp)) == x).all():
        is_present = np.bincount(counts) > 0
        return np.flatnonzero(is_present), is_present.cumsum()[counts] - 1
    return np.unique(x, return_inverse=True)


@dataclass(frozen=True)
class Scoring(Columnwise):
    """Any distribution. Its M-step is one step of scoring, by differences of its log-density.

    The leaf "units" is about the standard error that one row would give each parameter.
    """

    @property
    def overshoots(self) -> bool:
        return True

    @property
    def cell_cost(self) -> float:
        return len(self.floor) * (2.0 if self.distribution.discrete else 20.0 * len(self.names))

    def unfixed(self) -> Self:
        return replace(self, fixed={}) if self.fixed else self

    def shapes(self, n_components: int, n_columns: int) -> dict[str, tuple[int, ...]]:
        units = (n_components, n_columns, len(self.names))
        return super().shapes(n_components, n_columns) | {"units": units}

    def _values(self, batch: Batch) -> _Values:
        lines, codes = [], np.full(batch.values.shape, np.nan)
        for line, own in zip(batch.values, codes, strict=True):
            values = line[seen := ~np.isnan(line)]
            if values.size and (self.distribution.discrete or _is_mostly_repeats(values)):
                values, own[seen] = _distinct(values)
            else:
                own[seen] = np.arange(len(values))
            lines.append(values)
        length = max(1, *map(len, lines))
        # A column with no values needs one too, and a user's density may raise outside its support.
        allowed = SPARE_VALUES[self.distribution.allows(SPARE_VALUES)]
        spare = np.concatenate([*(values[:1] for values in lines), allowed])[:1]
        padded = np.array([np.resize(v if v.size else spare, length) for v in lines], float)
        return _Values(padded, Entries.of_codes(codes, np.full(len(lines), length)))

    def evaluate(self, params: Tree, batch: Batch) -> Evaluation:
        values, entries = batch.derived(self._values, "values")
        logs = self._log_densities(params, values)

        def accumulate(r: Array) -> Tree:
            weights = entries.sum_by_index(r, values.size).reshape(logs.shape)
            scores, bends = self._differences(params, values, logs, weights)
            weighted, seen = scores * weights[..., None, :], weights.sum(axis=-1)
            gradient, information = weighted.sum(axis=-1), weighted @ scores.swapaxes(-1, -2)
            # Tied rows have equal scores, which say nothing of how sharply the likelihood bends.
            squares = information.diagonal(0, -2, -1)
            agree = (gradient**2 > AGREED * seen[..., None] * squares).any(axis=-1, keepdims=True)
            is_blind = agree & (bends > 2 * squares).any(axis=-1, keepdims=True)  # steps diverge
            lacking = is_blind * np.maximum(bends, squares)
            return {
                "count": r.sum(axis=-1),
                "seen": seen,
                "gradient": gradient,
                "information": information + Matrix().from_diagonal(lacking),
            }

        return Evaluation(entries.sum_by_row(logs.reshape(*logs.shape[:-2], -1)), accumulate)

    def _differences(
        self, params: Tree, values: Array, logs: Array, weights: Array
    ) -> tuple[Array, Array]:
        """Each value's score along each free coordinate, and the likelihood's curvature there."""
        free, steps = self.to_free(params), DIFFERENCE * params["units"]
        scores, bends = np.empty((*free.shape, values.shape[1])), np.empty(free.shape)
        middle, seen = np.vecdot(logs, weights), weights.sum(axis=-1, keepdims=True)
        for _ in range(MOST_ROUNDS):
            for i, axis in enumerate(np.eye(len(self.names))):
                up, down = (
                    self._log_densities(self.from_free(free + sign * steps * axis), values)
                    for sign in (1, -1)
                )
                scores[..., i, :] = (up - down) / (2 * steps[..., i, None])
                bends[..., i] = 2 * middle - np.vecdot(up, weights) - np.vecdot(down, weights)
            # The units date from the last plain M-step, and a collapse outruns them.
            is_coarse = (bends > DIFFERENCE * seen) & (steps > 1e-13 * np.abs(free))
            if not is_coarse.any():
                break
            steps = np.where(is_coarse, steps / 16, steps)
        return scores, bends / steps**2

    def m_step(self, statistics: Tree, params: Tree) -> Tree:
        gradient = statistics["gradient"]
        information = statistics["information"]
        units = params["units"]
        free, is_log = self.to_free(params), self.is_log()
        blocked = self.to_free(
            self.limited(self.from_free(free + 1e-6 * units * np.sign(gradient)))
        )
        is_free = np.abs(blocked - free) > 1e-7 * units
        step = newton_step(gradient, information, is_free)
        longest = LONGEST_STEP * np.where(is_log, 1, units)
        # A coordinate with little information must not shorten the others' steps.
        is_long, metric = (np.abs(step) > longest).any(axis=-1, keepdims=True), information
        if is_long.any():
            bends = np.maximum(information.diagonal(0, -2, -1), np.abs(gradient) / longest)
            step = np.where(is_long, gradient / (bends + LEAST_COUNT) * is_free, step)
            metric = np.where(is_long[..., None], Matrix().from_diagonal(bends), information)
        if not self.distribution.discrete:
            step = self._along_floor(params, step, metric, is_free)
        wanted = np.sqrt(
            (statistics["seen"][..., None] + LEAST_COUNT)
            / (information.diagonal(0, -2, -1) + LEAST_COUNT)
        )
        units = np.minimum(wanted.clip(units / 10, units * 10), np.where(is_log, 10, 1e100))
        return {
            **self.settled(self.from_free(free + step)),
            "units": np.maximum(units, 1e-9 * np.abs(free)),
        }

    def _along_floor(self, params: Tree, step: Array, information: Array, is_free: Array) -> Array:
        """The best step on this side of the floor, taken as a plane, and short where it curves.

        If `settled` had to bring it far back, the step might no longer lead uphill.
        """
        free, steps = self.to_free(params), DIFFERENCE * params["units"]

        def clearance(by: Array) -> Array:
            return self.clearance(self.limited(self.from_free(free + by)))

        if not (crosses := clearance(step) < 0).any():
            return step
        axes, here = np.eye(len(self.names)), self.clearance(params)
        rises = [clearance(steps * axis) - clearance(-steps * axis) for axis in axes]
        normal = np.stack(rises, axis=-1) / (2 * steps)
        back = newton_step(normal, information, is_free)
        overshoot = np.maximum(-here - np.vecdot(normal, step), 0) * crosses
        step = step + back * (overshoot / (np.vecdot(normal, back) + 1e-200))[..., None]
        for _ in range(MOST_ROUNDS):
            if not (is_far := clearance(step) < np.minimum(here, 0) - DIFFERENCE**0.5).any():
                break
            step = np.where(is_far[..., None], step / 2, step)
        return np.asarray(step)

    def restate(self, statistics: Tree, params: Tree, anchor: Tree) -> Tree:
        pairs = self.distribution.constraints.items()
        nearest = {name: c.beside(params[name], anchor[name]) for name, c in pairs}
        return moved_quadratic(statistics, self.to_free(nearest) - self.to_free(params))

    def estimate(self, batch: Batch, responsibilities: Array) -> Tree:
        origin = batch.filled()[:, batch.n_rows // 2]
        x = batch.values - origin[:, None]
        powers = np.nan_to_num(np.stack([x * 0 + 1, x, x * x]))
        overall = powers @ batch.weights.mean(axis=0) / batch.n_rows
        # All the rows lend a spread to a component that has too few of its own.
        smoothing = 1e-3 * np.exp(
            -np.minimum(responsibilities @ powers[0].T / batch.weights.max(), 99)
        )
        seen, first, second = (
            responsibilities @ p.T + smoothing * o + 1e-200
            for p, o in zip(powers, overall, strict=True)
        )
        variance = np.maximum(second / seen - (first / seen) ** 2, self.floor)
        if isinstance(self.distribution, ExponentialDistribution):
            closed = ClosedForm(self.distribution, self.floor, self.ends, self.limits)
            params = closed.estimate(batch, responsibilities)
        else:
            params = self.guessed(origin + first / seen, variance)
        return {
            **self.settled(params),
            "units": np.where(self.is_log(), 1.0, np.sqrt(variance)[..., None]),
        }

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        return statistics["gradient"], statistics["information"].diagonal(0, -2, -1) + LEAST_COUNT

    def duplicates(self, params: Tree) -> Pairs:
        """The units can be stale, and far too large for huge counts."""
        pairs, law = super().duplicates(params), self.distribution
        if not (pairs and law.discrete and law.defines("moments")):
            return pairs
        means, variances = law.moments(**self.own(params))
        moments = {"means": means, "covariances": np.maximum(variances, 1)}
        return pairs & collapse.duplicates(Diagonal(), moments)

    def _units(self, params: Tree) -> Array:
        return params["units"].reshape(len(params["units"]), -1)


class _ColumnParameterisation:
    def __init__(self, family: Columnwise, origin: Tree) -> None:
        self._family, self._origin, self._centre = family, origin, family.to_free(origin)
        self._is_free = family.is_free(len(self._centre))
        is_log = np.broadcast_to(family.is_log(), self._centre.shape)
        self._units = np.where(is_log, 1.0, origin.get("units", 1.0))[self._is_free]
        self._most = np.where(is_log, np.abs(self._centre) + LOG_REACH, np.inf)
        # A real parameter's unit dates from the last plain M-step, and may be far too small.
        self.unit_free = is_log[self._is_free]

    def free(self, params: Tree) -> Array:
        pairs = self._family.distribution.constraints.items()
        nearest = {name: c.beside(self._origin[name], params[name]) for name, c in pairs}
        return np.asarray(
            (self._family.to_free(nearest) - self._centre)[self._is_free] / self._units
        )

    def params(self, free: Array, near: Array | None = None) -> Tree:
        if not np.abs(free).max(initial=0) < 1e6:
            raise Infeasible("a parameter out of all proportion")
        moved = self._centre.copy()
        moved[self._is_free] += limited_jump(free, near) * self._units
        params = self._family.settled(self._family.from_free(moved.clip(-self._most, self._most)))
        return params | {name: self._origin[name] for name in self._origin.keys() & {"units"}}

    def slope(self, params: Tree, statistics: Tree) -> tuple[Array, Array]:
        gradient, curvature = self._family.slope(params, statistics)
        return gradient[self._is_free] * self._units, curvature[self._is_free] * self._units**2
