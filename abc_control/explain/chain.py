"""Follow a decision's value forward, to the logged rewards that it is made of.

Each row's value is its reward plus discounted shares of later rows' values: the next row of its
episode, and the cases behind the best candidate there. So a value spreads over ever more rows.
"""

from dataclasses import dataclass

import numpy as np

from abc_control.beliefs.dynamics.valuing import Lookahead, continuations
from abc_control.corpus.log import EpisodeId
from abc_control.method.deliberation import Deliberation
from abc_control.method.model import Model
from abc_control.method.rows import Row
from abc_control.solvers.arrays import Floats, Ints

_DEPTH = 8
_MOST_ROWS = 1500  # followed from each step; the others count with their estimated values
_MOST_EPISODES = 5


@dataclass(frozen=True, eq=False)
class Link:
    """One step of the chain.

    Attributes:
        row: The row that carries most of the value, among those that the link before leads to.
        continues: Whether it is the next row of that link's episode.
        value: Its estimated value.
        share: Its discounted weight in the decision's value, by all routes.
        n_rows: How many rows share this step.
        earned: Σ share × reward over them.
    """

    row: Row
    continues: bool
    value: float
    share: float
    n_rows: int
    earned: float


@dataclass(frozen=True, eq=False)
class Chain:
    """The decision's value is the links' earnings, less ``penalties``, plus ``beyond``.

    Attributes:
        beyond: Σ share × value over the rows at which the tracing stopped.
        episodes: The episodes that earn most, or lose most, and how much.
        own: The largest share, at any step, of the rows that the decision itself may not cite.
    """

    links: list[Link]
    penalties: float
    beyond: float
    episodes: list[tuple[EpisodeId, float]]
    own: float


class _Flow:
    """Where rows pass their shares on to."""

    def __init__(self, model: Model) -> None:
        self.model, self.after = model, continuations(model)
        self.lookahead = Lookahead(model, model.search.data, self.after.timeouts, self.after.cut)

    def onward(self, rows: Ints, shares: Floats) -> tuple[Floats, float]:
        """Return (n_rows,) the shares one step later, and the penalties paid on the way."""
        search, after, n_rows = self.model.search, self.after, len(self.after.open)
        passed, result, paid = np.zeros(n_rows), np.zeros(n_rows + 1), 0.0
        passed[rows], chosen = search.config.discount * shares, np.full(n_rows, -1)
        if after.open[rows].any() and (sums := self.model.value_sums) is not None:
            backups = self.lookahead.backups(rows[after.open[rows]])
            backups.maximise(sums, np.zeros(n_rows), chosen)
            best = backups.take(chosen[chosen >= 0])
            given = (passed * (1 - after.traces))[best.rows]
            result[search.cases.members] = best.cited(search.cases, given)
            paid = float(given @ best.penalties)
        result[1:] += passed * after.traces_given(chosen >= 0)
        return result[:-1], paid


def chain_of(decision: Deliberation) -> Chain | None:
    """None without rewards or cases, and where the rows' values are not each other's.

    Those of cohorts come from networks, and those of a large log from its sample.
    """
    model = decision._model
    data, values = model.search.data, model.values
    if data.rewards is None or values is None or not decision.cases or model.expected is not None:
        return None
    if len(data) > model.search.config.max_cases:
        return None

    flow, shares = _Flow(model), np.zeros(len(data))
    for case in decision.cases:
        shares[case._indices] += case.weight * case._shares
    links: list[Link] = []
    open_to, earnings, penalties, beyond = shares > 0, np.zeros(len(data)), 0.0, 0.0
    (first, stop), own = decision._batch.skip[0], 0.0
    while len(links) < _DEPTH and open_to.any():
        lead = int(np.lexsort((shares, np.abs(shares * values), open_to))[-1])
        rows = np.flatnonzero(shares)
        earned = shares * flow.after.rewards
        follows = bool(links) and links[-1].row._index + 1 == lead and bool(data.steps[lead])
        value, share = model.within_possible(float(values[lead])), float(shares[lead])
        row = Row(data.episode_ids[data.episodes[lead]], int(data.steps[lead]), data, lead)
        links.append(Link(row, follows, value, share, len(rows), float(earned.sum())))
        earnings += earned
        own = max(own, float(shares[first:stop].sum()))
        followed = np.union1d(rows[np.argsort(-shares[rows], kind="stable")[:_MOST_ROWS]], [lead])
        others = np.setdiff1d(rows, followed)
        beyond += float(shares[others] @ (values[others] - flow.after.rewards[others]))
        shares, paid = flow.onward(followed, shares[followed])
        penalties += paid
        open_to = (flow.onward(np.array([lead]), np.ones(1))[0] > 0) & (shares > 0)

    totals = np.bincount(data.episodes, earnings)
    leaders = [e for e in np.argsort(-np.abs(totals), kind="stable")[:_MOST_EPISODES] if totals[e]]
    episodes = [(data.episode_ids[e], float(totals[e])) for e in leaders]
    blend = sum(case.weight * case._shares @ values[case._indices] for case in decision.cases)
    penalties -= (decision.value or 0.0) - float(blend)  # they cannot make a return impossible
    return Chain(links, penalties, beyond + float(shares @ values), episodes, own)
