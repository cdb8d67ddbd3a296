"""What the controller would do otherwise, and the rules that sum it up.

Descriptions are found on the model's own log, and measured on the held-out one.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import bdtr

from abc_control.common.text import show
from abc_control.estimation.steps import Steps
from abc_control.evaluation.assessment.disclosure import Disclosure
from abc_control.evaluation.assessment.reliance import reliance_of
from abc_control.evaluation.assessment.results import Rule, Shift
from abc_control.evaluation.judged import Judged
from abc_control.evaluation.situations import Situations, simplified
from abc_control.evaluation.trees import MOST_ROWS, Path, Region, Splits, measured
from abc_control.method.batch import Advice
from abc_control.method.log_batches import batches_in
from abc_control.method.splits import sample_of
from abc_control.solvers.arrays import Bools, Floats

RARE = 0.02
"""An action is almost never taken where its share is under this."""
_DEPTH = 3
_MOST_ACTIONS = 8  # that are described
_TAIL = 0.2  # of a continuous action, the share that counts as low, and as high
_CHANCE = 1e-9  # millions of regions are searched
_SIMPLER = 0.85  # one condition is preferred to two, if it scores this share
_ENOUGH = 2 / 3  # of what the best tree explains, for one that names the right columns
_SIZES = 1, 2, 3, 4, 6, 10  # of the sets of columns that rules are tried on


class Description:
    """Some rows of the model's own log with its advice there, and the held-out steps."""

    def __init__(self, judged: Judged) -> None:
        model, steps, terms = judged.model, judged.steps, judged.terms
        corpus = model.search.data
        self._space, self._steps = corpus.schema.action, steps
        self._scale = model.search.encoder.scaler.action_scale
        self.agree = partial(self._space.agree, corpus.actions)
        self.moves = partial(self._space.moves, corpus.actions)
        self.own = Steps.of(corpus, sample_of(corpus.acted, MOST_ROWS, 0), None)
        batches = batches_in(model, corpus, self.own.rows)
        parts = [batch.advise(terms.epsilon, terms.quantile) for _, batch in batches]
        self._advice = Advice(*map(np.concatenate, zip(*parts, strict=True)))
        sequential = bool(corpus.steps.any())
        self.situations = Situations(corpus, self.own.rows, sequential)
        self._held_out = Situations(steps.log, steps.rows, sequential)
        self.reliance = reliance_of(model, self.own.rows)

    def changes(self, advice: Advice, departs: Bools) -> dict[str, float]:
        """The commonest kinds of departure, with their shares of all held-out steps."""
        actions, usual = advice.actions[departs], advice.usual[departs]
        kinds = Counter(map(self._space.describe_move, self.moves(actions, usual), usual))
        n_steps = int(self._steps.acted.sum())
        return {kind: count / n_steps for kind, count in kinds.most_common(_MOST_ACTIONS)}

    def usage(self, actions: Floats) -> dict[str, float]:
        """How often each action is among some (n_steps, width) ones for the held-out steps."""
        steps, bands = self._steps, self._space.bands(self.own.taken, _TAIL)[:_MOST_ACTIONS]
        return {name: steps.share(test(actions), steps.acted) for name, test in bands}

    def departs_where(self, departs: Bools, disclosure: Disclosure) -> tuple[Shift, ...]:
        """Situations that differ in which way it departs, those with the most departures first."""
        space, advice, steps = self._space, self._advice, self._steps
        ways = space.moves(self.own.taken, advice.actions, advice.usual)
        if space.discrete:
            ways = space.vectors(advice.actions) - space.vectors(advice.usual)
        paths = [path for path in self._tree(ways, 2) if path]
        groups = [self._held_out.meet(path) & steps.acted for path in paths]
        # Of two labels, the rarer is the one that people speak of.
        names = space.labels or space.columns
        rarity = -1e-9 * space.vectors(self.own.taken).mean(axis=0) * space.discrete
        found = []
        for path, inside, shown in zip(paths, groups, disclosure.admitted(groups), strict=True):
            if shown and inside.any():
                weights = steps.weights[steps.units[inside]]
                logged = np.average(space.vectors(steps.taken[inside]), 0, weights)
                advised = np.average(space.vectors(steps.advice[inside]), 0, weights)
                j = int(np.argmax(np.abs(advised - logged) / self._scale + rarity))
                share, rate = steps.share(inside, steps.acted), steps.share(departs, inside)
                gets = show(names[j]), float(logged[j]), float(advised[j])
                found.append(Shift(path, share, rate, *gets))
        return tuple(sorted(found, key=lambda shift: -(shift.rate or 0.0)))

    def rules(self, disclosure: Disclosure) -> tuple[tuple[Rule, ...], Floats]:
        """The tree's leaves, the largest first, and its (n_steps, width) held-out actions."""
        actions, space = self._advice.actions, self._space

        def typical(rows: Bools) -> Floats:
            return np.array([[float(f"{number:.3g}") for number in space.typical(actions[rows])]])

        targets = space.vectors(actions) / self._scale
        paths = self._tree(targets, _DEPTH, lambda a, b: self.agree(typical(a), typical(b))[0])
        groups = [self._held_out.meet(path) for path in paths]
        rules, taken = [], np.empty_like(self._steps.advice)
        for path, inside, shown in zip(paths, groups, disclosure.admitted(groups), strict=True):
            taken[inside] = action = typical(self.situations.meet(path))
            agrees = self.agree(action, self._steps.advice)
            region = measured(path, self._held_out, agrees, self._steps.acted)
            figures = (region.share, region.rate) if shown else (None, None)
            rules.append(Rule(path, space.decode(action[0]), *figures))
        return tuple(sorted(rules, key=lambda rule: -(rule.share or 0.0))), taken

    def _tree(
        self, targets: Floats, depth: int, alike: Callable[[Bools, Bools], bool] | None = None
    ) -> list[Path]:
        """A column can stand in for several that matter more, and would then hide them.

        So a tree is preferred that passes over none of the columns which are relied on more.
        """
        targets = targets[:, np.argsort(-targets.var(axis=0), kind="stable")[:_MOST_ACTIONS]]
        names, found = list(self.reliance), []
        for size in {min(size, len(names)) for size in (*_SIZES, len(names))}:
            splits = Splits(self.situations.only(names[:size]), targets, self.own)
            paths = splits.leaves(depth, alike)
            leaves = [targets[self.situations.meet(path)] for path in paths]
            explained = sum(len(x) * np.sum((x.mean(0) - targets.mean(0)) ** 2) for x in leaves)
            used = {one.column for path in paths for one in path}
            found.append((used == set(names[: len(used)]), explained, paths))
        best = max(explained for _, explained, _ in found)
        return max((one for one in found if one[1] >= _ENOUGH * best), key=lambda one: one[:2])[2]

    def rarely_taken(self, disclosure: Disclosure) -> dict[str, Region]:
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
        found, acted = {}, self._steps.acted
        for name, path in paths.items():
            inside = self._held_out.meet(path)
            share = float(inside[acted].mean()) if disclosure.admits(inside) else None
            found[show(name)] = replace(measured(path, self.situations, flags[name]), share=share)
        return found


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
