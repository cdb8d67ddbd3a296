"""The compiled choice rule, against its description in plain Python."""

from dataclasses import dataclass

import numpy as np
import pytest

from abc_control.method import _choice_kernel

N_HISTORIES = 200
FAVOURED, USUAL, SUPPORTED, UNSUPPORTED, FORBIDDEN = range(5)


@dataclass
class Candidate:
    position: int
    residual: float
    spread: float
    score: float
    favoured: bool
    allowed: bool
    passes: bool


@dataclass
class History:
    """Its first candidate is the usual action, and its last is any fallback."""

    candidates: list[Candidate]
    strange: bool
    has_fallback: bool

    def supports(self, candidate):
        return candidate.passes and not self.strange

    def standing(self, candidate, has_usual):
        usual = self.candidates[0]
        usual_stands = has_usual and usual.allowed and np.isfinite(usual.residual)
        if not candidate.allowed:
            return FORBIDDEN
        if usual_stands and candidate is usual:
            return USUAL
        if not self.supports(candidate):
            return UNSUPPORTED
        return FAVOURED if usual_stands and candidate.favoured else SUPPORTED

    def choice(self, has_usual):
        def order(candidate):
            merit = -candidate.score if self.supports(candidate) else candidate.residual
            return self.standing(candidate, has_usual), merit, candidate.spread

        best = min(self.candidates, key=order)
        return self.candidates[-1] if self.has_fallback and not self.supports(best) else best


def random_histories(rng):
    """Figures take few values, so that ties are common."""
    histories, position = [], 0
    for _ in range(N_HISTORIES):
        candidates = []
        for _ in range(rng.integers(1, 6)):
            residual = rng.choice([0.0, 1.0, 2.0, np.inf])
            spread, score = 1.0 * rng.integers(0, 3, 2)
            favoured, allowed, passes = rng.random(3) < 0.7
            candidates.append(
                Candidate(position, residual, spread, score, favoured, allowed, passes)
            )
            position += 1
        histories.append(History(candidates, rng.random() < 0.1, rng.random() < 0.5))
    return histories


@pytest.mark.parametrize("has_usual", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_the_best_candidate_is_the_first_by_class_then_merit_then_spread(seed, has_usual):
    rng = np.random.default_rng(seed)
    histories = random_histories(rng)
    candidates = [candidate for history in histories for candidate in history.candidates]
    owners = np.repeat(np.arange(N_HISTORIES), [len(one.candidates) for one in histories])
    firsts = np.array([one.candidates[0].position for one in histories])
    fallbacks = [one.candidates[-1].position if one.has_fallback else -1 for one in histories]

    def column(name):
        return np.array([getattr(candidate, name) for candidate in candidates])

    supported = column("passes")
    keys, best = np.empty((2, len(candidates))), np.empty(N_HISTORIES, np.int64)
    _choice_kernel.rank(
        owners=owners,
        residuals=column("residual"),
        spreads=column("spread"),
        scores=column("score") + rng.normal(0, 1e-14, len(candidates)),  # rounding breaks no tie
        favoured=column("favoured"),
        allowed=column("allowed"),
        strange=np.array([one.strange for one in histories]),
        usual=firsts if has_usual else firsts[:0],
        fallback=np.array(fallbacks),
        scale=1.0,
        votes=False,
        supported=supported,
        keys=keys,
        best=best,
    )

    assert supported.tolist() == [one.supports(c) for one in histories for c in one.candidates]
    assert best.tolist() == [one.choice(has_usual).position for one in histories]
    by_keys = np.lexsort((column("spread"), keys[1], keys[0], owners))
    assert by_keys[firsts].tolist() == best.tolist()
