"""The rows of each table, and the findings to test on them.

A row is a system's name, then any `setting=value`; a fusion joins rows with ` + `. Its figures are
the thesis's on NIST SRE 2006: minimum DCF F and FB, then EER F and FB.
"""

from typing import NamedTuple

ThesisMeasures = tuple[float, float, float, float] | None

GAUSSIANS = 256  # of every UBM, unless a row says otherwise

GMM, GLDS, GSV, THESIS_GSV = "plp-gmm", "plp-svm", "gsv-svm", "gsv-svm-thesis"
BASELINES = f"{GMM} + {GLDS} + {GSV}"
MLLR, LATTICE, CG = "mh15-2t-sat", "lmh15-2t-sat", "cg15-sat2"
KL = "scaling=kl prior_frames=300"
UNMAPPED = f"{GLDS} feature_mapping=false"
NO_NAP = "compensation=none"

TABLES: dict[str, dict[str, ThesisMeasures]] = {
    "Baselines (Table 4.1)": {
        GSV: None,
        THESIS_GSV: (0.0182, 0.0174, 3.54, 3.26),
        GLDS: (0.0198, 0.0189, 4.41, 4.14),
        GMM: (0.0218, 0.0177, 4.69, 3.72),
        "gmm-ubm": None,
        "eigenvoice-gmm": None,
        "jfa": None,
    },
    "UBM size (Table 4.2)": {
        f"{THESIS_GSV} gaussians=64": (0.0207, 0.0201, 4.82, 4.59),
        f"{THESIS_GSV} gaussians=128": (0.0181, 0.0174, 4.03, 3.91),
        THESIS_GSV: (0.0182, 0.0174, 3.54, 3.26),
        f"{THESIS_GSV} gaussians=512": (0.0200, 0.0193, 4.09, 3.77),
    },
    "CMLLR coefficients and SAT rounds (Table 5.1)": {
        f"cg15 {NO_NAP} coefficients=feature": (0.0326, 0.0304, 7.07, 6.89),
        f"cg15 {NO_NAP}": (0.0295, 0.0280, 6.98, 6.57),
        f"cg15 {NO_NAP} coefficients=both": (0.0302, 0.0286, 6.71, 6.43),
        f"cg15-sat {NO_NAP} coefficients=feature": (0.0319, 0.0292, 7.26, 6.66),
        f"cg15-sat {NO_NAP}": (0.0290, 0.0271, 6.66, 6.48),
        f"cg15-sat {NO_NAP} coefficients=both": (0.0293, 0.0271, 6.57, 6.21),
        f"{CG} {NO_NAP} coefficients=feature": (0.0304, 0.0281, 6.76, 6.66),
        f"{CG} {NO_NAP}": (0.0276, 0.0258, 6.74, 6.06),
        f"{CG} {NO_NAP} coefficients=both": (0.0280, 0.0262, 6.24, 6.06),
    },
    "NAP rank (Table 5.3)": {
        f"{CG} {NO_NAP}": (0.0276, 0.0258, 6.74, 6.06),
        f"{CG} nap_rank=25": (0.0256, 0.0240, 5.69, 5.42),
        CG: (0.0247, 0.0238, 5.65, 5.38),
        f"{CG} nap_rank=75": (0.0244, 0.0227, 5.56, 5.47),
    },
    "Representations (Table 5.4)": {
        f"{CG} singular_values=power:-1": (0.0267, 0.0245, 5.88, 5.80),
        f"{CG} singular_values=power:0": (0.0295, 0.0275, 6.34, 6.16),
        CG: (0.0247, 0.0234, 5.65, 5.38),
        f"{CG} singular_values=power:2": (0.0245, 0.0228, 5.74, 5.37),
        f"{CG} singular_values=power:3": (0.0278, 0.0255, 6.53, 6.12),
        f"{CG} singular_values=max:1": (0.0262, 0.0242, 5.88, 5.79),
        f"{CG} singular_values=max:2": (0.0276, 0.0248, 6.33, 6.25),
        f"{CG} symmetry=symmetric": (0.0297, 0.0272, 7.17, 6.79),
        f"{CG} symmetry=skew": (0.0301, 0.0281, 6.89, 6.76),
        f"{CG} symmetry=both": (0.0237, 0.0220, 5.37, 5.48),
        f"{CG} sub_bands=3": None,
    },
    "Compensation of features (Table 5.5)": {
        f"{UNMAPPED} {NO_NAP}": (0.0274, 0.0259, 6.17, 6.02),
        f"{GLDS} {NO_NAP}": (0.0270, 0.0251, 5.83, 5.65),
        f"{GLDS}-clean {NO_NAP}": (0.0265, 0.0254, 6.34, 6.16),
        f"{GLDS}-clean-session {NO_NAP}": (0.0313, 0.0293, 8.31, 8.41),
        UNMAPPED: (0.0196, 0.0185, 4.23, 4.23),
        GLDS: (0.0198, 0.0189, 4.41, 4.14),
        f"{GLDS}-clean": (0.0202, 0.0193, 4.32, 4.36),
    },
    "CMLLR systems (Table 6.3)": {
        "cg12": (0.0290, 0.0265, 6.88, 6.71),
        "cg12-sat": (0.0287, 0.0253, 6.53, 6.20),
        "cg15": (0.0256, 0.0241, 5.96, 5.61),
        "cg15-sat": (0.0247, 0.0241, 5.88, 5.61),
        "ch12-1t": (0.0292, 0.0258, 6.70, 6.39),
        "ch12-2t": (0.0281, 0.0243, 5.93, 5.83),
        "ch12-3t": (0.0284, 0.0241, 6.20, 6.11),
        "ch15-1t": (0.0230, 0.0217, 5.46, 5.24),
        "ch15-1t-sat": (0.0237, 0.0220, 5.84, 5.56),
        "ch15-2t": (0.0232, 0.0216, 5.27, 5.33),
        "ch15-2t-sat": (0.0235, 0.0217, 5.37, 5.37),
        "ch15-3t": (0.0237, 0.0222, 5.24, 5.10),
        "ch15-3t-sat": (0.0238, 0.0218, 5.18, 5.10),
    },
    "MLLR systems (Table 6.4)": {
        "mg12": (0.0310, 0.0290, 7.40, 7.13),
        "mg12-sat": (0.0272, 0.0248, 6.16, 5.79),
        "mg15": (0.0304, 0.0282, 7.72, 7.58),
        "mg15-sat": (0.0244, 0.0226, 5.70, 5.43),
        "mh12-1t": (0.0281, 0.0250, 5.92, 5.79),
        "mh12-2t": (0.0246, 0.0207, 5.37, 5.05),
        "mh12-3t": (0.0261, 0.0223, 5.28, 5.01),
        "mh15-1t": (0.0207, 0.0189, 5.10, 4.82),
        "mh15-1t-sat": (0.0183, 0.0164, 4.32, 4.31),
        "mh15-2t": (0.0193, 0.0171, 4.27, 4.15),
        MLLR: (0.0155, 0.0143, 3.45, 3.57),
        "mh15-3t": (0.0191, 0.0172, 4.27, 4.23),
        "mh15-3t-sat": (0.0155, 0.0136, 3.77, 3.68),
    },
    "CMLLR joined with MLLR (Table 6.5)": {
        "cmh15-1t1t-sat-matched": (0.0172, 0.0161, 4.32, 4.18),
        "cmh15-1t2t-sat-matched": (0.0181, 0.0159, 4.23, 4.23),
        "cmh15-1t3t-sat-matched": (0.0181, 0.0162, 4.23, 4.12),
        "cmh15-1t1t-sat": (0.0166, 0.0156, 4.27, 3.90),
        "cmh15-1t2t-sat": (0.0173, 0.0160, 3.81, 3.81),
        "cmh15-1t3t-sat": (0.0174, 0.0153, 3.77, 3.71),
        "cmh15-2t2t-sat": (0.0152, 0.0140, 3.58, 3.53),
        "cmh15-3t3t-sat": (0.0160, 0.0146, 3.58, 3.40),
    },
    "Best paths and lattices (Table 7.2)": {
        "mh15-1t-sat-1best": (0.0209, 0.0190, 4.59, 4.45),
        "mh15-2t-sat-1best": (0.0180, 0.0167, 3.95, 3.63),
        "mh15-3t-sat-1best": (0.0179, 0.0162, 4.36, 4.18),
        "lmh15-1t-sat": (0.0200, 0.0174, 4.45, 4.23),
        LATTICE: (0.0166, 0.0152, 3.67, 3.63),
        "lmh15-3t-sat": (0.0165, 0.0154, 3.95, 3.68),
        f"{MLLR}-loop": None,
    },
    "Back ends (sections 3.2.3, 3.3 and 4.1.3)": dict.fromkeys(
        [LATTICE, f"{LATTICE} {KL}"]
        + [f"{LATTICE} scaling={name}" for name in ("meanvar", "rank")]
        + [f"{LATTICE} compensation={name}" for name in ("none", "dnap", "knap", "wccn")]
    ),
    "Fusion (Tables 4.3, 6.6 and 7.3)": {
        f"{GSV} + {GLDS}": (0.0162, 0.0157, 3.45, 3.30),
        BASELINES: (0.0149, 0.0147, 3.13, 3.12),
        f"{GMM} + {MLLR}": (0.0125, 0.0115, 2.30, 2.49),
        f"{GSV} + {MLLR}": (0.0117, 0.0112, 2.34, 2.43),
        f"{GSV} + ch15-2t-sat": (0.0150, 0.0148, 2.94, 2.88),
        f"{GSV} + cmh15-1t2t-sat": (0.0134, 0.0129, 2.52, 2.48),
        f"{GSV} + {MLLR}-1best": (0.0127, 0.0125, 2.48, 2.52),
        f"{GSV} + {LATTICE}": (0.0129, 0.0120, 2.48, 2.43),
        f"{GSV} + {LATTICE} {KL}": None,
        f"{BASELINES} + {MLLR}": (0.0114, 0.0114, 2.25, 2.57),
        f"{BASELINES} + {MLLR} + {MLLR}-1best + {LATTICE}": (0.0113, 0.0113, 2.20, 2.34),
    },
}

# The thesis's mean condition number and non-orthogonality of A (section 6.3).
SPECTRA = {"cg15": (3, 1.04), "mg15": (12, 7.01)}

PLOTTED = ("gmm-ubm", GMM, "jfa", GLDS, GSV, LATTICE, f"{LATTICE} {KL}", f"{GSV} + {LATTICE}")


class Finding(NamedTuple):
    """In each pair of rows, the first is claimed to have the lower error."""

    claim: str
    pairs: list[tuple[str, str]]


def _make_finding(claim: str, better: str, worse: str, values: str = "") -> Finding:
    """A pair for each of `values`, which fill the rows' `{}`."""
    return Finding(claim, [(better.format(v), worse.format(v)) for v in values.split() or [""]])


CLASSES, ROUNDS = "1t 2t 3t", "cg15 cg15-sat cg15-sat2"

FINDINGS = [
    _make_finding("GSV beats GLDS", THESIS_GSV, GLDS),
    _make_finding("GSV beats PLP-GMM", THESIS_GSV, GMM),
    _make_finding("256 Gaussians beat 64", THESIS_GSV, f"{THESIS_GSV} gaussians=64"),
    _make_finding("256 Gaussians beat 512", THESIS_GSV, f"{THESIS_GSV} gaussians=512"),
    _make_finding(
        "Model-space CMLLR beats feature-space",
        f"{{}} {NO_NAP}",
        f"{{}} {NO_NAP} coefficients=feature",
        ROUNDS,
    ),
    _make_finding("Two SAT rounds help CMLLR on a UBM", CG, "cg15"),
    _make_finding("NAP helps CMLLR", "{}", f"{{}} {NO_NAP}", ROUNDS),
    _make_finding("A beats its orthogonal factor A⁰", CG, f"{CG} singular_values=power:0"),
    _make_finding("Symmetric and skew parts, joined, beat A", f"{CG} symmetry=both", CG),
    _make_finding("A beats either part alone", CG, f"{CG} symmetry={{}}", "symmetric skew"),
    _make_finding("Feature mapping helps without NAP", f"{GLDS} {NO_NAP}", f"{UNMAPPED} {NO_NAP}"),
    _make_finding(
        "NAP on supervectors beats cleaning features", UNMAPPED, f"{GLDS}-clean {NO_NAP}"
    ),
    _make_finding("PLP15N beats PLP12 for CMLLR", "ch15-{}", "ch12-{}", CLASSES),
    _make_finding("PLP15N beats PLP12 for MLLR", "mh15-{}", "mh12-{}", CLASSES),
    _make_finding("An HMM beats a UBM", "{}h15-1t", "{}g15", "c m"),
    _make_finding("SAT helps MLLR on a UBM", "mg{}-sat", "mg{}", "12 15"),
    _make_finding("SAT helps MLLR on an HMM", "mh15-{}-sat", "mh15-{}", CLASSES),
    _make_finding("Two MLLR classes beat one", "mh15-2{}", "mh15-1{}", "t t-sat"),
    _make_finding("CMLLR beats MLLR on a plain UBM", "cg{}", "mg{}", "12 15"),
    _make_finding("MLLR beats CMLLR on a SAT HMM", "mh15-{}-sat", "ch15-{}-sat", CLASSES),
    _make_finding(
        "Unmatched features beat matched", "cmh15-1t{}-sat", "cmh15-1t{}-sat-matched", CLASSES
    ),
    _make_finding("Lattices beat best paths", "lmh15-{}-sat", "mh15-{}-sat-1best", CLASSES),
    _make_finding("Transcripts beat best paths", "mh15-{}-sat", "mh15-{}-sat-1best", CLASSES),
    _make_finding(
        "Min-max beats rank and mean-variance", LATTICE, f"{LATTICE} scaling={{}}", "rank meanvar"
    ),
    _make_finding("GSV fused with MLLR beats GSV", f"{GSV} + {LATTICE}", GSV),
    _make_finding("GSV fused with MLLR beats MLLR", f"{GSV} + {LATTICE}", LATTICE),
    _make_finding("Not in the thesis: the KL kernel beats min-max", f"{LATTICE} {KL}", LATTICE),
]
