"""Ask whether a log shows that its actions have any effect.

The best of several noisy estimates looks good even where nothing works. So each logged action's
advantage is estimated without its own episode, and centred on what is usually done there. If
actions matter, the rows with larger advantages turn out better than was expected of them.
"""

import math

import numpy as np

from abc_control.corpus.values import lambda_returns
from abc_control.encoder.response import ResponseEncoder, out_of_fold
from abc_control.encoder.returns import Returns
from abc_control.encoder.windows import with_actions
from abc_control.method import splits
from abc_control.method.model import Model
from abc_control.method.precedents import Precedents
from abc_control.solvers.arrays import Bools, Floats, Ints
from abc_control.solvers.statistics import standard_error

_FIRST_ROWS, _MOST_ROWS = 8000, 60_000
_PLAIN = 6.0  # a t statistic on the first rows that makes the rest needless
_SOON = 0.7  # a discount under which the next few rewards count
_N_DRAWS, _CHUNK = 4, 1024
_CERTAIN = 1e6  # stands in for infinity, which a manifest cannot hold


def effect_of(model: Model) -> float | None:
    """The t statistic, with errors clustered by episode. None if the model does not ask."""
    search, data = model.search, model.search.data
    if not (model.defers and search.config.evidence_penalty):
        return None
    seed = search.config.seed
    if search.response is not None:
        rows = splits.sample_of(data.acted, _MOST_ROWS, seed)
        return _statistic(model, rows, _by_networks(model, search.response, rows))
    if model.calibration.errors is not None and (found := _on_next_step(model)) >= _PLAIN:
        return found
    usable = data.acted & _unlearned(model)
    for most in (_FIRST_ROWS, _MOST_ROWS):
        rows = splits.sample_of(usable, most, seed)
        mutual = len(rows) / data.acted.sum()  # two rows that cite each other count twice
        found = _statistic(model, rows, _by_cases(model, rows)) / math.sqrt(1 + mutual)
        if found >= _PLAIN or len(rows) == usable.sum():
            break
    return found


def _statistic(model: Model, rows: Ints, products: Floats) -> float:
    """The largest t statistic of the columns' means."""
    episodes = model.search.data.episodes[rows]
    products = np.nan_to_num(products) * model.weights_at(rows)[:, None]
    means, errors = products.mean(axis=0), standard_error(products, episodes)
    return float(np.max(means / np.maximum(errors, np.abs(means) / _CERTAIN + 1e-300)))


def _by_networks(model: Model, encoder: ResponseEncoder, rows: Ints) -> Floats:
    """(n, 2) advantage × unexpected rewards: those that came soon, and all that came.

    Only logged rewards will do. The networks' value of the next history may lean on the action
    just taken, as a sign of who the patient is, and would confirm an effect of their own making.
    """
    data, folds, discount = model.search.data, model.folds, model.search.config.discount
    assert data.rewards is not None
    assert folds is not None
    assert model.expected is not None
    returns = Returns(encoder, data, discount)

    def centred(rows: Ints) -> Floats:
        windows, own = returns.windows.at(rows), folds[rows]
        taken = encoder.advantages(windows, np.arange(len(rows)), data.actions[rows])
        owners, actions, likelihoods = returns.candidates(encoder.practice(windows))
        others = out_of_fold(encoder.advantages(windows, owners, actions), own[owners])
        usual = np.bincount(owners, likelihoods * others) / np.bincount(owners, likelihoods)
        return np.column_stack([out_of_fold(taken, own) - usual, usual, encoder.beliefs(windows)])

    figures = returns.chunked(centred, rows)
    soon = lambda_returns(data, data.rewards, _SOON * discount)
    outcomes = np.column_stack([figures[:, 0], soon[rows], returns.logged()[rows]])
    outcomes /= model.calibration.return_scale
    # Take out of both what the history foretells.
    earlier = np.cumsum(data.rewards) - data.rewards
    so_far = (earlier - earlier[data.starts[data.episodes]]) / np.maximum(data.steps, 1)
    last = np.where(data.steps > 0, np.roll(data.rewards, 1), 0.0)
    known = np.column_stack([model.expected, so_far, last, data.steps == 0])[rows]
    known = np.column_stack([known, figures[:, 1:]])
    known = np.column_stack(
        [(known - known.mean(axis=0)) / (known.std(axis=0) + 1e-300), np.ones(len(rows))]
    )
    outcomes -= known @ np.linalg.lstsq(known, outcomes, rcond=1e-8)[0]
    outcomes[np.abs(outcomes) < 1e-9] = 0.0
    return outcomes[:, :1] * outcomes[:, 1:]


def _on_next_step(model: Model) -> float:
    """Whether held-out rows' own actions predict their next steps better than a precedent's does.

    In a predictable system, a few episodes show that plainly, long before their returns do.
    """
    search, data, encoder = model.search, model.search.data, model.search.encoder
    rows = splits.sample_of(data.acted & model.held_out & ~data.last, _CHUNK, search.config.seed)
    if len(rows) < 2:
        return 0.0
    windows = encoder.windows(data.observations, data.actions, data.steps)
    precedents = Precedents(search, windows.at(rows), splits.own_rows(data, rows))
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
    If single rows beat cohorts on held-out episodes there is little luck to learn, and a small
    log needs every row.
    """
    every = model.search.encoder.fixed or model.calibration.errors is not None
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
        draws = Precedents(search, windows, skip).draws(2 * _N_DRAWS, rng)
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
