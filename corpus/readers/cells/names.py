"""The spellings and words of column names, and what some of them suggest."""

import re
import unicodedata
from collections.abc import Iterable

from abc_control.corpus.readers.cells.texts import clean


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def name_key(name: str) -> str:
    """Give the spellings of one column name the same key: "Heart Rate" and "heart_rate"."""
    return re.sub(r"[ _-]+", " ", unicodedata.normalize("NFKC", clean(name)).casefold())


def words(name: str) -> list[str]:
    """Split "patientID" or "patient_id" into "patient" and "id"."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


ID_WORDS = vocabulary("id uid uuid guid mrn identifier")
EPISODE_WORDS = ID_WORDS | vocabulary(
    "episode ep trajectory traj rollout stay admission encounter patient subject participant user "
    "customer session run trial game case batch"
)
ARRIVAL_WORDS = vocabulary(
    "reported report resulted result released release stored store storetime entered verified "
    "validated available issued authorised authorized known received arrived"
)
"""Among the names of times, these suggest when a result became known."""
DAY_NAMES = ("date", "day")
TIME_WORDS = vocabulary(
    "t time timestamp date datetime step timestep tick frame round period visit second minute "
    "hour day week month year seconds minutes hours days weeks months"
)
PROBABILITY_NAMES = (
    *("prob", "probability", "propensity", "propensity_score", "pscore", "action_prob"),
    *("action_probability", "behavior_prob", "behaviour_prob", "logging_prob"),
)
"""Columns that may hold the probability of the logged action."""


def is_list(given: object) -> bool:
    return isinstance(given, Iterable) and not isinstance(given, str)


def as_names(given: object) -> list[str]:
    if isinstance(given, Iterable) and is_list(given):
        return [str(name) for name in given]
    return [] if given is None else [str(given)]


def as_name(given: object) -> str | None:
    return next(iter(as_names(given)), None)
