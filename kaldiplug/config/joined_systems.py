"""Presets of the joined systems and of their subsystems (streams)."""

from kaldiplug.config.system import System

_BASE_STREAM = System(scaling="kl", prior_frames=100.0)
_STATE_GMM_STREAM = _BASE_STREAM.replace(
    model="states", gaussians=10_000, sat_rounds=1, training_sides=500
)
_UBM_STREAM = _BASE_STREAM.replace(
    model="ubm",
    gaussians=256,
    classes="1t",
    front_end="mfcc24-pitch",
    speech="energy",
    training_sides=500,
)
_PHONE_STREAM = System(
    model="phones", gaussians=1, front_end="mfcc18-pitch", training_sides=300, scaling="none"
)


STREAM_SYSTEMS = (
    _PHONE_STREAM.make_preset(
        "stream-means",
        "MLLR of the phone states' means, in a learned basis",
        vectors="basis",
        prior_frames=200.0,
    ),
    _PHONE_STREAM.make_preset(
        "stream-covariances",
        "covariances around the same means",
        vectors="covariance",
        prior_frames=400.0,
    ),
    _BASE_STREAM.make_preset("stream-asr", "MLLR on the recogniser's features and Gaussians"),
    _STATE_GMM_STREAM.make_preset(
        "stream-mfcc",
        "MLLR on MFCC and pitch under LDA",
        front_end="mfcc24-pitch",
        lda_dim=50,
        splice=4,
    ),
    _STATE_GMM_STREAM.make_preset(
        "stream-mfcc-cmllr",
        "CMLLR on the same",
        front_end="mfcc24-pitch",
        lda_dim=50,
        splice=4,
        vectors="cmllr",
    ),
    _STATE_GMM_STREAM.make_preset(
        "stream-plp",
        "MLLR on PLP and pitch under LDA",
        front_end="plp20-pitch",
        lda_dim=40,
    ),
    _BASE_STREAM.make_preset(
        "stream-deltas",
        "MLLR on MFCC, pitch and their deltas",
        front_end="mfcc24-pitch",
        model="states",
        gaussians=2000,
        prior_frames=300.0,
        training_sides=500,
    ),
    _STATE_GMM_STREAM.make_preset(
        "stream-stored", "MLLR on stored features under a new LDA", lda_dim=50, splice=4
    ),
    _STATE_GMM_STREAM.make_preset(
        "stream-stored-cmllr",
        "CMLLR on the same",
        lda_dim=50,
        splice=4,
        vectors="cmllr",
    ),
    _UBM_STREAM.make_preset("stream-ubm", "MLLR of a UBM on MFCC, pitch and their deltas"),
    _UBM_STREAM.make_preset(
        "stream-ubm-means",
        "MAP means of the same UBM",
        vectors="gsv",
        relevance=4.0,
        map_iterations=1,
        classes="2t",
        prior_frames=10.0,
        scaling="none",
    ),
    _UBM_STREAM.make_preset("stream-ubm-cmllr", "CMLLR of the same UBM", vectors="cmllr"),
)

_JOINED = System(classifier="joined", calibrated=True)

JOINED_SYSTEMS = (
    _JOINED.make_preset(
        "joined",
        "mean and covariance transforms of a phone model's states, calibrated",
        streams="stream-means,stream-covariances",
    ),
    _JOINED.make_preset(
        "joined-hmm",
        "six streams on a recogniser's states",
        streams="stream-asr,stream-mfcc,stream-mfcc-cmllr,stream-plp,stream-deltas,stream-ubm",
    ),
    _JOINED.make_preset(
        "joined-audio",
        "five streams on a recogniser's states, without feats.scp",
        streams="stream-mfcc,stream-mfcc-cmllr,stream-plp,stream-deltas,stream-ubm",
    ),
    _JOINED.make_preset(
        "joined-features",
        "three streams from stored features, where there is no audio",
        streams="stream-asr,stream-stored,stream-stored-cmllr",
    ),
    _JOINED.make_preset(
        "joined-ubm",
        "three streams of a UBM",
        streams="stream-ubm-means,stream-ubm,stream-ubm-cmllr",
        model="ubm",
    ),
)
