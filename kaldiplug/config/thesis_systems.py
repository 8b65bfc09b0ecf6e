"""The supervector systems of Ferràs's thesis, generated from the axes of its tables."""

from collections.abc import Iterator
from itertools import product

from kaldiplug.config.system import System

METHODS = {"c": "cmllr", "m": "mllr"}
FRONT_ENDS = {"12": "plp12", "15": "plp15n"}
CLASSES = ("1t", "2t", "3t")
CONCATENATED_CLASSES = (("1t", "1t"), ("1t", "2t"), ("1t", "3t"), ("2t", "2t"), ("3t", "3t"))

_UBM_BASE = System(front_end="plp15n", model="ubm", gender_dependent=True)
THESIS_GSV = _UBM_BASE.replace(
    name="gsv-svm-thesis",
    summary="Gaussian supervectors on PLP15N, with the thesis's settings",
    vectors="gsv",
    gaussians=256,
)
# One-minute sides need their unvoiced frames too, and further MAP iterations overfit them.
GSV_SVM = THESIS_GSV.replace(
    name="gsv-svm",
    summary="Gaussian supervectors on unwarped PLP15N",
    speech="energy",
    warp=False,
    map_iterations=1,
    scaling="none",
)
PLP_SVM = _UBM_BASE.replace(
    name="plp-svm",
    summary="The GLDS kernel on PLP15N",
    vectors="glds",
    gender_dependent=False,
)


def generate_thesis_systems() -> Iterator[System]:
    """Yield a preset for each supervector system in the thesis's tables."""
    yield GSV_SVM
    yield THESIS_GSV
    yield PLP_SVM
    yield from _generate_ubm_systems()
    for system in (*_generate_hmm_systems(), *_generate_concatenated_systems()):
        yield system.make_variant("", "forced alignments", posteriors="alignments")
        yield system.make_variant("1best", "best paths", posteriors="1best")
        yield system.make_variant("", "lattices", name=f"l{system.name}")
    yield from _generate_additional_variants()


def _generate_sat_variants(system: System) -> Iterator[System]:
    yield system
    yield system.make_variant("sat", "SAT", sat_rounds=1)


def _generate_ubm_systems() -> Iterator[System]:
    for (letter, method), (cepstrum_count, front_end) in product(
        METHODS.items(), FRONT_ENDS.items()
    ):
        summary = f"{method.upper()} of a UBM on {front_end.upper()}"
        system = _UBM_BASE.replace(name=f"{letter}g{cepstrum_count}", summary=summary)
        yield from _generate_sat_variants(
            system.replace(front_end=front_end, vectors=method, classes="1t")
        )


def _generate_hmm_systems() -> Iterator[System]:
    axes = product(METHODS.items(), FRONT_ENDS.items(), CLASSES)
    for (letter, method), (cepstrum_count, front_end), classes in axes:
        name = f"{letter}h{cepstrum_count}-{classes}"
        summary = f"{method.upper()} {classes} of an HMM on {front_end.upper()}"
        system = System(name, summary, front_end=front_end, vectors=method, classes=classes)
        yield from _generate_sat_variants(system) if cepstrum_count == "15" else [system]


def _generate_concatenated_systems() -> Iterator[System]:
    for cmllr_classes, mllr_classes in CONCATENATED_CLASSES:
        system = System(
            f"cmh15-{cmllr_classes}{mllr_classes}-sat",
            f"CMLLR {cmllr_classes} joined with MLLR {mllr_classes} on PLP15N, SAT",
            front_end="plp15n",
            sat_rounds=1,
            vectors="cmllr+mllr",
            cmllr_classes=cmllr_classes,
            classes=mllr_classes,
        )
        yield system
        if cmllr_classes == "1t":
            yield system.make_variant("matched", "matched features", matched=True)


def _generate_additional_variants() -> Iterator[System]:
    cg15 = next(system for system in _generate_ubm_systems() if system.name == "cg15")
    yield cg15.make_variant("sat2", "two SAT rounds", sat_rounds=2)
    yield cg15.make_variant(
        "session", "session-compensated SAT", sat_rounds=1, sat_keeps_session=True
    )
    mh15 = next(system for system in _generate_hmm_systems() if system.name == "mh15-2t-sat")
    yield mh15.make_variant("loop", "a phone loop", posteriors="phone-loop")
    for system in (GSV_SVM, PLP_SVM):
        cleaned = system.make_variant(
            "clean", "features cleaned by CMLLR and NAP", cleaning=True, feature_mapping=False
        )
        yield cleaned
        yield cleaned.make_variant(
            "session", "session-compensated UBM", cleaning_rounds=1, sat_keeps_session=True
        )
