"""A residual time-delay neural network (TDNN) over cepstra, with one output per two frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.io.store import serializable

FRAME_STEP = 2  # input frames per output frame
INPUT_OFFSETS = range(-2, 4)  # of the input frames that the first layer reads


@serializable("time-delay network")
@dataclass(frozen=True, eq=False)
class TimeDelayNetwork:
    """An input layer, residual layers over three frames each, and a linear output layer.

    Attributes:
        weights: One float32 matrix (input_dim + 1, output_dim) per layer; its last row is the bias.
        dilations: For each residual layer, the spacing of its three frames, in output frames.
    """

    weights: tuple[Floats, ...]
    dilations: tuple[int, ...]

    @property
    def context(self) -> int:
        """The number of output frames that the residual layers consume at each end."""
        return sum(self.dilations)

    def pad_inputs(self, frames: Floats) -> Floats:
        """Repeat the first and last of `frames` (frame_count, dim), so that no output is lost."""
        margin = FRAME_STEP * self.context
        widths = margin - INPUT_OFFSETS[0], margin + INPUT_OFFSETS[-1]
        return np.pad(frames, (widths, (0, 0)), "edge")

    def compute_layers(self, inputs: Floats) -> list[tuple[Floats, Floats]]:
        """Return each layer's input and output for `inputs`, a result of `splice_inputs`.

        A residual layer's output is its increment. The last output holds the logits, of shape
        (len(inputs) - 2 * context, class_count).
        """
        hidden = _apply_relu_layer(inputs, self.weights[0])
        layers = [(inputs, hidden)]
        for weights, dilation in zip(self.weights[1:-1], self.dilations, strict=True):
            center = hidden[dilation:-dilation]
            spliced = np.hstack([hidden[: len(center)], center, hidden[2 * dilation :]])
            layers.append((spliced, _apply_relu_layer(spliced, weights)))
            hidden = center + layers[-1][1]
        return [*layers, (hidden, _apply_affine_layer(hidden, self.weights[-1]))]

    def compute_gradients(
        self, layers: Sequence[tuple[Floats, Floats]], logit_gradients: Floats
    ) -> list[Floats]:
        """Backpropagate `logit_gradients` through `layers`; return one gradient per `weights`."""
        gradients = [_compute_weight_gradient(layers[-1][0], logit_gradients)]
        hidden = logit_gradients @ self.weights[-1][:-1].T
        for index, dilation in reversed(list(enumerate(self.dilations, 1))):
            spliced, increment = layers[index]
            active = hidden * (increment > 0)
            gradients.append(_compute_weight_gradient(spliced, active))
            left, center, right = np.hsplit(active @ self.weights[index][:-1].T, 3)
            hidden = np.pad(hidden + center, ((dilation, dilation), (0, 0)))
            hidden[: len(left)] += left
            hidden[2 * dilation :] += right
        inputs, outputs = layers[0]
        return [_compute_weight_gradient(inputs, hidden * (outputs > 0)), *reversed(gradients)]


def splice_inputs(frames: Floats) -> Floats:
    """Return the first layer's inputs for consecutive `frames` (frame_count, dim), as a view."""
    dim = frames.shape[1]
    windows = np.lib.stride_tricks.sliding_window_view(frames.ravel(), len(INPUT_OFFSETS) * dim)
    return windows[:: FRAME_STEP * dim]


def _apply_affine_layer(inputs: Floats, weights: Floats) -> Floats:
    outputs = np.ascontiguousarray(inputs) @ weights[:-1]
    outputs += weights[-1]
    return outputs


def _apply_relu_layer(inputs: Floats, weights: Floats) -> Floats:
    outputs = _apply_affine_layer(inputs, weights)
    return np.maximum(outputs, np.float32(0), out=outputs)


def _compute_weight_gradient(inputs: Floats, output_gradients: Floats) -> Floats:
    return np.vstack([inputs.T @ output_gradients, output_gradients.sum(0)])
