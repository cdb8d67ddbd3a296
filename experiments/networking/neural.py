"""Train a small neural controller online, by proximal policy optimisation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Categorical, Distribution, Normal

from abc_control.encoder.torch_tools import own_torch_state
from abc_control.experiments.networking.trace_env import Scheme, TraceEnv
from abc_control.solvers.arrays import Floats

_WIDTH, _STEPS_PER_ROUND, _N_EPOCHS, _BATCH = 64, 8192, 3, 1024
_DISCOUNT, _TRACE_DECAY, _CLIP, _RATE, _ENTROPY = 0.95, 0.9, 0.2, 3e-3, 0.05


class Squash(nn.Module):
    """Pick the features that the network may see, and tame their tails."""

    def __init__(self, columns: Sequence[int]) -> None:
        super().__init__()
        self.columns: Tensor
        self.centre: Tensor
        self.scale: Tensor
        self.register_buffer("columns", torch.tensor(columns))
        self.register_buffer("centre", torch.zeros(len(columns)))
        self.register_buffer("scale", torch.ones(len(columns)))

    def forward(self, observations: Tensor) -> Tensor:
        return torch.asinh((observations[:, self.columns] - self.centre) / self.scale)

    def fit(self, observations: Tensor) -> None:
        shares = torch.tensor([0.16, 0.5, 0.84])
        low, self.centre, high = torch.quantile(observations[:, self.columns], shares, dim=0)
        self.scale = (high - low).clamp(min=1e-3) / 2


def untrained(
    env: TraceEnv, features: Sequence[str], n_outputs: int | None = None
) -> nn.Sequential:
    """Maps observations to a score for each discrete action, or to a continuous action."""
    return nn.Sequential(
        Squash([env.feature_names.index(name) for name in features]),
        *(nn.Linear(len(features), _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, _WIDTH), nn.ReLU()),
        nn.Linear(_WIDTH, n_outputs or int(getattr(env.action_space, "n", 1))),
    )


def as_scheme(env: TraceEnv, network: nn.Module) -> Scheme:
    """The network's most likely action."""

    def scheme(states: Floats) -> Floats:
        with torch.no_grad():
            outputs = network(_tensor(states[:, env.columns])).numpy()
        return outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0]

    return scheme


def train(env: TraceEnv, features: Sequence[str], n_steps: int, seed: int) -> nn.Sequential:
    """Train on ``env``'s traces. The controller sees ``features``; its critic sees all of env's."""
    rng, n_rounds = np.random.default_rng(seed), max(n_steps // _STEPS_PER_ROUND, 1)
    with own_torch_state(seed):
        actor, critic = untrained(env, features), untrained(env, env.feature_names, 1)
        log_spread = nn.Parameter(torch.ones(()))
        parameters = [*actor.parameters(), *critic.parameters(), log_spread]
        optimiser = torch.optim.Adam(parameters, _RATE, fused=True)

        def policy(observations: Tensor) -> Distribution:
            outputs = actor(observations)
            if outputs.shape[1] > 1:
                return Categorical(logits=outputs, validate_args=False)
            return Normal(outputs[:, 0], log_spread.exp(), validate_args=False)

        def explore(states: Floats) -> Floats:
            return policy(_tensor(states[:, env.columns])).sample().numpy()

        for turn in range(-1, n_rounds):
            picks = rng.integers(len(env.traces), size=_STEPS_PER_ROUND // env.N_STEPS)
            with torch.no_grad():
                seen, taken, components = env.play(explore, [env.traces[i] for i in picks], rng)
                x, actions = _tensor(seen[:, :-1]).flatten(0, 1), _tensor(taken).flatten()
                if turn < 0:  # the first round only sets the scale of the inputs
                    for network in (actor, critic):
                        network[0].fit(x)  # type: ignore[operator]
                    continue
                values = critic(_tensor(seen).flatten(0, 1)).reshape(len(seen), -1).numpy()
                # An outage that no action could have helped must not drown the rest of a batch.
                rewards = np.maximum(components @ env.weights, -30.0) * (1 - _DISCOUNT)
                gains = _advantages(rewards, values, env.ENDS)
                targets = _tensor(gains + values[:, :-1]).flatten()
                advantages = _tensor((gains - gains.mean()) / (gains.std() + 1e-8)).flatten()
                before = policy(x).log_prob(actions)
            left = 1 - turn / n_rounds
            optimiser.param_groups[0]["lr"] = _RATE * left
            for _ in range(_N_EPOCHS):
                for rows in torch.randperm(len(x)).chunk(_STEPS_PER_ROUND // _BATCH):
                    now = policy(x[rows])
                    ratio, gain = (
                        (now.log_prob(actions[rows]) - before[rows]).exp(),
                        advantages[rows],
                    )
                    kept = torch.minimum(ratio * gain, ratio.clamp(1 - _CLIP, 1 + _CLIP) * gain)
                    loss = (
                        nn.functional.mse_loss(critic(x[rows])[:, 0], targets[rows]) - kept.mean()
                    )
                    optimiser.zero_grad()
                    (loss - _ENTROPY * left * now.entropy().mean()).backward()
                    optimiser.step()
    return actor.requires_grad_(False)


def _advantages(rewards: Floats, values: Floats, ends: bool) -> Floats:
    """Generalised advantages of (n, length) rewards, given (n, length + 1) values."""
    following = values[:, 1:].copy()
    following[:, -1] *= not ends
    gains = rewards + _DISCOUNT * following - values[:, :-1]
    for step in reversed(range(rewards.shape[1] - 1)):
        gains[:, step] += _DISCOUNT * _TRACE_DECAY * gains[:, step + 1]
    return gains


def _tensor(array: Floats) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
