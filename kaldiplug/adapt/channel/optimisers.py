"""Gradient ascent with weight decay toward zero parameters, which give the identity map."""

import numpy as np

from kaldiplug.adapt.channel.forms import Parameters

EPSILON = 1e-20


class GradientAscent:
    """The paper's optimizer: one step per epoch, at a learning rate set by the first gradient.

    Each step scales the parameters by 1 - `initial_step_size` * `weight_decay`.
    """

    uses_minibatches = False
    initial_step_size = 0.05

    def __init__(self, weight_decay: float) -> None:
        self._decay_factor = max(1 - self.initial_step_size * weight_decay, 0)
        self._learning_rate = 0.0

    def step(self, parameters: Parameters, gradient: Parameters) -> Parameters:
        """Return `parameters` after one ascent step along `gradient`, which has the same shapes."""
        max_rms = max(float(np.mean(part**2)) for part in gradient) ** 0.5
        self._learning_rate = self._learning_rate or self.initial_step_size / (max_rms + EPSILON)
        return [
            self._decay_factor * p + self._learning_rate * g
            for p, g in zip(parameters, gradient, strict=True)
        ]


class Adam:
    """AdamW with one second moment per array, so low-occupancy Gaussians get small updates.

    Each step scales the parameters by 1 - `learning_rate` * `weight_decay`.
    """

    uses_minibatches = True
    learning_rate, beta1, beta2 = 0.01, 0.9, 0.99

    def __init__(self, weight_decay: float) -> None:
        self._decay_factor = max(1 - self.learning_rate * weight_decay, 0)
        self._step_count = 0
        self._first_moments: Parameters = []
        self._second_moments = np.zeros(1)

    def step(self, parameters: Parameters, gradient: Parameters) -> Parameters:
        """Return `parameters` after one ascent step along `gradient`, which has the same shapes."""
        self._step_count += 1
        first_moments = self._first_moments or [np.zeros_like(part) for part in gradient]
        self._first_moments = [
            m + (1 - self.beta1) * (g - m) for m, g in zip(first_moments, gradient, strict=True)
        ]
        mean_squares = np.array([np.mean(part**2) for part in gradient])
        self._second_moments = self._second_moments + (1 - self.beta2) * (
            mean_squares - self._second_moments
        )
        scales = np.sqrt(self._second_moments / (1 - self.beta2**self._step_count)) + EPSILON
        step_sizes = self.learning_rate / (1 - self.beta1**self._step_count) / scales
        return [
            self._decay_factor * p + step_size * m
            for p, step_size, m in zip(
                parameters, step_sizes.tolist(), self._first_moments, strict=True
            )
        ]


OPTIMISERS: dict[str, type[Adam | GradientAscent]] = {"adam": Adam, "ascent": GradientAscent}
