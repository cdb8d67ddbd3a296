"""The peers: a deep policy, and other ways to find the closest point of a hull.

Each of those takes (n, dim) queries and their (n, k, dim) neighbours, and gives (n, k) weights.
None also finds the least spread.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import nnls

from abc_control.common.errors import require
from abc_control.solvers.arrays import Floats

Solver = Callable[[Floats, Floats], Floats]
ADAM_STEPS = 1000


def deep_policy(n_inputs: int, n_actions: int) -> Callable[[Floats], Floats]:
    """d3rlpy's default size, two layers of 256, with none of that library's own overhead."""
    nn = torch.nn
    layers = nn.Linear(n_inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU()
    network = nn.Sequential(*layers, nn.Linear(256, n_actions), nn.Tanh())

    def act(observation: Floats) -> Floats:
        with torch.no_grad():
            return network(torch.tensor(observation[None], dtype=torch.float32)).numpy()[0]

    return act


def compiled_cvxpy(k: int, dim: int) -> Solver:
    """One parametrised problem, already compiled, for cvxpy's default solver."""
    cp = require("cvxpy", "bench")
    weights, offsets = cp.Variable(k, nonneg=True), cp.Parameter((dim, k))
    problem = cp.Problem(cp.Minimize(cp.sum_squares(offsets @ weights)), [cp.sum(weights) == 1])

    def solve_one(query: Floats, points: Floats) -> Floats:
        offsets.value = (points - query).T
        problem.solve()
        return weights.value

    solve_one(np.zeros(dim), np.ones((k, dim)))
    return lambda queries, neighbours: np.array(list(map(solve_one, queries, neighbours)))


def by_nnls(queries: Floats, neighbours: Floats) -> Floats:
    """Lawson and Hanson's reduction: ask that the weights sum to one, then rescale them."""
    n, k, dim = neighbours.shape
    systems = np.ones((n, dim + 1, k))
    systems[:, :dim] = (neighbours - queries[:, None]).transpose(0, 2, 1)
    target = np.eye(dim + 1)[-1]
    weights = np.array([nnls(system, target)[0] for system in systems])
    return weights / weights.sum(axis=1, keepdims=True)


def by_adam(queries: Floats, neighbours: Floats, n_steps: int = ADAM_STEPS) -> Floats:
    """The paper's solver: Adam on softmax weights, all queries in one float32 batch."""
    targets, points = (torch.tensor(part, dtype=torch.float32) for part in (queries, neighbours))
    logits = torch.zeros(points.shape[:2], requires_grad=True)
    optimiser = torch.optim.Adam([logits], 0.01)
    for _ in range(n_steps):
        optimiser.zero_grad()
        blends = torch.bmm(logits.softmax(1)[:, None], points)[:, 0]
        (blends - targets).square().sum().backward()
        optimiser.step()
    return logits.detach().double().softmax(1).numpy()


def residuals_of(weights: Floats, queries: Floats, neighbours: Floats) -> Floats:
    """After making the weights exactly convex, so that no peer gains from its tolerance."""
    weights = weights.clip(0) / weights.clip(0).sum(axis=1, keepdims=True)
    return np.linalg.norm(np.einsum("nk,nkd->nd", weights, neighbours) - queries, axis=1)
