"""Presets that score by a GMM likelihood ratio."""

from kaldiplug.config.system import System

GMM_UBM = System(
    "gmm-ubm",
    "MAP-adapted GMMs against a UBM, on warped PLP",
    front_end="plp15n",
    feature_mapping=False,
    model="ubm",
    gender_dependent=True,
    classifier="gmm",
)

MFCC_GMM = GMM_UBM.replace(
    name="mfcc-gmm",
    summary="GMM-UBM on 19 MFCC, one MAP iteration, top-1 scoring",
    front_end="mfcc19",
    map_iterations=1,
    top_gaussians=1,
    scoring="f",
)

GMM_SYSTEMS = (
    GMM_UBM,
    MFCC_GMM,
    *(
        MFCC_GMM.replace(
            name=f"mfcc-gmm-q{objective}",
            summary=f"mfcc-gmm with a channel map, trained by objective {objective.upper()}",
            channel_map=objective,
        )
        for objective in "ab"
    ),
    GMM_UBM.replace(
        name="plp-gmm",
        summary="GMM-UBM with hybrid eigenchannel compensation and T-norm",
        factors="channel",
        norm="t",
    ),
    GMM_UBM.replace(
        name="eigenvoice-gmm",
        summary="GMM-UBM with eigenvoice adaptation in place of MAP",
        factors="voice",
    ),
    GMM_UBM.replace(
        name="jfa",
        summary="Joint factor analysis with linear scoring and ZT-norm",
        classifier="jfa",
        factors="both",
        map_iterations=1,
        norm="zt",
    ),
)
