"""Application of multi-class transforms to a model or to features."""

from dataclasses import replace

import numpy as np

from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.gmm.classes import Classes
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.subdivision import Subdivision
from kaldiplug.posterior.posteriors import Posteriors


def add_identity_class(transforms: Transforms, classes: Classes, dim: int) -> Transforms:
    """Return one transform of dimension `dim` per class of `classes.add_silence_class()`.

    If `transforms` has none for the silence class, the identity is appended.
    """
    class_count = len(classes.add_silence_class())
    if transforms.dim != dim or len(transforms) not in (len(classes), class_count):
        raise InputError(
            f"there are {len(transforms)} transform(s) of dimension {transforms.dim} for "
            f"{len(classes)} class(es) of dimension {dim}; give the `model` and the `classes` "
            "(--classes) that they were estimated with"
        )
    identity = Transforms.identity(dim, class_count - len(transforms))
    return Transforms(np.concatenate([transforms.matrices, identity.matrices]))


def adapt_means(model: AcousticModel, classes: Classes, mllr: Transforms) -> AcousticModel:
    """Return `model` with the means of each of `classes` transformed by its `mllr` matrix."""
    means, gaussian_to_class = model.means.copy(), classes.add_silence_class().gaussian_to_class
    for index, matrix in enumerate(add_identity_class(mllr, classes, model.dim).matrices):
        members = gaussian_to_class == index
        means[members] = Transforms(matrix[None]).apply(means[members])
    return replace(model, means=means)


class MulticlassCmllr:
    """Multi-class CMLLR on features: y = Σ_c P(c | frame) (A_c x + b_c).

    `classes` partitions the Gaussians of `model`, which gives the class posteriors.
    """

    def __init__(self, model: AcousticModel, classes: Classes) -> None:
        self._classes, self._dim = classes, model.dim
        self._class_posteriors = Subdivision(
            model,
            lambda pdf: np.arange(model.offsets[pdf], model.offsets[pdf + 1]),
            classes.add_silence_class().gaussian_to_class,
            model.weights,
        )

    def __call__(self, cmllr: Transforms, features: Floats, posteriors: Posteriors) -> Floats:
        """Apply `cmllr` to `features` (frame_count, dim), given their pdf `posteriors`."""
        matrices = add_identity_class(cmllr, self._classes, self._dim).matrices
        class_posteriors = self._class_posteriors(features, posteriors)
        class_weights = np.zeros((len(features), len(matrices)), np.float32)
        class_weights[class_posteriors.entry_frames, class_posteriors.ids] = (
            class_posteriors.weights
        )
        class_weights[~class_weights.any(1)] = 1  # a frame whose posteriors were all pruned
        class_weights /= class_weights.sum(1, keepdims=True)
        blended = np.zeros_like(features)
        for weights, matrix in zip(class_weights.T, matrices, strict=True):
            blended += weights[:, None] * Transforms(matrix[None]).apply(features)
        return blended
