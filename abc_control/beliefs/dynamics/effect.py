"""The dynamics belief's test of effect: did rows do better where their action's cases did?"""

import math

import numpy as np

from abc_control.beliefs.dynamics.precedents import Precedents
from abc_control.common.constants import PLAIN
from abc_control.encoder.windows import with_actions
from abc_control.method import effects, splits
from abc_control.method.model import Model
from abc_control.solvers.arrays import Bools, Floats, Ints

_FIRST_ROWS = 8000
_N_DRAWS, _CHUNK = 4, 1024


def effect_of(model: Model) -> float:
    data, seed = model.search.data, model.search.config.seed
    if model.calibration.predictable and (found := _on_next_step(model)) >= PLAIN:
        return found
    usable = data.acted & _unlearned(model)
    for most in (_FIRST_ROWS, effects.MOST_TESTED):
        rows = splits.sample_of(usable, most, seed)
        mutual = len(rows) / data.acted.sum()  # two rows that cite each other count twice
        found = effects.weighted_statistic(model, rows, _by_cases(model, rows)) / math.sqrt(
            1 + mutual
        )
        if found >= PLAIN or len(rows) == usable.sum():
            break
    return found


def _on_next_step(model: Model) -> float:
    """Whether held-out rows' own actions predict their next steps better than a precedent's does.

    In a predictable system, a few episodes show that plainly, long before their returns do.
    """
    search, data, encoder = model.search, model.search.data, model.search.encoder
    rows = splits.sample_of(data.acted & model.held_out & ~data.last, _CHUNK, search.config.seed)
    if len(rows) < 2:
        return 0.0
    windows = encoder.windows(data.observations, data.actions, data.steps)
    precedents = Precedents(model, windows.at(rows), splits.own_rows(data, rows))
    others = precedents.draws(1, np.random.default_rng(search.config.seed))[:, 0]
    own, other = (
        np.abs(encoder.predict_next(seen) - windows.inputs[rows + 1]).sum(axis=1)
        for seen in (windows.logged(rows), with_actions(encoder.scaler, windows.at(rows), others))
    )
    wins = np.sign(other - own)
    return float(wins.sum() / np.sqrt(np.abs(wins).sum() or 1.0))


def _unlearned(model: Model) -> Bools:
    """(n_rows,) the rows that the encoder cannot have put beside others with the same luck.

    It did not train on them, or their neighbours are equal rows. An edit may leave none; then all.
    In a predictable system there is little luck to learn, and a small log needs every row.
    """
    every = model.search.encoder.fixed or model.calibration.predictable
    cases, rows = model.search.cases, model.held_out | every
    if model.calibration.pool_radius == 0:
        rows[cases.members[np.diff(cases.bounds)[cases.owners] > 1]] = True
    return rows if (rows & model.search.data.acted).sum() > 1 else ~np.zeros_like(rows)


def _by_cases(model: Model, rows: Ints) -> Floats:
    """(n, 1) how the logged action ranks among its precedents' × its row's unexpected value.

    Both are bounded, or a few crashes would drown every other row. Each has its own draws of
    precedents, or the noise that they shared would pass for an effect.
    """
    search, data = model.search, model.search.data
    assert model.values is not None
    assert model.value_sums is not None
    every = search.encoder.windows(data.observations, data.actions, data.steps)
    rng, sums = np.random.default_rng(search.config.seed), model.value_sums

    def valued(rows: Ints, skip: Ints) -> Floats:
        windows = every.at(rows)
        draws = Precedents(model, windows, skip).draws(2 * _N_DRAWS, rng)
        actions = np.hstack([data.actions[rows, None], draws]).reshape(-1, draws.shape[2])
        owners = np.repeat(np.arange(len(rows)), 1 + 2 * _N_DRAWS)
        weighed = search.weigh(windows, skip, owners, actions, model.n_neighbors)
        values = search.cases.blend(weighed.hull, weighed.skip, sums)
        return np.where(np.isfinite(weighed.hull.residuals), values, np.nan).reshape(len(rows), -1)

    n_chunks = len(rows) // _CHUNK + 1
    chunks = (np.array_split(part, n_chunks) for part in (rows, splits.own_rows(data, rows)))
    values = np.vstack(list(map(valued, *chunks)))
    rivals, others = np.hsplit(values[:, 1:], 2)
    scale = model.calibration.return_scale
    ranks = np.sign(np.round((values[:, :1] - rivals) / scale, 9)).mean(axis=1)
    surprises = np.nan_to_num(np.round((model.values[rows] - others.mean(axis=1)) / scale, 9))
    return (ranks * np.tanh(surprises / (np.abs(surprises).mean() or 1.0)))[:, None]
