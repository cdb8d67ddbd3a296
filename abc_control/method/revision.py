"""A log after an edit, as a belief needs it to value its corpus again."""

from dataclasses import dataclass
from functools import cached_property

from abc_control.corpus.dataset import Dataset
from abc_control.encoder.model import Encoder
from abc_control.solvers.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Revision:
    """The rows that stay, and any new ones.

    Attributes:
        encoder: The model's own, without any statistic of the rows that left.
        origins: (n_rows,) each row's number in the model; -1 for a new one.
        labels: (n_rows,) the case that each row stays in; -1 where it needs one.
        held_out, folds, episode_weights, step_weights: As a ``Model``'s.
        rescales: Whether rewards left or changed, so that their scale must be measured again.
        retrains: Whether what is pursued changed, so that networks which learned it are outdated.
    """

    data: Dataset
    encoder: Encoder
    origins: Ints
    labels: Ints
    held_out: Bools
    folds: Ints | None
    episode_weights: Floats
    step_weights: Floats | None
    rescales: bool
    retrains: bool

    @cached_property
    def counts(self) -> Floats:
        """(n_rows,) how much each row counts; 0 if it is no case."""
        return row_counts(self.data, self.episode_weights, self.step_weights)


def row_counts(data: Dataset, episode_weights: Floats, step_weights: Floats | None) -> Floats:
    counts = episode_weights[data.episodes] * data.counts
    return counts if step_weights is None else counts * step_weights
