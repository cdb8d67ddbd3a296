import numpy as np
import pytest
from scipy.special import expit

from abc_control.solvers.perceptrons import Perceptrons


def layers_of(rng, n_inputs, n_outputs):
    shapes = (n_inputs, 24), (24, 16), (16, n_outputs), (n_inputs, n_outputs)
    return [(rng.normal(size=(3, a, b)), rng.normal(size=(3, 1, b))) for a, b in shapes]


@pytest.mark.parametrize("seed", range(8))
def test_the_kernel_computes_what_numpy_does_whatever_the_other_rows(seed):
    rng = np.random.default_rng(seed)
    n, n_inputs, n_outputs = rng.integers(1, 80), rng.integers(1, 30), rng.integers(1, 40)
    layers, inputs = layers_of(rng, n_inputs, n_outputs), rng.normal(size=(n, n_inputs))
    own = [rng.normal(size=(3, 5, width)) for width in (24, n_outputs)] if seed % 2 else []

    def number(rows):
        return (np.abs(rows[:, [0, -1]]) * 100).astype(np.int64) % 5 if own else None

    def through(layer, values):
        return values @ layers[layer][0] + layers[layer][1]

    added = [table[:, number(inputs)].sum(axis=2) for table in own] or [0, 0]
    first = through(0, inputs) + added[0]
    second = through(1, first * expit(first))
    hidden, network = second * expit(second), Perceptrons.of(*layers, own=own, number=number)
    expected = through(2, hidden) + through(3, inputs) + added[1]
    np.testing.assert_allclose(network(inputs), expected, atol=1e-10)
    np.testing.assert_allclose(network.hidden(inputs), hidden, atol=1e-10)
    np.testing.assert_array_equal(network(inputs[:1]), network(inputs)[:, :1])


def test_shapes_that_the_kernel_would_read_past_are_refused():
    layers = layers_of(np.random.default_rng(0), 5, 2)
    with pytest.raises(ValueError, match="inputs do not fit"):
        Perceptrons.of(*layers, own=[], number=lambda _: None)(np.zeros((1, 4)))
    with pytest.raises(ValueError, match="layers do not fit"):
        Perceptrons.of(layers[0], layers[0], *layers[2:], own=[], number=lambda _: None)


def test_the_activation_is_scipys_at_any_size():
    identity, nothing = (np.ones((1, 1, 1)), np.zeros((1, 1, 1))), (np.zeros((1, 1, 1)),) * 2
    network = Perceptrons.of(identity, identity, identity, nothing, own=[], number=lambda _: None)
    inputs = np.append(np.linspace(-60, 60, 2001), [-1e12, 1e12])[:, None]
    once = inputs * expit(inputs)
    np.testing.assert_allclose(network(inputs)[0], once * expit(once), rtol=1e-13, atol=1e-15)
