"""Learn a controller from logged decisions, and show the past cases behind every action."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from abc_control.changes import Change, Comparison
    from abc_control.config import Config
    from abc_control.conservativeness import Sweep, SweepPoint, sweep
    from abc_control.controller import Controller
    from abc_control.corpus.dataset import Dataset
    from abc_control.decision import Candidate, Decision, Panel
    from abc_control.evaluation import Evaluation
    from abc_control.explain.summary import Summary
    from abc_control.method.estimate import Estimate
    from abc_control.method.rows import Case, Row
    from abc_control.policy import Policy
    from abc_control.review import Review
    from abc_control.solvers.errors import InputError, InputWarning
    from abc_control.storage.audit import Replayed

__version__ = "0.1.0"
__all__ = [
    "Candidate",
    "Case",
    "Change",
    "Comparison",
    "Config",
    "Controller",
    "Dataset",
    "Decision",
    "Estimate",
    "Evaluation",
    "InputError",
    "InputWarning",
    "Panel",
    "Policy",
    "Replayed",
    "Review",
    "Row",
    "Summary",
    "Sweep",
    "SweepPoint",
    "sweep",
]

# Names load on first use, so that `abc-control --help` does not wait for numba or pandas.
_HOMES = {
    "Candidate": "decision",
    "Case": "method.rows",
    "Change": "changes",
    "Comparison": "changes",
    "Config": "config",
    "Controller": "controller",
    "Dataset": "corpus.dataset",
    "Decision": "decision",
    "Estimate": "method.estimate",
    "Evaluation": "evaluation",
    "InputError": "solvers.errors",
    "InputWarning": "solvers.errors",
    "Panel": "decision",
    "Policy": "policy",
    "Replayed": "storage.audit",
    "Review": "review",
    "Row": "method.rows",
    "Summary": "explain.summary",
    "Sweep": "conservativeness",
    "SweepPoint": "conservativeness",
    "sweep": "conservativeness",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"abc_control.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
