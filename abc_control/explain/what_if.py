"""A decision or a whole episode's, made with and without some episodes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from abc_control.common.messages import counted
from abc_control.common.text import show_action, show_list
from abc_control.corpus.log import EpisodeId
from abc_control.explain.figures import show_residual, show_return
from abc_control.method.deliberation import Deliberation


@dataclass(frozen=True, eq=False)
class WhatIf:
    before: Deliberation
    after: Deliberation

    @property
    def dropped(self) -> list[EpisodeId]:
        before, after = (d._model.search.data for d in (self.before, self.after))
        kept = set(after.episode_ids)
        return [name for name in before.episode_ids if name not in kept]

    def to_dict(self) -> dict[str, Any]:
        return {"without": self.dropped, "before": self.before.to_dict()}

    @property
    def changes(self) -> bool:
        """Whether the two actions differ in effect."""
        data = self.before._model.search.data
        old, new = (data.schema.action.encode(d.action)[None] for d in (self.before, self.after))
        return not data.schema.action.agree(data.actions, old, new)[0]

    def __str__(self) -> str:
        same = np.array_equal(self.before.action, self.after.action)
        effect = "changes" if self.changes else "stays" if same else "stays, nearly"
        return _sentence(
            self.dropped, f"{effect}. It was {_summary(self.before)}, and is {_summary(self.after)}"
        )


def describe_steps(steps: Sequence[WhatIf]) -> str:
    """The same for every step of an episode."""
    changed = [number for number, step in enumerate(steps) if step.changes]
    effect = f"changes at {len(changed)} of {counted(len(steps), 'step')}"
    return _sentence(steps[0].dropped, effect + f": {show_list(changed)}" * bool(changed))


def _sentence(dropped: list[EpisodeId], effect: str) -> str:
    return (
        f"Without {'episodes' if dropped[1:] else 'episode'} {show_list(dropped)}, the "
        f"recommendation {effect}. The encoder has still seen those rows."
    )


def _summary(decision: Deliberation) -> str:
    facts = ["supported" if decision.supported else "unsupported"]
    if decision.value is not None:
        facts.append(f"value {show_return(decision._model, decision.value, 4)}")
    facts.append(f"residual {show_residual(decision, decision.residual)}")
    return f"{show_action(decision.action)} ({', '.join(facts)})"
