"""The hour that a local clock runs through twice, when summer time ends.

Times without a zone cannot be ordered within it, and sorted rows do not even show that it came
twice. A reading that was taken after a dose could then pass for the reason behind it. So readings
from such an hour count as known at its end, and a step that holds only part of it has no action.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from abc_control.corpus.events.grid import Clock, Grid
from abc_control.corpus.events.recipe import HOUR, NEVER
from abc_control.corpus.events.tables import Events, Raw
from abc_control.solvers.arrays import Bools, Ints

_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Havana"),
    *("America/Mexico_City", "America/Santiago", "America/Sao_Paulo", "Asia/Jerusalem"),
    *("Asia/Beirut", "Asia/Tehran", "Africa/Cairo", "Australia/Sydney"),
)
"""Between them, these have had nearly every rule for setting clocks back."""
_AROUND = np.arange(-2, 3)  # hours over which an even pace shows that none came twice
_YEARS = np.array(["1970", "2200"], "M8[h]").astype(np.int64)


@dataclass(frozen=True, eq=False)
class RepeatedHours:
    """The episodes, and their hours since 1970, that may have come twice and hold a step's time."""

    episodes: Ints
    hours: Ints

    @classmethod
    def among(cls, raws: list[Raw], clock: Clock) -> "RepeatedHours":
        timed = [one for raw in raws for one in raw.events if one.item.kind != "facts"]
        hours = [pd.unique(ticks // HOUR) for one in timed for ticks in (one.time, one.known)]
        possible = _ambiguous(np.unique(np.concatenate([np.empty(0, np.int64), *hours])))
        found: set[tuple[int, int]] = set()
        even: set[tuple[int, int]] = set()
        for events in timed if len(possible) else ():
            for ticks in (events.time, events.known):
                at = np.isin(ticks // HOUR, possible[:, None] + _AROUND)
                pairs = pd.DataFrame({"episode": events.episode[at], "hour": ticks[at] // HOUR})
                counts = pairs.value_counts().to_dict()
                for episode, hour in (pair for pair in counts if pair[1] in possible):
                    paces = {counts.get((episode, hour + shift), 0) for shift in _AROUND}
                    (even if len(paces) == 1 else found).add((episode, hour))
        episodes, hours_of = np.array(sorted(found - even), np.int64).reshape(-1, 2).T
        first, last = (clock.after(episodes, hours_of * HOUR + end) for end in (0, HOUR - 1))
        return cls(episodes[first != last], hours_of[first != last])

    def delayed(self, events: Events) -> Events:
        """Make readings known no sooner than the end of such an hour."""
        item = events.item
        if not len(self.hours) or item.role != "observations" or item.kind != "events":
            return events
        inside = self._holds(events.episode, events.known) & (events.known < NEVER)
        ends = (events.known // HOUR + 1) * HOUR - 1
        return replace(events, known=np.where(inside, ends, events.known))

    def steps(self, grid: Grid) -> Bools:
        """(n_rows,) those that begin or end within such an hour."""
        if not len(self.hours):
            return np.zeros(len(grid.episodes), bool)
        begins, ends = (
            self._holds(grid.episodes, times) & (times % HOUR > 0)
            for times in (grid.times, grid.times + grid.clock.step)
        )
        return begins | ends

    def _holds(self, episodes: Ints, ticks: Ints) -> Bools:
        hours = (ticks // HOUR).clip(*_YEARS)
        return np.isin(episodes * _YEARS[1] + hours, self.episodes * _YEARS[1] + self.hours)


def _ambiguous(hours: Ints) -> Ints:
    """Those hours since 1970 that some zone had twice."""
    hours = hours[(hours > _YEARS[0]) & (hours < _YEARS[1])]
    clock = pd.DatetimeIndex(hours.astype("M8[h]"))
    placed = (clock.tz_localize(zone, "NaT", "shift_forward") for zone in _ZONES)
    return hours[np.any([times.isna() for times in placed], axis=0)]
