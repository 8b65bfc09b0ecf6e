"""Gender- and handset-dependent GMMs, for handset detection and feature mapping."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kaldiplug.arrays import Floats, subsample
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.errors import InputError
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.gmm.train import make_accumulator, train_ubm
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property

GAUSSIANS = 128
RELEVANCE = 16.0
SIDES_PER_CHANNEL = 100
DETECTION_FRAMES = 2000  # sampled uniformly from the side
MAX_HANDSETS = 100

type Channel = tuple[str, str]  # gender and handset; either is empty if the background lacks it


@serializable("channel GMMs")
@dataclass(frozen=True, eq=False)
class ChannelGmms:
    """One GMM per channel, MAP-adapted from a channel-independent root GMM.

    Attributes:
        root: The channel-independent GMM.
        channels: The (gender, handset) pairs.
        models: The GMM of each of `channels`.
    """

    root: AcousticModel
    channels: tuple[Channel, ...]
    models: tuple[AcousticModel, ...]

    @classmethod
    def train(cls, speech: SideFeatureSet, dim: int, gaussians: int = GAUSSIANS) -> ChannelGmms:
        """Train GMMs of up to `gaussians` components on `speech`, of feature dimension `dim`.

        At most `SIDES_PER_CHANNEL` sides of each channel are read.
        """
        samples = {
            channel: SideFeatureSet(sides, speech.load, speech.executor).subsample(
                SIDES_PER_CHANNEL
            )
            for channel, sides in group_sides_by_channel(speech.sides).items()
        }
        sides = [side for sample in samples.values() for side in sample.sides]
        root = train_ubm(
            SideFeatureSet(sides, speech.load, speech.executor), dim, gaussians, passes=2
        )
        models = [
            _adapt_root(
                root,
                sample.map_features(SideFeatures.drop_states).sum(
                    make_accumulator(root), "channels"
                ),
            )
            for sample in samples.values()
        ]
        return cls(root, tuple(samples), tuple(models))

    def log_likelihoods(self, features: Floats) -> Floats:
        """Return the mean log-likelihood of `features` (frame_count, dim), (channel_count,).

        Only the root's top Gaussian is scored for each frame.
        """
        frames = features[subsample(len(features), DETECTION_FRAMES)]
        top_gaussians = self.root.best_gaussians(frames, 1)[0][:, 0]
        expanded = np.hstack([frames, frames**2, np.ones((len(frames), 1), frames.dtype)])
        return np.einsum("tcd,td->c", self._coefficients[top_gaussians], expanded) / max(
            len(frames), 1
        )

    def detect(self, features: Floats, gender: str = "") -> Channel:
        """Return the maximum-likelihood channel of `features` (frame_count, dim).

        If any channel has the given `gender`, only such channels are candidates.
        """
        is_candidate = np.array([channel_gender == gender for channel_gender, _ in self.channels])
        scores = np.where(
            is_candidate | ~is_candidate.any(), self.log_likelihoods(features), -np.inf
        )
        return self.channels[int(np.argmax(scores))]

    def map_to_root(self, features: Floats, channel: Channel) -> Floats:
        """Map `features` (frame_count, dim) from the GMM of `channel` to the root GMM.

        Each frame is shifted and scaled according to its top Gaussian in the channel's GMM.
        """
        model = self.models[self.channels.index(channel)]
        top_gaussians = model.best_gaussians(features, 1)[0][:, 0]
        scales = np.sqrt(self.root.variances / model.variances)
        offsets = self.root.means - scales * model.means
        return (scales[top_gaussians] * features + offsets[top_gaussians]).astype(
            np.float32, copy=False
        )

    @memoized_property
    def _coefficients(self) -> Floats:
        """Log-likelihood coefficients of [x, x², 1], (gaussian_count, channel_count, 2 dim + 1)."""
        coefficients = []
        for model in self.models:
            normalizers = np.log(2 * np.pi * model.variances) + model.means**2 / model.variances
            constants = np.log(model.weights) - normalizers.sum(1) / 2
            coefficients.append(
                np.column_stack([model.means / model.variances, -0.5 / model.variances, constants])
            )
        return np.stack(coefficients, 1)


@serializable("feature mapping")
@dataclass(frozen=True, eq=False)
class FeatureMapping:
    """Reynolds's feature mapping as a front-end step. `gmms` always detects the handset."""

    gmms: ChannelGmms

    def __call__(self, speech: SideFeatures) -> Floats:
        """Return the features of `speech` mapped to the root GMM, (frame_count, dim)."""
        channel = self.gmms.detect(speech.features, speech.side.gender)
        return self.gmms.map_to_root(speech.features, channel)


def group_sides_by_channel(sides: Sequence[Side]) -> Mapping[Channel, list[Side]]:
    """Group `sides` by (gender, handset), omitting unlabelled ones if any has a handset label."""
    labelled = [side for side in sides if side.handset] or sides
    if (handset_count := len({side.handset for side in labelled})) > MAX_HANDSETS:
        raise InputError(
            f"side2handset names {handset_count:,} handsets, and the limit is {MAX_HANDSETS}; "
            "it should give each side's kind of handset, such as carbon or electret"
        )
    groups: dict[Channel, list[Side]] = {}
    for side in labelled:
        groups.setdefault((side.gender, side.handset), []).append(side)
    return dict(sorted(groups.items()))


def _adapt_root(root: AcousticModel, stats: GaussStats) -> AcousticModel:
    """MAP-adapt the weights, means and variances of `root` to `stats`."""
    counts = stats.counts + RELEVANCE
    means = (stats.sums + RELEVANCE * root.means) / counts[:, None]
    squares = (stats.squares + RELEVANCE * (root.variances + root.means**2)) / counts[:, None]
    variances = np.maximum(squares - means**2, 0.01 * root.variances)
    arrays = (counts / counts.sum(), means, variances)
    return AcousticModel.ubm(*(array.astype(np.float32) for array in arrays))
