"""A controller whose choice at 0.1 climbs with epsilon: better actions were logged further away."""

from dataclasses import replace
from functools import cache

from toy_logs import TABLE, table_controller


@cache
def controller():
    episodes = [[(0, 0, 0.0)], [(1, 1, 5.0)], [(3, 2, 50.0)]] * 4
    return table_controller(
        episodes, replace(TABLE, residual_penalty=0, epsilon=0.3, distance_weight=0)
    )
