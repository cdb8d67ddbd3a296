"""Compiled scaling and windows. ``Scaler`` builds the tables, and describes the inputs.

    figures     (n_features, 4) mean, scale, and the least and the greatest familiar value
    places      (n_features, 4) a number's input, or -1; where its labels start in ``flags``;
                how many it has; the input for a gap, or -1
    flags       (n_labels, 2) the inputs that each label sets
    moments     (2, n_action_inputs) mean and scale
    regression  (n_inputs + 2, n_inputs) slopes, offsets and the innovations' scale

Outputs arrive as zeros.
"""

from typing import Any

import numpy as np

from abc_control.corpus.labels import UNSEEN
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.compiling import kernel, step

_CLIP = 1e12  # standard deviations; absurd inputs stay absurd without overflowing
_CLOCK = 12**0.5  # evenly spread steps then have a variance of 1


@kernel
def scale_observations(
    figures: Floats, places: Ints, flags: Ints, stored: Floats, inputs: Floats
) -> None:
    for row in range(len(stored)):
        _observation(figures, places, flags, stored, row, inputs, row)


@kernel
def scale_actions(moments: Floats, discrete: bool, stored: Floats, inputs: Floats) -> None:
    for row in range(len(stored)):
        _action(moments, discrete, stored, row, inputs, row, np.int64(0))


@kernel
def cut(
    figures: Floats,
    places: Ints,
    flags: Ints,
    moments: Floats,
    discrete: bool,
    regression: Floats,
    raw: bool,
    observations: Floats,
    actions: Floats,
    rows: Ints,
    steps: Ints,
    last_step: float,
    tokens: Floats,
    strange: Bools,
) -> None:
    """Write the windows that end at ``rows``, as (n × history, width) tokens.

    A network must not extrapolate. So an unfamiliar number is read as the nearest familiar one,
    and without the innovations of its jump.
    """
    n_inputs, width = len(regression) - 2, tokens.shape[1]
    history, changes = len(tokens) // (len(rows) or 1), np.empty(regression.shape[1])
    believed = np.empty(n_inputs)
    for q in range(len(rows)):
        present, n_missing = q * history, 0
        for c in range(n_inputs):
            believed[c] = 1.0
        depth = steps[q] if steps[q] < history else history - 1
        for lag in range(history):
            row, token = rows[q] - lag, present + lag
            if lag > depth:
                tokens[token, width - 1] = 1.0
                continue
            _observation(figures, places, flags, observations, row, tokens, token)
            for j in range(len(figures)):
                value = observations[row, j]
                missing = (lag == 0) & (value != value)
                n_missing += missing
                below, above = value < figures[j, 2], value > figures[j, 3]
                wild = below | above | (missing & (places[j, 3] < 0))
                strange[q] |= wild
                if wild and places[j, 0] >= 0:
                    nearest = figures[j, 2 if below else 3 if above else 0]
                    tokens[token, places[j, 0]] = _standard(nearest, figures[j, 0], figures[j, 1])
                    believed[places[j, 0]] = 0.0
            if lag:
                _action(moments, discrete, actions, row, tokens, token, n_inputs)
                strange[q] |= discrete & (actions[row, 0] == UNSEEN)
        tokens[present, width - 2] = 1.0
        tokens[present, width - 1] = clock(steps[q], last_step) if last_step else 0.0
        strange[q] |= 0 < n_missing == len(figures)
        for token in range(present if raw else present + depth, present, -1):
            for c in range(n_inputs):
                changes[c] = regression[n_inputs, c]
            for k in range(n_inputs):
                value = tokens[token, k]
                for c in range(n_inputs if value else 0):
                    changes[c] += value * regression[k, c]
            for c in range(n_inputs):
                missed = tokens[token - 1, c] - (tokens[token, c] + changes[c])
                tokens[token, c] = believed[c] * missed / regression[n_inputs + 1, c]


@step
def clock(steps: Any, last_step: float) -> Any:
    """The input for a step's number, or an array of them."""
    return _CLOCK * (np.minimum(steps / last_step, 1.0) - 0.5)


@step
def _standard(value: float, mean: float, scale: float) -> float:
    scaled = (value - mean) / scale
    return _CLIP if scaled > _CLIP else -_CLIP if scaled < -_CLIP else scaled


@step
def _observation(
    figures: Floats, places: Ints, flags: Ints, stored: Floats, row: int, inputs: Floats, at: int
) -> None:
    for j in range(len(figures)):
        value = stored[row, j]
        if value != value:
            if places[j, 3] >= 0:
                inputs[at, places[j, 3]] = 1.0
        elif places[j, 0] >= 0:
            inputs[at, places[j, 0]] = _standard(value, figures[j, 0], figures[j, 1])
        elif 0 <= value < places[j, 2] and value == int(value):
            label = places[j, 1] + int(value)
            inputs[at, flags[label, 0]] = inputs[at, flags[label, 1]] = 1.0


@step
def _action(
    moments: Floats, discrete: bool, stored: Floats, row: int, inputs: Floats, at: int, first: int
) -> None:
    unknown, size = discrete & (stored[row, 0] == UNSEEN), moments.shape[1]
    for c in range(stored.shape[1]):
        unknown |= stored[row, c] != stored[row, c]
    inputs[at, first + size] = unknown
    for c in range(0 if unknown else size):
        value = 1.0 * (stored[row, 0] == c) if discrete else stored[row, c]
        inputs[at, first + c] = _standard(value, moments[0, c], moments[1, c])
