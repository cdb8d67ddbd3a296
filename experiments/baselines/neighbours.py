"""Nearest neighbours: our pipeline, with equal weights on the k nearest cases in place of the hull.

Candidates, self-consistent values and the calibrated threshold all stay, so a difference in
results is the hull's doing.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from abc_control.beliefs.dynamics.model import fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.corpus.cases import Cases
from abc_control.method.model import Model
from abc_control.method.search import Search
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.hull import Hull
from abc_control.solvers.neighbors import nearest


@dataclass(frozen=True, eq=False)
class NearestCases(Cases):
    """Cases whose "hull" is the plain mean of the nearest. Its residual is that mean's distance."""

    def decompose(
        self,
        queries: Floats,
        groups: Ints,
        skip: Ints,
        n_neighbors: int,
        follows: Bools | None = None,
    ) -> Hull:
        k = min(n_neighbors, len(self))
        found, distances = nearest(self._belief_index, queries, k, groups, skip)
        present = found >= 0
        weights = present / np.maximum(present.sum(axis=1, keepdims=True), 1)
        blends = np.einsum("qk,qkd->qd", weights, self.beliefs[found])
        residuals = np.where(present[:, 0], np.linalg.norm(blends - queries, axis=1), np.inf)
        spreads = np.sum(weights * np.where(present, distances, 0.0) ** 2, axis=1)
        return Hull(found, weights, residuals, spreads)


def as_nearest(cases: Cases) -> NearestCases:
    return NearestCases(*(getattr(cases, field.name) for field in fields(Cases)))


class _Rows(EncodedRows):
    def pooled(self, counts: Floats, radius: float) -> Search:
        search = super().pooled(counts, radius)
        return replace(search, cases=as_nearest(search.cases))

    def neighbourhoods(self) -> list[int]:
        return [self.config.n_neighbors]


def with_neighbours(model: Model, k: int) -> Model:
    """Refit everything but the encoder, on the ``k`` nearest cases."""
    search = model.search
    rows = _Rows(search.data, search.encoder, replace(search.config, n_neighbors=k))
    return fit_corpus(rows, model.held_out, False)
