"""What the controller would do otherwise, and the rules that sum it up.

Descriptions are found on the model's own log, and measured on the held-out one.
"""

from collections import Counter
from functools import partial

import numpy as np
from scipy.special import bdtr

from abc_control.common.text import show
from abc_control.evaluation.assessment.results import Rule
from abc_control.evaluation.situations import Situations, simplified
from abc_control.evaluation.steps import Steps
from abc_control.evaluation.trees import MOST_ROWS, Path, Region, Splits, measured, regions_of
from abc_control.method.batch import Advice, batches_in
from abc_control.method.model import Model
from abc_control.method.splits import sample_of
from abc_control.solvers.arrays import Bools, Floats

RARE = 0.02
"""An action is almost never taken where its share is under this."""
_DEPTH = 3
_MOST_ACTIONS = 8  # that are described
_TAIL = 0.2  # of a continuous action, the share that counts as low, and as high
_CHANCE = 1e-9  # millions of regions are searched
_SIMPLER = 0.85  # one condition is preferred to two, if it scores this share


class Description:
    """Some rows of the model's own log with its advice there, and the held-out steps."""

    def __init__(self, model: Model, steps: Steps, epsilon: float | None, quantile: float | None):
        corpus = model.search.data
        self._space, self._steps = corpus.schema.action, steps
        self._scale = model.search.encoder.scaler.action_scale
        self.agree = partial(self._space.agree, corpus.actions)
        self.moves = partial(self._space.moves, corpus.actions)
        self.own = Steps.of(corpus, sample_of(corpus.acted, MOST_ROWS, 0), None)
        batches = batches_in(model, corpus, self.own.rows)
        parts = [batch.advise(epsilon, quantile) for _, batch in batches]
        self._advice = Advice(*map(np.concatenate, zip(*parts, strict=True)))
        sequential = bool(corpus.steps.any())
        self.situations = Situations(corpus, self.own.rows, sequential)
        self._held_out = Situations(steps.log, steps.rows, sequential)

    def changes(self, advice: Advice, departs: Bools) -> dict[str, float]:
        """The commonest kinds of departure, with their shares of all held-out steps."""
        actions, usual = advice.actions[departs], advice.usual[departs]
        kinds = Counter(map(self._space.describe_move, self.moves(actions, usual), usual))
        n_steps = int(self._steps.acted.sum())
        return {kind: count / n_steps for kind, count in kinds.most_common(_MOST_ACTIONS)}

    def usage(self) -> dict[str, tuple[float, float]]:
        """How often the log, and the controller in the same histories, take each action."""
        steps, bands = self._steps, self._space.bands(self.own.taken, _TAIL)[:_MOST_ACTIONS]
        return {
            name: (
                steps.share(test(steps.taken), steps.acted),
                steps.share(test(steps.advice), steps.acted),
            )
            for name, test in bands
        }

    def departs_where(self, departs: Bools) -> tuple[Region, ...]:
        own = ~self.agree(self._advice.actions, self._advice.usual)
        paths = regions_of(self.situations, own, self.own)
        return tuple(self._measured(path, departs) for path in paths if path)

    def rules(self) -> tuple[tuple[Rule, ...], Floats]:
        """The tree's leaves, the largest first, and its (n_steps, width) held-out actions."""
        actions, space = self._advice.actions, self._space
        targets = space.vectors(actions) / self._scale
        targets = targets[:, np.argsort(-targets.var(axis=0), kind="stable")[:_MOST_ACTIONS]]

        def typical(rows: Bools) -> Floats:
            return np.array([[float(f"{number:.3g}") for number in space.typical(actions[rows])]])

        splits = Splits(self.situations, targets, self.own)
        rules, taken = [], np.empty_like(self._steps.advice)
        for path in splits.leaves(_DEPTH, lambda a, b: self.agree(typical(a), typical(b))[0]):
            taken[self._held_out.meet(path)] = action = typical(self.situations.meet(path))
            region = self._measured(path, self.agree(action, self._steps.advice))
            rules.append(Rule(path, space.decode(action[0]), region.share, region.rate))
        return tuple(sorted(rules, key=lambda rule: -rule.share)), taken

    def rarely_taken(self) -> dict[str, Region]:
        """For each action, the widest situation in which the model's own log almost never took it.

        The share is that of the held-out steps, and the rate that of the model's log.
        """
        bands = self._space.bands(self.own.taken, _TAIL)
        flags = {name: test(self.own.taken) for name, test in bands}
        common = [name for name, taken in flags.items() if taken.mean() >= RARE][:_MOST_ACTIONS]
        paths: dict[str, Path] = {name: () for name in flags if flags[name].mean() < RARE}
        if common:
            targets = np.column_stack([flags[name] for name in common]).astype(float)
            splits = Splits(self.situations, targets, self.own)
            sizes = splits.pair_sums(np.ones(self.situations.n))
            paths = {n: p for n in common if (p := _rare_in(splits, sizes, flags[n]))} | paths
        return {
            show(name): Region(
                path,
                self._measured(path, self._steps.acted).share,
                measured(path, self.situations, flags[name]).rate,
            )
            for name, path in paths.items()
        }

    def _measured(self, path: Path, flags: Bools) -> Region:
        return measured(path, self._held_out, flags, self._steps.acted)


def _rare_in(splits: Splits, sizes: Floats, taken: Bools) -> Path:
    """The pair of conditions with the most excess mass: it stops where the action gets common."""
    if not splits.conditions:
        return ()
    scores = RARE * sizes - splits.pair_sums(taken)
    scores[:, :, *np.diag_indices(len(splits.conditions))] /= _SIMPLER
    side, other_side, first, second = np.unravel_index(scores.argmax(), scores.shape)
    pair = splits.sides(int(first))[side], splits.sides(int(second))[other_side]
    path = simplified(list(dict.fromkeys(pair)))
    inside = splits.situations.meet(path)
    sure = bdtr(taken[inside].sum(), inside.sum(), taken.mean()) < _CHANCE
    return path if scores.max() > 0 and sure and splits.enough(inside) else ()
