"""The ways to get a log of decisions: from a file, from arrays or from an environment."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from abc_control.common.checks import whole
from abc_control.corpus.events.prepared import Prepared
from abc_control.corpus.events.reading import read_further, read_training
from abc_control.corpus.log import ActionType, Log
from abc_control.corpus.readers.arrays import read_arrays
from abc_control.corpus.readers.formats.d4rl_names import normalized_score
from abc_control.corpus.readers.formats.recording import record
from abc_control.corpus.readers.formats.sources import Source
from abc_control.corpus.readers.roles.options import Columns
from abc_control.corpus.readers.training import interpret
from abc_control.corpus.schema import Schema
from abc_control.solvers.arrays import Floats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Log):
    """Logged episodes. Build one with ``read``, ``from_arrays`` or ``record``.

    ``len(data)`` counts rows and ``data.n_episodes`` episodes. The other attributes are internal.
    """

    @classmethod
    def read(
        cls,
        source: str | PathLike[str] | pd.DataFrame | Mapping[str, Any] | Prepared,
        *,
        episode: str | None = None,
        time: str | Sequence[str] | None = None,
        action: str | Sequence[str] | None = None,
        reward: str | Mapping[str, float] | None = None,
        terminal: str | None = None,
        timeout: str | None = None,
        features: Sequence[str] | None = None,
        ignore: Sequence[str] | None = None,
        action_type: ActionType | None = None,
        outcome: str | None = None,
        categorical: Sequence[str] | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        max_steps: int | None = None,
        independent: bool | None = None,
        start: str | None = None,
        missing: Sequence[str | float] | None = None,
        empty: Mapping[str, str | float] | None = None,
        lagged: Sequence[str] | None = None,
        max_gap: float | None = None,
        probability: str | None = None,
        control: Any = None,
        cluster: str | None = None,
        weight: str | None = None,
        duration: str | None = None,
        event: str | None = None,
        horizon: float | None = None,
        harms: Mapping[str, str] | None = None,
    ) -> Dataset:
        """Read a log with one row per decision.

        A role that is not given goes to the column with its conventional name, such as ``reward``
        or ``done``, unless that column is in ``ignore`` or has another use.

        Args:
            source: The path of a CSV, JSON Lines, xlsx, Parquet, npz or HDF5 file, or of a Minari
                dataset; a D4RL or Minari name; a DataFrame; a dictionary of arrays, such as
                D4RL's; or a ``MinariDataset``. Or the path of a recipe for raw events, ending in
                .toml, or what ``prepare`` made of one. The recipe then gives the roles.
            episode: The column of episode ids. Without one, the end flags split the rows.
            time: The column that orders an episode's rows, or a date's and a clock's. Without one,
                the file's order does.
            action: The action's column, or a list of columns.
            reward: The column of rewards, or an expression over columns, or several of those with
                their weights, as ``{"quality": 1, "stall": -4.3}``. Without rewards, the controller
                imitates the log.
            terminal: The column that marks a real end, after which nothing more is earned.
            timeout: The column that marks where only the recording stopped. An episode that ends
                without a terminal flag counts as a timeout.
            features: The observed columns. By default, every column without another role.
            ignore: Columns to leave out of the default features and the conventional roles.
            action_type: Overrides the type that the actions suggest.
            outcome: A column or an expression with one value per episode, which is added to the
                reward of its last action.
            categorical: Features whose numbers are labels, such as ward 1, 2 and 7.
            encoding: That of a text file which is not Unicode, such as "cp1250".
            sheet: The name of a workbook's sheet.
            max_steps: The time limit that ended episodes, for D4RL arrays without timeouts.
            independent: Every row is a decision of its own, whose reward is its whole outcome.
                False says that rows which seem unrelated are one episode all the same.
            start: The column that marks each episode's first row.
            missing: The numbers and words that stand for an empty cell. By default, usual codes
                such as -9999, where they lie far from a column's other values.
            empty: By column, what its empty cells mean: a number, a label, or "unknown".
            lagged: Columns whose cells belong to the row before, as the action that led to a row.
            max_gap: The longest step, in the time's unit or in seconds. A longer one ends an
                episode with a timeout. By default 3.5 steps if they are regular, and else none.
            probability: The column with the known chance of the discrete action that was logged.
            control: The discrete action that others are compared with.
            cluster: A column that is equal for episodes that share their luck, such as a school's.
            weight: The column of sampling weights: how many each episode stands for.
            duration: In place of an outcome, the time to an event, or to the end of follow-up.
            event: The flag that is set if the event ended that time, and not if it was censored.
            horizon: The outcome is the time without the event, up to this. By default it is the
                time by which three quarters would have been censored.
            harms: Outcomes that must not get commoner, as columns or expressions by name, such as
                ``{"low": "next(cgm) < 70"}``.

        Raises:
            InputError: The table cannot be read in one way only; the message says where and why.
        """
        options = dict(locals())
        del options["cls"], options["source"], options["action_type"]
        return cls._of(read_training(source, Columns(**options), action_type))

    @classmethod
    def _of_episodes(cls, schema: Schema, episodes: Sequence[Sequence[ArrayLike]]) -> Dataset:
        """From each one's stored observations and actions, with no rewards and no source."""
        observations, actions = map(np.concatenate, zip(*episodes, strict=True))
        starts, n = np.cumsum([0, *(np.shape(seen)[0] for seen, _ in episodes)]), len(episodes)
        ends = np.full(n, schema.independent), tuple(range(n)), None, ("",) * n
        lacking, lines = replace(schema, components=()), np.zeros(starts[-1], int)
        return cls(lacking, observations, actions, None, starts, *ends, lines, None)

    @classmethod
    def from_arrays(
        cls,
        observations: ArrayLike,
        actions: ArrayLike,
        rewards: ArrayLike | Mapping[str, ArrayLike] | None = None,
        *,
        reward_weights: Mapping[str, float] | None = None,
        terminals: ArrayLike | None = None,
        timeouts: ArrayLike | None = None,
        next_observations: ArrayLike | None = None,
        action_type: ActionType | None = None,
    ) -> Dataset:
        """Build a dataset from consecutive rows. Episodes are numbered from 0.

        Args:
            observations: (n_rows, n_features), or (n_rows,) for one feature. NaN is missing.
            actions: (n_rows,) numbers or labels, or (n_rows, n_components). A continuous action
                comes back in the shape of one row: a float or an array.
            rewards: (n_rows,), or several such arrays by name, or None to imitate the log.
            reward_weights: By name, what each of several rewards is multiplied by; 1 if absent.
            terminals: (n_rows,) true on the row that really ends an episode.
            timeouts: (n_rows,) true on the row where only an episode's recording stopped.
            next_observations: Like ``observations``; supplies what followed each last row.
            action_type: Overrides the type that the actions suggest.

        Raises:
            InputError: The arrays disagree in length, or hold unusable values.
        """
        arrays = observations, actions, rewards, terminals, timeouts, next_observations
        return cls._of(read_arrays(*arrays, action_type, reward_weights))

    @classmethod
    def record(
        cls,
        env: Any,
        policy: Callable[[Any], Any] | None = None,
        *,
        n_episodes: int,
        seed: int = 0,
        max_steps: int = 100_000,
    ) -> Dataset:
        """Run a policy in a Gymnasium environment, and log what happens.

        Args:
            env: An environment, or its id.
            policy: Maps an observation to an action. Its ``reset`` method, if it has one, is
                called before each episode. None acts at random.
            n_episodes: How many episodes to run.
            seed: Episode ``i`` starts from ``env.reset(seed=seed + i)``.
            max_steps: An episode that lasts this long ends with a timeout.

        Raises:
            InputError: The environment is unknown, or its spaces are not numbers and labels.
        """
        n_episodes, seed = whole("n_episodes", n_episodes), whole("seed", seed, 0)
        table = record(env, policy, n_episodes, seed, whole("max_steps", max_steps))
        return cls._of(interpret(table, Columns()).data)

    @staticmethod
    def d4rl_score(name: str, returns: ArrayLike) -> float | Floats:
        """Put undiscounted returns on D4RL's scale: 0 for a random policy, 100 for an expert.

        Args:
            name: A D4RL dataset, such as "hopper-medium-v2".
            returns: One episode's total reward, or an array of them.

        Raises:
            InputError: D4RL has no reference returns under that name.
        """
        return normalized_score(name, returns)

    @classmethod
    def _of(cls, log: Log) -> Self:
        return cls(**{field.name: getattr(log, field.name) for field in fields(log)})


def read_like(source: Source, schema: Schema, *, rewards: bool = False) -> Dataset:
    """Read a later log into ``schema``'s terms; see ``read_further``."""
    return Dataset._of(read_further(source, schema, (), rewards)[0])
