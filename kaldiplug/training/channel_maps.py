"""Training channel maps for the front ends of a verifier."""

from collections.abc import Callable
from dataclasses import replace

from kaldiplug.adapt.channel.fit import MapSettings
from kaldiplug.adapt.channel.maps import ChannelMaps, choose_reference, train_channel_maps
from kaldiplug.config.system import System
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import add_error_context
from kaldiplug.extraction.by_gender import ByGender
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.training.acoustic_model import train_model
from kaldiplug.training.channel_gmms import train_channel_gmms
from kaldiplug.verifiers.mapped import MappedVerifier
from kaldiplug.verifiers.normed import HandsetLabeller
from kaldiplug.verifiers.protocol import Verifier, list_front_ends

GAUSSIANS = 256  # of any GMM that only the map needs


def add_channel_maps(
    system: System, background: CachedDataset, train: Callable[[], Verifier]
) -> Verifier:
    """The verifier that `train` gives, with the system's maps after each of its front ends."""
    if system.channel_map_config.channel_map == "none":
        return train()
    with add_error_context(background.data.path):
        reference = choose_reference(
            list(background.data.sides.values()), system.channel_map_config.reference_handset
        )
    plain = train()
    front_ends = tuple(list_front_ends(plain).values())
    maps = tuple(_train_maps(system, each, background, reference) for each in front_ends)
    if not any(each.maps for each in maps):
        return plain
    return MappedVerifier(plain, front_ends, maps, HandsetLabeller(front_ends[0], maps[0].detector))


def _train_maps(
    system: System, front_end: FrontEnd, background: CachedDataset, reference: str
) -> ChannelMaps:
    """Against the system's own UBMs, if it has any."""
    sides = list(background.data.sides.values())
    detector = train_channel_gmms(front_end, background)
    if front_end.speech == "all" and front_end.posteriors:
        front_end = replace(front_end, speech="posteriors")
    small_system = System(model="ubm", gaussians=min(system.model_config.gaussians, GAUSSIANS))
    ubm_system = system if system.model_config.model == "ubm" else small_system
    ubms = ByGender.train(
        ubm_system,
        sides,
        lambda gender_sides: train_model(ubm_system, front_end, background, gender_sides),
    )
    weighting = ubms.parts.get("") or train_model(small_system, front_end, background, sides)
    settings = MapSettings(
        system.channel_map_config.channel_map, system.channel_map_config.channel_map_form
    )
    features = open_reused_features(front_end, background, sides)
    maps = background.cache.run_stage(
        "channel-maps",
        (
            front_end.compute_fingerprint(background),
            sides,
            reference,
            ubms,
            weighting,
            detector,
            settings,
        ),
        lambda: train_channel_maps(
            features, reference, ubms.get_part, weighting, detector, settings
        ),
    )
    maps.report()
    return maps
