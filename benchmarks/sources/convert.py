"""Make other recognisers' kinds of output from Kaldi's. Needs the `benchmarks` extra.

usage: python convert.py textgrids CTM DATA OUTPUT_DIRECTORY
       python convert.py matrices PHONE_POSTERIORS_R PHONES_TXT MATRICES_W
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from praatio import textgrid

from kaldiplug import POSTERIORS, DataDir, Posteriors, read_table, write_table
from kaldiplug.posterior.label_sources import LabelOptions
from kaldiplug.posterior.labels import read_labels


def write_textgrids(ctm: str, data: str, output_directory: str) -> None:
    """One file for each recording, with silence as empty intervals."""
    labels, segments = read_labels("ctm", ctm), DataDir.read(data).segments
    intervals = defaultdict(list)
    for key, track in labels.by_key.items():
        segment = segments[key]
        for start, end, label in zip(*track, strict=True):
            if not labels.names[label].startswith("SIL"):
                times = (round(segment.start + float(time), 3) for time in (start, end))
                intervals[segment.recording].append((*times, labels.names[label]))
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for recording, entries in intervals.items():
        grid = textgrid.Textgrid()
        grid.addTier(textgrid.IntervalTier("phones", entries, 0))
        grid.save(
            f"{output_directory}/{recording}.TextGrid", "long_textgrid", includeBlankSpaces=True
        )


def write_matrices(posteriors: str, phones: str, wspecifier: str) -> None:
    """Log posteriors at 50 frames a second, as many neural models give."""
    column_count = len(LabelOptions(phones).read_column_names())
    with write_table(wspecifier) as out:
        for key, arrays in read_table(posteriors, POSTERIORS):
            sparse = Posteriors(*arrays)
            dense = np.full((len(sparse), column_count), 1e-8, np.float32)
            dense[sparse.entry_frames, sparse.ids] += sparse.weights
            out.write(key, np.log(dense[::2]))


if __name__ == "__main__":
    {"textgrids": write_textgrids, "matrices": write_matrices}[sys.argv[1]](*sys.argv[2:])
