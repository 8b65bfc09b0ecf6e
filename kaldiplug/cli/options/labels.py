"""Options for recognisers that give phone labels, words, tokens or frame posteriors."""

import argparse
import re
from pathlib import Path

from kaldiplug.posterior.label_sources import FEATURE_RATE, TIMED_KINDS, LabelOptions

SOURCES = {
    "ctm": ("FILE", "a phone CTM"),
    "textgrids": ("DIR", "TextGrids with a phones tier"),
    "frame-posteriors": ("R", "matrices of probabilities or their logs"),
    "slf": ("DIR|FILE", "word lattices in HTK's Standard Lattice Format"),
    "words": ("DIR|FILE", "word times: a CTM, or JSON of Whisper, Vosk or a cloud service"),
    "ctc": ("DIR|NPZ|R", "a CTC model's logits"),
    "k2": ("DIR", "k2 lattices as text"),
}


def add_label_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `make_label_options` reads to `parser`."""
    add = parser.add_argument
    add("--phones", metavar="FILE", help="names of a CTM's phone ids, or of matrices' columns")
    add("--lexicon", metavar="FILE", help="the phones of each word")
    add("--tokens", metavar="FILE", help="vocab.json or tokens.txt of CTC logits or k2 lattices")
    add("--silence-phones", default="", metavar="A,B", help="labels to add to sil, spn and so on")
    add(
        "--frame-rate",
        type=_parse_frame_rate,
        metavar="HZ",
        help="frame rate of the frame posterior matrices (100; inferred for tokens)",
    )


def make_label_options(args: argparse.Namespace, kind: str) -> LabelOptions:
    """Return the label options in `args` for a source of `kind`.

    `--lang` supplies the default phone table of time-aligned labels only, since its ids need not
    match the columns of a posterior matrix.
    """
    phones_path = Path(args.lang, "phones.txt") if args.lang and kind in TIMED_KINDS else ""
    silence_phones = tuple(re.findall(r"[^,\s]+", args.silence_phones))
    return LabelOptions(
        str(args.phones or phones_path),
        silence_phones,
        args.frame_rate or FEATURE_RATE,
        args.lexicon or "",
        args.tokens or "",
    )


def _parse_frame_rate(text: str) -> float:
    if not 1 <= float(text) <= 1000:
        raise argparse.ArgumentTypeError(f"'{text}' is not 1 to 1000 frames a second")
    return float(text)
