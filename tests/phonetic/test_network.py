"""The time-delay network against a naive loop, and its gradients against finite differences."""

import numpy as np
import pytest
from tables import assert_close

from kaldiplug.phonetic.network import TimeDelayNetwork, splice_inputs

INPUT_DIM, HIDDEN_DIM, CLASS_COUNT, DILATIONS = 3, 4, 5, (1, 3)


@pytest.fixture
def network():
    rng = np.random.default_rng(0)
    shapes = [(6 * INPUT_DIM, HIDDEN_DIM), *[(3 * HIDDEN_DIM, HIDDEN_DIM)] * 2]
    shapes.append((HIDDEN_DIM, CLASS_COUNT))
    weights = tuple(rng.normal(0, 0.5, (rows + 1, columns)) for rows, columns in shapes)
    return TimeDelayNetwork(weights, DILATIONS)


def compute_naive_logits(network, frames, output_index):
    def compute_hidden(layer, index):
        if layer == 0:
            rows = np.clip(2 * index + np.arange(-2, 4), 0, len(frames) - 1)
            return np.maximum(np.append(frames[rows], 1) @ network.weights[0], 0)
        dilation = DILATIONS[layer - 1]
        inputs = [compute_hidden(layer - 1, index + step * dilation) for step in (-1, 0, 1)]
        return inputs[1] + np.maximum(np.append(inputs, 1) @ network.weights[layer], 0)

    return np.append(compute_hidden(len(DILATIONS), output_index), 1) @ network.weights[-1]


@pytest.mark.parametrize("frame_count", [1, 2, 7, 30])
def test_logits_equal_naive_loop(network, frame_count):
    frames = np.random.default_rng(1).normal(size=(frame_count, INPUT_DIM))
    actual = network.compute_layers(splice_inputs(network.pad_inputs(frames)))[-1][1]
    indices = range((frame_count + 1) // 2)
    assert_close(actual, [compute_naive_logits(network, frames, i) for i in indices], 1e-10)


def test_gradients_equal_finite_differences(network):
    rng, step = np.random.default_rng(1), 1e-6
    inputs = splice_inputs(rng.normal(size=(30, INPUT_DIM)))
    layers = network.compute_layers(inputs)
    logit_gradients = rng.normal(size=layers[-1][1].shape)

    def compute_loss():
        return (network.compute_layers(inputs)[-1][1] * logit_gradients).sum()

    gradients, loss = network.compute_gradients(layers, logit_gradients), compute_loss()
    for weights, actual in zip(network.weights, gradients, strict=True):
        expected = np.empty_like(weights)
        for index in np.ndindex(weights.shape):
            weights[index] += step
            expected[index] = (compute_loss() - loss) / step
            weights[index] -= step
        assert_close(actual, expected, 1e-6)
