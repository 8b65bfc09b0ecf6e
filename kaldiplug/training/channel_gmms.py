"""The channel GMMs of a front end, and feature mapping with them."""

from kaldiplug.adapt.channel.gmms import ChannelGmms, FeatureMapping, group_sides_by_channel
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.log import log


def train_channel_gmms(front_end: FrontEnd, background: CachedDataset) -> ChannelGmms:
    """Train one GMM per gender and handset on `background`, through `front_end`."""
    sides = list(background.data.sides.values())
    speech = front_end.open_features(background, sides, keep=True)
    return background.cache.run_stage(
        "channel-gmms",
        (front_end.compute_fingerprint(background), sides),
        lambda: ChannelGmms.train(speech, front_end.chain.dim),
    )


def add_feature_mapping(front_end: FrontEnd, background: CachedDataset) -> FrontEnd:
    """Return `front_end` followed by feature mapping, if `background` has several channels."""
    with add_error_context(background.data.path):
        channels = group_sides_by_channel(list(background.data.sides.values()))
    if len({handset for _, handset in channels}) < 2:
        log.warning(
            "%s: feature mapping %s, since no side2handset tells kinds of handset apart",
            background.data.path,
            "goes by gender alone" if len(channels) > 1 else "is left out",
        )
    if len(channels) < 2:
        return front_end
    return front_end.append_step(FeatureMapping(train_channel_gmms(front_end, background)))
