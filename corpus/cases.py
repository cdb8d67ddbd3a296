"""The corpus: logged rows pooled into cases, and the search among them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from abc_control.corpus import _case_kernel
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull, decompose_over
from abc_control.solvers.neighbors import Forest, build_forest, cover, nearest

TOLERANCE = 1e-7
"""Beliefs have a total variance of 1. Distances under this are rounding, and count as zero."""
_LEAST_RADIUS = 0.01  # a cohort of equal rows has none
_NO_RADII, NO_OTHERS = np.empty(0), np.empty(0, np.int64)
_NO_LIMITS = np.empty((0, 2))


class Appraisal(NamedTuple):
    """What some blends of cases say of a quantity.

    Attributes:
        blends: Σ weight × the case's mean.
        uncertainties: Σ weight / √(rows of the case).
        errors: The standard error of each blend's difference from the one it is compared with.
        scatters: The same, from the scatter within the cases alone.
    """

    blends: Floats
    uncertainties: Floats
    errors: Floats
    scatters: Floats


@dataclass(frozen=True, eq=False)
class Cases:
    """Rows with the same belief, or nearly, as one case each.

    A search takes ``skip``: for each query, a half-open range of rows that it may not cite. A case
    with other rows too stays available, and stands for those alone.

    Attributes:
        members: (n_members,) rows of the log, case by case, and ascending within a case.
        bounds: (n_cases + 1,) case ``c`` has ``members[bounds[c]:bounds[c + 1]]``.
        counts: (n_members,) how much each row counts: its episode's weight.
        beliefs: (n_cases, belief_dim) the mean belief of its rows, their actions included.
        situations: Like ``beliefs``, for the histories alone.
        groups: (n_cases,) a query meets only the cases of its group: those with its action.
        n_groups: The number of discrete actions, or 1 where cases are not kept apart.
        radii: (n_cases,) of cohorts, the root mean square distance of their rows' beliefs.
    """

    members: Ints
    bounds: Ints
    counts: Floats
    beliefs: Floats
    situations: Floats
    groups: Ints
    n_groups: int
    radii: Floats | None = None

    @classmethod
    def pool(
        cls,
        beliefs: Floats,
        situations: Floats,
        groups: Ints,
        n_groups: int,
        counts: Floats,
        radius: float,
    ) -> Cases:
        """Pool the rows whose count is positive. Every array has one entry per row of the log."""
        rows, labels = np.flatnonzero(counts > 0), np.full(len(counts), -1)
        labels[rows] = cover(beliefs[rows], groups[rows], n_groups, max(radius, TOLERANCE / 10))
        return cls.of(labels, beliefs, situations, groups, n_groups, counts)

    @classmethod
    def of(
        cls,
        labels: Ints,
        beliefs: Floats,
        situations: Floats,
        groups: Ints,
        n_groups: int,
        counts: Floats,
    ) -> Cases:
        """Make one case of the rows with each label from 0 up."""
        rows = np.flatnonzero(labels >= 0)
        leaders = labels[rows]
        order = np.argsort(leaders, kind="stable")
        members = rows[order]
        starts = np.flatnonzero(np.diff(leaders[order], prepend=-1))
        weights = counts[members][:, None]
        centres = (
            np.add.reduceat(weights * part[members], starts) / np.add.reduceat(weights, starts)
            for part in (beliefs, situations)
        )
        bounds = np.append(starts, len(members))
        return cls(
            members, bounds, counts[members], next(centres), next(centres),
            groups[members[starts]], n_groups,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.beliefs)

    def decompose(
        self,
        queries: Floats,
        groups: Ints,
        skip: Ints,
        n_neighbors: int,
        follows: Bools | None = None,
    ) -> Hull:
        """The minimal hull of each query among the nearest cases of its group.

        A case with the very same belief needs no other.
        """
        k = min(n_neighbors, len(self))
        found, _ = nearest(self._belief_index, queries, k, groups, skip, alone=TOLERANCE)
        return decompose_over(queries, self.beliefs, found, follows)

    def widen(self, hull: Hull, share: float) -> Hull:
        """Make a hull's residuals at least this share of the distance to its cases.

        Far cases on all sides can blend to a belief exactly, and none be like it. Cohorts stand
        for regions, so distances to them are in units of their own radii.
        """
        radii = _NO_RADII if self.radii is None else self.radii
        _case_kernel.widen(
            hull.support, hull.weights, hull.spreads, float(share), TOLERANCE, radii, _LEAST_RADIUS,
            hull.residuals,
        )  # fmt: skip
        return hull

    def closest(self, queries: Floats, groups: Ints) -> tuple[Ints, Floats]:
        """The nearest case of each query's group, and its distance."""
        found, distances = nearest(self._belief_index, queries, 1, groups)
        return found[:, 0], distances[:, 0]

    def similar(self, situations: Floats, skip: Ints, k: int) -> tuple[Ints, Floats]:
        """The cases with the nearest histories, whatever their action, and their distances."""
        return nearest(self._situation_index, situations, min(k, len(self)), None, skip)

    def with_radii(self, beliefs: Floats) -> Cases:
        """These cases as cohorts, given the belief of each row of the log.

        A cohort of one row has no spread to measure, so none has under half the median radius.
        """
        squares = np.sum((beliefs[self.members] - self.beliefs[self.owners]) ** 2, axis=1)
        totals = np.bincount(self.owners, self.counts * squares)
        radii = np.sqrt(totals / np.bincount(self.owners, self.counts))
        return replace(self, radii=np.maximum(radii, np.median(radii) / 2))

    @property
    def owners(self) -> Ints:
        """(n_members,) each one's case."""
        return np.repeat(np.arange(len(self)), np.diff(self.bounds))

    def shrink(self) -> None:
        """Free the tree behind :meth:`similar`, until it is next needed."""
        vars(self).pop("_situation_index", None)

    def rows(self, case: int, skip: Ints) -> tuple[Ints, Floats]:
        """A case's rows outside one (2,) range, and their counts."""
        at = slice(self.bounds[case], self.bounds[case + 1])
        rows = self.members[at]
        if rows[-1] < skip[0] or rows[0] >= skip[1]:
            return rows, self.counts[at]
        kept = (rows < skip[0]) | (rows >= skip[1])
        return rows[kept], self.counts[at][kept]

    def first_rows(self, cases: Ints, skip: Ints) -> Ints:
        """Each case's first row outside its (n, 2) ``skip``."""
        places = self.bounds[cases]
        skipped = (self.members[places] >= skip[:, 0]) & (self.members[places] < skip[:, 1])
        places[skipped] = self.terms(cases[skipped, None], skip[skipped])[0][:, 0, 1] + 1
        return self.members[places]

    def running_sums(self, per_row: Floats) -> Floats:
        """(n_members + 1,) sums of count × ``per_row``, restarting at each case, then a zero."""
        return self._running(per_row.take(self.members))

    def running_moments(self, per_row: Floats) -> tuple[Floats, Floats]:
        """:meth:`running_sums` of a quantity, and of its square."""
        per_member = per_row.take(self.members)
        return self._running(per_member), self._running(np.square(per_member, out=per_member))

    def terms(self, cases: Ints, skip: Ints) -> tuple[Ints, Floats]:
        """Say where to read the sums of (n, k) cases without the rows in each (n, 2) ``skip``.

        Returns:
            (n, k, 3) positions in :meth:`running_sums`. The sum is first − second + third: the
            whole case, up to the end of the skipped rows, and up to their start. Then the (n, k)
            total count of those rows, which is 0 for a case of -1.
        """
        found = np.empty((*cases.shape, 3), np.int64), np.empty(cases.shape)
        asked = np.ascontiguousarray(cases), np.ascontiguousarray(skip)
        _case_kernel.locate(self.members, self.bounds, self.running_counts, *asked, *found)
        return found

    def blend(self, hull: Hull, skip: Ints, sums: Floats) -> Floats:
        """Σ weight × the case's mean of a quantity, given its :meth:`running_sums`."""
        return self.appraise(hull, skip, sums, sums).blends

    def uncertainty(self, hull: Hull, skip: Ints) -> Floats:
        """Σ weight / √(rows of the case): a bound on a blend's standard error, over one row's."""
        return self.appraise(hull, skip, self.running_counts, self.running_counts).uncertainties

    def appraise(
        self,
        hull: Hull,
        skip: Ints,
        sums: Floats,
        squares: Floats,
        others: Ints = NO_OTHERS,
        noise: float = 0.0,
        limits: Floats = _NO_LIMITS,
    ) -> Appraisal:
        """Blend a quantity. Only blends that have ``others`` get errors.

        Args:
            others: The position of the blend that each is compared with, which has its ``skip``.
            sums, squares: The :meth:`running_sums` of a quantity and of its square.
            noise: Its usual standard deviation within a case, which small cases lean on.
            limits: (n, 2) the least and the most that a case's mean counts as, in each blend.
        """
        figures = np.empty((4, len(skip)))
        _case_kernel.appraise(
            self.members, self.bounds, self.running_counts, sums, squares, float(noise),
            hull.support, hull.weights, np.ascontiguousarray(skip), others, limits, figures,
        )  # fmt: skip
        return Appraisal(*figures)

    def compare(
        self,
        hull: Hull,
        skip: Ints,
        observations: Floats,
        features: Ints,
        labelled: Bools,
        presents: Floats,
        owners: Ints,
    ) -> Floats:
        """Set the rows of each blend against ``presents[owners[i]]``, in some features.

        Returns:
            (3, n, len(features)) the weight of the rows that can be compared, and the weighted
            sums of their differences and of the squares. Another label differs by 1.
        """
        moments = np.zeros((3, len(skip), len(features)))
        _case_kernel.compare(
            self.members, self.bounds, observations, features, labelled, presents,
            np.ascontiguousarray(owners), hull.support, hull.weights, np.ascontiguousarray(skip),
            moments,
        )  # fmt: skip
        return moments

    @cached_property
    def running_counts(self) -> Floats:
        return self._running(1.0)

    def _running(self, per_member: Floats | float) -> Floats:
        sums = np.zeros(len(self.members) + 1)
        np.multiply(self.counts, per_member, out=sums[:-1])
        _case_kernel.accumulate(self.bounds, sums)
        return sums

    @property
    def _spans(self) -> Ints:
        return np.column_stack([self.members[self.bounds[:-1]], self.members[self.bounds[1:] - 1]])

    @cached_property
    def _belief_index(self) -> Forest:
        return build_forest(self.beliefs, self.groups, self.n_groups, self._spans)

    @cached_property
    def _situation_index(self) -> Forest:
        return build_forest(self.situations, spans=self._spans)
