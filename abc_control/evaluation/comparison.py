"""Which decisions differ between a model and another, or a protocol."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from abc_control.common.checks import whole
from abc_control.common.errors import InputError
from abc_control.common.messages import counted, listed
from abc_control.common.text import aligned, percent, plain, show, show_action, wrapped
from abc_control.corpus.columns import in_terms_of
from abc_control.corpus.dataset import Dataset
from abc_control.corpus.editing import relabelled
from abc_control.corpus.log import EpisodeId
from abc_control.corpus.readers.formats.sources import Source
from abc_control.estimation.steps import Steps
from abc_control.evaluation.results import Verdict
from abc_control.evaluation.situations import Situations
from abc_control.evaluation.trees import MOST_ROWS, Region, measured, regions_of
from abc_control.method.estimate import Estimate
from abc_control.method.log_batches import batches_in
from abc_control.method.model import Model
from abc_control.method.splits import sample_of
from abc_control.solvers.arrays import Floats, Ints

SAMPLE = 1000
_MOST_LISTED = 20
Protocol = Callable[[Any], Any]


@dataclass(frozen=True, eq=False)
class Change:
    """A step at which the action, or whether it is supported, is not what it was.

    Attributes:
        episode: Its id.
        step: Its position there.
        actions: Before and after.
        supported: Before and after; None for a protocol.
        values: Before and after; None without rewards, and for a protocol.
    """

    episode: EpisodeId
    step: int
    actions: tuple[Any, Any]
    supported: tuple[bool, bool | None]
    values: tuple[float | None, float | None]


@dataclass(frozen=True, eq=False)
class Comparison:
    """Two policies, A and then B, on the same logged histories. ``print`` lays it out.

    Attributes:
        n_steps: How many steps the log has.
        n_compared: How many of them were decided.
        changes: Those that differ, in the log's order.
        disagreement: The share of them at which the action differs.
        disagree_where: Situations that differ in that share.
        difference: B's mean discounted return less A's, paired on held-out episodes. None without
            a log or rewards, or if the log cannot be relied on for it.
        verdict: How B compares with A, if a log was given.
        reason: That in a sentence or two.
    """

    n_steps: int
    n_compared: int
    changes: tuple[Change, ...] = field(repr=False)
    disagreement: float
    disagree_where: tuple[Region, ...] = field(repr=False)
    _rule: str = field(repr=False)
    difference: Estimate | None = None
    verdict: Verdict | None = None
    reason: str = ""

    def to_dict(self) -> dict[str, Any]:
        """The same under the same names, as plain JSON types."""
        return plain({name: value for name, value in vars(self).items() if name[0] != "_"})

    def __str__(self) -> str:
        drawn = f", drawn at random from {self.n_steps:,}" if self.n_compared < self.n_steps else ""
        lines = [f"{len(self.changes):,} of {counted(self.n_compared, 'decision')} changed{drawn}."]
        lines += [f"Actions count as the same if they are {self._rule}."] if self._rule else []
        if self.reason:
            where = [[str(r), percent(r.share), percent(r.rate)] for r in self.disagree_where]
            head = ["Where", "Steps", "Actions differ at"]
            table = aligned([head, ["all", "100%", percent(self.disagreement)], *where])
            lines = [wrapped(self.reason), "", table, "", *lines]
        rows = [["episode", "step", *("AB" if self.reason else ("before", "after"))]]
        for change in self.changes[:_MOST_LISTED]:
            sides = map(_side, change.actions, change.supported, change.values)
            rows.append([show(change.episode), str(change.step), *sides])
        lines += [aligned(rows)] if self.changes else []
        if self.changes[_MOST_LISTED:]:
            lines.append(f"and {len(self.changes) - _MOST_LISTED:,} more; the JSON lists all")
        return "\n".join(lines)


def _side(action: Any, supported: bool | None, value: float | None) -> str:
    facts = ["unsupported"] if supported is False else []
    facts += [] if value is None else [f"value {show(value, 3)}"]
    return show_action(action) + (f" ({', '.join(facts)})" if facts else "")


def check_sample(sample: int | None) -> None:
    if sample is not None:
        whole("sample", sample)


def compare(
    first: Model, second: Model | Protocol, log: Dataset | Source | None, sample: int | None
) -> Comparison:
    """Decide with both at the steps of ``log``, or else of the later corpus."""
    check_sample(sample)
    corpus, space = first.search.data, first.search.data.schema.action
    later = second.search.data if isinstance(second, Model) else corpus
    names = [[feature.name for feature in one.schema.features] for one in (corpus, later)]
    kinds = {(one.schema.action.columns, one.schema.action.discrete) for one in (corpus, later)}
    if len(kinds) > 1 or (log is None and not {*names[0]} <= {*names[1]}):
        raise InputError(
            "the two controllers differ in their columns. They need the same action; if their "
            "features differ, give a log that has those of both."
        )
    source = later if log is None else log
    data = in_terms_of(corpus, source, rewards=False)
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:sample])
    old, sequential = _decided(first, data, rows), bool(corpus.steps.any())
    if isinstance(second, Model):
        new = _decided(second, as_read_by(second, source, data), rows)
    else:
        actions = followed(second, data, rows, sequential)
        new = [actions, old[1], np.full(len(rows), np.nan)]
    theirs = later.schema.action
    differs = ~space.agree(corpus.actions, old[0], space.translated(new[0], theirs))
    changes = tuple(
        Change(
            data.episode_ids[data.episodes[rows[i]]],
            int(data.steps[rows[i]]),
            (space.decode(old[0][i]), theirs.decode(new[0][i])),
            (bool(old[1][i]), bool(new[1][i]) if isinstance(second, Model) else None),
            (plain(old[2][i]), plain(new[2][i])),
        )
        for i in np.flatnonzero(differs | (old[1] != new[1]))
    )
    some = sample_of(np.ones(len(rows), bool), MOST_ROWS, 0)
    situations = Situations(data, rows[some], sequential)
    paths = regions_of(situations, differs[some], Steps.of(data, rows[some], None))
    where = tuple(measured(path, situations, differs[some]) for path in paths if path)
    rule = space.describe_agreement(corpus.actions)
    return Comparison(len(data), len(rows), changes, float(differs.mean()), where, rule)


def as_read_by(model: Model, source: Dataset | Source, read: Dataset) -> Dataset:
    """The rows of ``read``, which came from the source, in another model's terms."""
    ours, theirs = model.search.data.schema, read.schema
    if [(f.name, f.labels is None) for f in ours.features] == [
        (f.name, f.labels is None) for f in theirs.features
    ]:
        return relabelled(read, ours)
    return in_terms_of(model.search.data, source, rewards=False)


def followed(protocol: Protocol, log: Dataset, rows: Ints, sequential: bool) -> Floats:
    """(n, width) the stored actions that the user's function takes at these rows."""
    import pandas as pd

    columns = {
        name: [labels[int(code)] if code >= 0 else None for code in cells] if labels else cells
        for name, (cells, labels) in Situations(log, rows, sequential).columns.items()
    }
    actions = []
    for _, step in pd.DataFrame(columns, range(len(rows)), dtype=object).iterrows():
        try:
            actions.append(log.schema.action.encode(protocol(step)))
        except KeyError as error:
            raise InputError(
                f"the protocol asked for {error}; it sees {listed([*columns], 30)}."
            ) from error
        except InputError as error:
            raise InputError(f"the protocol returned no usable action: {error}") from None
    return np.array(actions)


def _decided(model: Model, log: Dataset, rows: Ints) -> list[np.ndarray]:
    """The actions, whether they are supported, and their values."""
    chosen = (batch.choose() for _, batch in batches_in(model, log, rows))
    parts = [(choices.actions, choices.supported, choices.values) for choices in chosen]
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]
