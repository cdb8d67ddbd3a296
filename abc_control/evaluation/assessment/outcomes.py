"""The estimator of ``evaluate``, put to subgroups, to other outcomes and to placebos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from abc_control.common.errors import InputError
from abc_control.common.messages import quoted
from abc_control.common.text import show
from abc_control.corpus.columns import episodes_of, table_of
from abc_control.corpus.readers.cells.blanks import filled
from abc_control.corpus.readers.cells.expressions import evaluate
from abc_control.corpus.readers.cells.names import name_key
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.roles.features import cells_of
from abc_control.corpus.readers.roles.rewards import find_rewards, names_in
from abc_control.estimation.doubly_robust import doubly_robust
from abc_control.estimation.steps import LEAST_DESCRIBED, LEAST_EPISODES, Steps
from abc_control.evaluation.assessment.disclosure import Disclosure
from abc_control.evaluation.assessment.results import Finding
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.situations import round_cuts
from abc_control.evaluation.verdict import reliable
from abc_control.method.estimate import clipped
from abc_control.solvers.arrays import Bools, Floats

LOOK_ALIKE = "another episode's return"
_OTHERS = "(others)"
_MOST_GROUPS, _MOST_NUMBERS = 8, 6  # more distinct numbers are cut into thirds


class Outcome(NamedTuple):
    """(n_rows,) what stands in for the log's rewards, and (n_units,) where that is known."""

    amounts: Floats
    known: Bools


def on_outcome(judged: Judged, name: str, outcome: Outcome, disclosure: Disclosure) -> Finding:
    """The change in its undiscounted total."""
    steps, known = judged.steps, outcome.known.copy()
    if not disclosure.admits(known[steps.units]):  # the few without it can hide among some more
        known[np.random.default_rng(0).permutation(np.flatnonzero(known))[:LEAST_DESCRIBED]] = False
    if not (known.any() and disclosure.admits(known[steps.units])):
        return Finding(name, 0, None, None)
    steps = replace(steps, log=replace(steps.log, rewards=outcome.amounts)).within(known)
    returns, gain = steps.returns(1.0), None
    if steps.n_units >= LEAST_EPISODES and np.ptp(returns) > 0:
        gain = reliable(doubly_robust(judged.encoder, steps, 1.0)[0])
    if gain and np.all(returns == np.abs(returns).round()):  # a count falls to 0 at most
        most = steps.mean(returns) + 3 * returns.std() / np.sqrt(len(returns))
        gain = clipped(gain, -most, np.inf)
    return Finding(name, steps.n_episodes, steps.mean(returns), gain)


def pooled(groups: dict[str, Bools], steps: Steps, disclosure: Disclosure) -> dict[str, Bools]:
    """The subgroups that may be described, and the rest as one. A small one's name stays out."""
    shown = disclosure.admitted([units[steps.units] for units in groups.values()])
    kept = {name: units for (name, units), ok in zip(groups.items(), shown, strict=True) if ok}
    if rest := [name for name in groups if name not in kept]:
        named = [n for n in rest if n != _OTHERS and steps.describable(groups[n][steps.units])]
        title = " or ".join([*named, *[_OTHERS] * (named != rest)])
        kept[title] = np.any([groups[name] for name in rest], axis=0)
    return kept


def in_subgroups(judged: Judged, groups: dict[str, Bools], departs: Bools) -> tuple[Finding, ...]:
    """They share the regressions, in which each has terms of its own. Alone, most are too small."""
    steps, gains, returns = judged.steps, {}, None
    if judged.model.objective.rewarded:
        returns = steps.returns(judged.discount)
        if large := [name for name, units in groups.items() if units.sum() >= LEAST_EPISODES]:
            members = np.column_stack([groups[name] for name in large])
            found = doubly_robust(judged.encoder, steps, judged.discount, members)
            gains = dict(zip(large, map(reliable, found), strict=True))

    def finding(name: str, units: Bools) -> Finding:
        n_episodes, inside = steps.within(units).n_episodes, units[steps.units] & steps.acted
        if not steps.describable(inside):
            return Finding(name, n_episodes, None, None)
        logged = None if returns is None else steps.mean(returns, units)
        return Finding(name, n_episodes, logged, gains.get(name), steps.share(departs, inside))

    return tuple(map(finding, groups, groups.values()))


class Columns:
    """The columns that the user named, with a cell for each row of the held-out log."""

    def __init__(self, steps: Steps, texts: Sequence[str], source: Source | None) -> None:
        self._steps, self._schema = steps, steps.log.schema
        self._firsts = steps.rows[steps.times == 0]
        table = table_of(steps.log, texts, source if texts else None)
        self._table = filled(table, dict(self._schema.empty), required=False)
        self._features = {name_key(feature.name) for feature in self._schema.features}

    def subgroups(self, text: str) -> dict[str, Bools]:
        """(n_units,) flags by name. A unit belongs where its first step does."""
        self._refuse_later(text, "A subgroup")
        cells = self._cells(text)[self._firsts]
        empty = np.equal(cells, np.array(None)) if cells.dtype == object else np.isnan(cells)
        values, counts = np.unique(cells[~empty], return_counts=True)
        if cells.dtype == float and len(values) > _MOST_NUMBERS:
            groups = _thirds(cells)
        else:
            common = values[np.sort(np.argsort(-counts, kind="stable")[:_MOST_GROUPS])].tolist()
            named = [v for v in common if self._steps.describable((cells == v)[self._steps.units])]
            groups = {_label(value): cells == value for value in named}
            groups[_OTHERS] = ~empty & ~np.isin(cells, named)
        groups["(missing)"] = empty
        return {name: flags for name, flags in groups.items() if flags.any()}

    def outcome(self, text: str) -> tuple[str, Outcome]:
        """With its title. Blocks cannot show one that a whole episode has once."""
        log, values = self._steps.log, self._numbers(text)
        low, high = (end.reduceat(values, log.starts[:-1]) for end in (np.fmin, np.fmax))
        once = bool(np.all((low == high) | np.isnan(low)))
        blank = np.isnan(low).any() if once else np.isnan(values[log.acted]).any()
        if blank and not (values == 0).any() and (not once or np.nanmin(low) == np.nanmax(high)):
            raise InputError(
                f"{quoted(text)} has empty cells and no 0, so they may mean none, or not known. "
                f"If none, give: 0 if missing({text}) else {text}"
            )
        spec = find_rewards(self._table, *((None, text) if once else (text, None)))
        paid = spec.read(~np.isnan(log.actions[:, 0]), episodes_of(log), list(self._table.names))
        assert paid.rewards is not None
        if not once:
            span = f"a {self._steps.unit_name}" if self._steps.block else "the steps"
            everywhere = np.ones(len(self._firsts), bool)
            return f"{text}, summed over {span}", Outcome(paid.rewards, everywhere)
        known = paid.known[log.episodes[self._firsts]] & (not self._steps.block)
        return text, Outcome(paid.rewards, known)

    def placebo(self, text: str) -> Outcome:
        """Its value at each unit's first step."""
        self._refuse_later(text, "A placebo outcome")
        if all(name_key(name) in self._features for name in names_in(text)[1:] or [text]):
            raise InputError(
                f"the model sees {quoted(text)}, so as a placebo it could show nothing. Name a "
                "column that is no feature, and that the actions cannot have changed."
            )
        return _paid_last(self._steps, self._numbers(text)[self._firsts])

    def _cells(self, text: str) -> NDArray[Any]:
        def lookup(name: str) -> NDArray[Any]:
            return cells_of(self._table.find(name, "named for the assessment"))

        whole = self._table.matches(text) or len(names_in(text)) == 1
        cells = lookup(text) if whole else evaluate(text, lookup)
        return np.broadcast_to(cells, len(self._steps.log))

    def _numbers(self, text: str) -> Floats:
        if (cells := self._cells(text)).dtype == object:
            label = next(filter(None, cells), "yes")
            raise InputError(
                f"{quoted(text)} holds labels. To count one, give an expression such as "
                f"`{text}` == {quoted(label)}."
            )
        if np.isnan(cells := cells.astype(float)).all():
            raise InputError(f"{quoted(text)} is empty in every held-out episode.")
        return cells

    def _refuse_later(self, text: str, what: str) -> None:
        schema, used = self._schema, set(map(name_key, names_in(text))) - self._features
        paid = [*dict(schema.components), *filter(None, (schema.reward, schema.outcome))]
        later = [*(n for one in paid for n in names_in(one)), *schema.action.columns]
        for name in (*later, schema.terminal, schema.timeout):
            if name and name_key(name) in used:
                raise InputError(
                    f"{what} must be known before the first action, and {quoted(name)} is not."
                )
        if schema.episode and name_key(schema.episode) == name_key(text):
            raise InputError(f"{quoted(text)} names single episodes, which the page must not show.")


def look_alikes(judged: Judged) -> Outcome:
    """The return of the other unit that began most alike. No action can move it."""
    encoder, steps = judged.encoder, judged.steps
    log, firsts = steps.log, steps.rows[steps.times == 0]
    starts = encoder.beliefs(encoder.windows(log.observations, log.actions, log.steps).at(firsts))
    starts = starts + np.random.default_rng(0).normal(0, 1e-6, starts.shape)  # to break ties
    nearest = KDTree(starts).query(starts, 2, eps=1.0)[1].clip(max=len(firsts) - 1)
    others = np.where(nearest[:, 0] == np.arange(len(firsts)), nearest[:, 1], nearest[:, 0])
    return _paid_last(steps, steps.returns(judged.discount)[others])


def _paid_last(steps: Steps, amounts: Floats) -> Outcome:
    rewards = np.zeros(len(steps.log))
    rewards[steps.rows[np.append(steps.times[1:] == 0, True)]] = np.nan_to_num(amounts)
    return Outcome(rewards, ~np.isnan(amounts))


def _thirds(cells: Floats) -> dict[str, Bools]:
    known = cells[~np.isnan(cells)]
    cuts = np.array(round_cuts(known, 18) or [known.max()])
    below = (known[:, None] <= cuts).mean(axis=0)
    edges = sorted({float(cuts[np.abs(below - share).argmin()]) for share in (1 / 3, 2 / 3)})
    names = [f"{show(a, 10)} to {show(b, 10)}" for a, b in pairwise(edges)]
    names = [f"up to {show(edges[0], 10)}", *(f"over {n}" for n in (*names, show(edges[-1], 10)))]
    spans = pairwise([-np.inf, *edges, np.inf])
    return {name: (cells > a) & (cells <= b) for name, (a, b) in zip(names, spans, strict=True)}


def _label(value: Any) -> str:
    return ("no", "yes")[value] if isinstance(value, bool) else show(value, 10)
