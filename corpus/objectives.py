"""What a controller is after. This is the one place that derives it from a log."""

from enum import Enum

import numpy as np

from abc_control.corpus.dataset import Dataset
from abc_control.solvers.arrays import Floats, Ints


class Objective(Enum):
    """Each sets what a hull is taken of, and what scores a candidate.

    Attributes:
        RETURN: The log has rewards. A history and an action are decomposed, among cases with that
            action if it is discrete, and scored by the cases' values.
        LIKELIHOOD: Discrete actions are imitated. The history alone is decomposed, and an action
            is scored by the weight of the cases that took it.
        PROXIMITY: Continuous actions are imitated. A history and an action are decomposed, and the
            least residual wins.
    """

    RETURN = "return"
    LIKELIHOOD = "likelihood"
    PROXIMITY = "proximity"

    @classmethod
    def of(cls, data: Dataset) -> "Objective":
        if data.rewards is not None:
            return cls.RETURN
        return cls.LIKELIHOOD if data.schema.action.discrete else cls.PROXIMITY

    @property
    def rewarded(self) -> bool:
        return self is Objective.RETURN

    @property
    def votes(self) -> bool:
        """Whether a history's candidates share one hull, whose cases vote."""
        return self is Objective.LIKELIHOOD


def action_groups(data: Dataset, actions: Floats) -> tuple[Ints, int]:
    """The group of cases that each stored action meets, and the number of groups."""
    if (n_labels := data.schema.action.n_labels) and Objective.of(data).rewarded:
        return np.fmax(actions[:, 0], 0).astype(np.int64), n_labels
    return np.zeros(len(actions), np.int64), 1
