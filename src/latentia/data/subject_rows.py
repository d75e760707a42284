"""Subjects as the engine sees them: each is one row, which may carry the rows that it is made of.

So weights, labels, covariates, samples and resamples are by subject, with no code of their own.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from latentia.core.tree import Array
from latentia.data.batches import Batch, MemberBatch, Role, Roles, padded
from latentia.data.rows import Rows
from latentia.data.subjects import Grouping
from latentia.data.table import Members, Table

SHARED: tuple[Role, ...] = "covariates", "zeros", "labels"


class SubjectRows(Rows):
    def _read(self, rows: slice) -> Batch:
        batch = super()._read(rows)
        if self.table.members is None:
            return batch
        table, bounds, roles = self.table.members.take(rows)
        sizes = np.diff(bounds)
        weighted = replace(table, weights=batch.weights[0, : batch.n_rows].repeat(sizes))
        own = Rows(weighted, padded, roles, reused=False).block()
        return replace(batch, members=MemberBatch(own, bounds))


def by_subject(
    rows: Rows, grouping: Grouping, length: int, reduced: Array | None, reused: bool
) -> SubjectRows:
    """Each is its `reduced` cells, or else the means of its rows, by which it is sampled.

    `length` is that of a batch, in subjects.
    """
    table, roles = rows.table, dict[Role, range]()
    lines = [_means(table, rows.roles, grouping) if reduced is None else reduced]
    end = len(lines[0])
    for role in filter(rows.roles.__contains__, SHARED):
        own = [_of_subjects(role, table.column(j), grouping) for j in rows.roles[role]]
        lines.append(np.array(own))
        roles[role] = range(end, end := end + len(own))
    weights = None if table.weights is None else table.weights[grouping.firsts]
    members = None
    if reduced is None:
        in_order = table.take(np.argsort(grouping.codes, stable=True))
        members = Members(in_order, np.r_[0, grouping.sizes.cumsum()], rows.roles)
    first = table.take(grouping.firsts)
    subjects = Table(
        tuple(own.T for own in lines), None, first.lines, first.line_noun, weights=weights,
        files=table.files, weighting=table.weighting, members=members,
    )  # fmt: skip
    return SubjectRows(subjects, partial(_even_length, length), roles, reused=reused)


def _even_length(most: int, n_subjects: int) -> int:
    return padded(-(-n_subjects // -(-n_subjects // most)))


def _means(table: Table, roles: Roles, grouping: Grouping) -> Array:
    width = min((run.start for run in roles.values()), default=table.n_columns)
    means = [grouping.sizes.astype(float)]
    for cells in map(table.column, range(width)):
        is_seen = np.isfinite(cells)
        means.append(
            grouping.totals(np.where(is_seen, cells, 0)) / grouping.totals(is_seen).clip(1)
        )
    return np.array(means)


def _of_subjects(role: Role, values: Array, grouping: Grouping) -> Array:
    if role == "zeros":  # the zero component gives only subjects whose every row is 0
        return np.asarray(grouping.totals(1 - values) == 0, float)
    return grouping.shared(values, "A label") if role == "labels" else values[grouping.firsts]


def standardiser(table: Table) -> Array:
    """See `Rows.standardiser`."""
    values = table.read(slice(None, None, 1 + table.n_rows // 10_000))
    values = np.nan_to_num(values)
    spread = values.std(axis=1)
    is_varied = spread > 1e-9 * np.abs(values).max(axis=1)
    return np.stack([values.mean(axis=1), is_varied / np.maximum(spread, 1e-150)])
