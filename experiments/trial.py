"""One seed's log, and every method fitted to it."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from abc_control.beliefs.dynamics.model import fit_corpus
from abc_control.beliefs.dynamics.pooling import EncodedRows
from abc_control.config import Config
from abc_control.corpus.dataset import Dataset
from abc_control.experiments.baselines.cloning import Cloning
from abc_control.experiments.baselines.neighbours import with_neighbours
from abc_control.experiments.baselines.planning import Planner
from abc_control.experiments.study import Study
from abc_control.method.acting import actor_of
from abc_control.method.model import Model
from abc_control.method.rollouts import Actor
from abc_control.selection.fitting import fit_model
from abc_control.storage.model_file import load_model, save_model

OURS, IDENTITY = "Ours", "Ours, identity encoder"
LINEAR, MLP = "Cloning, linear", "Cloning, MLP"
ONE, TEN = "1 neighbour, beliefs", "10 neighbours, beliefs"
RAW_ONE, RAW_TEN = "1 neighbour, raw", "10 neighbours, raw"
MPC = "MPC, learned model"
METHODS = OURS, IDENTITY, LINEAR, MLP, RAW_ONE, RAW_TEN, ONE, TEN, MPC

_QUICK_UPDATES = 100


@cache
def _warm_up() -> None:
    """Import torch and compile the kernels, so that no fit's time includes that."""
    rows = np.random.default_rng(0).random((3, 50, 1))
    fit_model(Dataset.from_arrays(rows[0], rows[1], rows[2, :, 0]), Config(n_updates=1), False)


class Trial:
    """Every baseline gets the window that our encoder chose. Our model is kept in the study."""

    def __init__(
        self,
        study: Study,
        name: str,
        seed: int,
        generate: Callable[[int], Dataset],
        **settings: Any,
    ) -> None:
        self.study, self.name, self.seed, self._generate = study, name, seed, generate
        self._updates: dict[str, Any] = {"n_updates": _QUICK_UPDATES} if study.quick else {}
        self.config = Config(seed=seed, **settings | self._updates)
        if study.quick:  # a named belief spares the world models
            self.config = replace(self.config, belief="dynamics")

    def cell(self, what: str, compute: Callable[..., Any], *arguments: Any) -> Any:
        return self.study.cell((self.name, self.seed, what), compute, *arguments)

    @cached_property
    def data(self) -> Dataset:
        return self._generate(self.seed)

    @cached_property
    def fit(self) -> dict[str, Any]:
        """Our fit's CPU seconds, and what it chose."""

        def measure() -> dict[str, Any]:
            _warm_up()
            data, start = self.data, time.process_time()
            model = fit_model(data, self.config, False)
            seconds = time.process_time() - start
            save_model(model, self.study.path("models", (self.name, self.seed), ".abc"))
            chosen = {"history": model.search.encoder.history, "epsilon": model.epsilon}
            return {
                "seconds": seconds,
                "belief": model.belief,
                "effect": model.calibration.effect,
                "departs": not model.stays,
            } | chosen

        return self.cell("fit", measure)

    @cached_property
    def model(self) -> Model:
        path = self.study.path("models", (self.name, self.seed), ".abc")
        if self.fit and not path.exists():  # the fit's cell outlived its model
            save_model(fit_model(self.data, self.config, False), path)
        return load_model(path)

    @cached_property
    def dynamics(self) -> Model:
        """Our model, or if it has cohorts, one with the dynamics belief that baselines can vary."""
        if self.model.belief == "dynamics":
            return self.model
        return fit_model(self.data, replace(self.config, belief="dynamics"), False)

    @cached_property
    def identity(self) -> Model:
        config = replace(self.config, encoder="identity", history=self.fit["history"])
        return fit_model(self.data, config, False)

    def refitted(self, **settings: Any) -> Model:
        """Our encoder, with other settings for all that follows it."""
        search = self.dynamics.search
        rows = EncodedRows(search.data, search.encoder, replace(self.config, **settings))
        return fit_corpus(rows, self.dynamics.held_out, False)

    def cloning(self, method: str) -> Cloning:
        hidden = (128, 128) if method == MLP else ()
        return Cloning(self.data, self.fit["history"], hidden, seed=self.seed, **self._updates)

    def actor(self, method: str) -> Actor:
        if method in (LINEAR, MLP):
            return self.cloning(method)
        if method == MPC:
            return Planner(self.data, self.fit["history"], seed=self.seed, **self._updates)
        return actor_of(self.controller(method))

    def controller(self, method: str) -> Model:
        """The model of a method that decides from cases."""
        models: dict[str, Callable[[], Model]] = {
            OURS: lambda: self.model,
            IDENTITY: lambda: self.identity,
            ONE: lambda: with_neighbours(self.dynamics, 1),
            TEN: lambda: with_neighbours(self.dynamics, 10),
            RAW_ONE: lambda: with_neighbours(self._raw, 1),
            RAW_TEN: lambda: with_neighbours(self._raw, 10),
        }
        return models[method]()

    @cached_property
    def _raw(self) -> Model:
        """The identity encoder, without the cost of values that the neighbours would not use."""
        config = replace(self.config, encoder="identity", history=self.fit["history"])
        model = fit_model(self.data, replace(config, values="logged", pool_radius=0.0), False)
        return replace(model, search=replace(model.search, config=config))
