"""Ask whether a candidate's cases are near the present, feature by feature.

A belief mixes the features, so cases can be close in it and far apart in one that matters. This
asks in the log's own columns, of every feature that bears on decisions.
"""

import numpy as np

from abc_control.common.constants import BEARS, FURTHEST, LABEL_SHARE, NEAR_SLACK, NEAR_SPREADS
from abc_control.method.search import Search, Weighed
from abc_control.solvers.arrays import Bools, Floats

_LARGEST = 1e100  # its square is finite


class Nearness:
    """A number is near if the cases' mean lies within two of their own standard deviations of the
    present, plus half one of the log's; but never if it is over two of the log's away. A label is
    near if half of the cases' weight has it or, of over four labels, twice an even share.

    Attributes:
        features: Those that are asked about.
    """

    def __init__(self, search: Search, bearing: Floats) -> None:
        self._search, data = search, search.data
        asked = (bearing[:-2] >= BEARS) & (search.config.distance_weight > 0)
        self.features = np.flatnonzero(asked)
        n_labels = np.array([len(data.schema.features[j].labels or ()) for j in self.features])
        self._labelled, self._scale = n_labels > 0, search.encoder.scaler.scale[self.features]
        self._most_different = 1 - np.minimum(LABEL_SHARE, 2 / np.maximum(n_labels, 1))

    def far(self, weighed: Weighed, presents: Floats) -> Bools:
        """(n_options, len(features)). A feature that either side lacks is not far."""
        presents = presents.clip(-_LARGEST, _LARGEST)
        known, sums, squares = self._search.cases.compare(
            weighed.hull, weighed.skip, self._search.data.observations, self.features,
            self._labelled, presents, weighed.owners,
        )  # fmt: skip
        known += 1e-300
        gaps = np.abs(sums / known)
        spreads = np.sqrt(np.abs(squares / known - gaps * gaps))
        allowed = np.minimum(
            NEAR_SPREADS * spreads + NEAR_SLACK * self._scale, FURTHEST * self._scale
        )
        return gaps > np.where(self._labelled, self._most_different + 1e-9, allowed)
