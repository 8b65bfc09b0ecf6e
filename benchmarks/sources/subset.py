"""Copy a data directory, keeping some sides of the speakers that have the most recordings.

usage: python subset.py DATA OUT SPEAKERS SIDES_EACH [SECONDS]

With SECONDS, a side keeps its first utterances, until they last that long.
"""

import sys
from pathlib import Path

from kaldiplug import DataDir


def main(
    data_directory: str,
    output_directory: str,
    speaker_count: str,
    sides_per_speaker: str,
    seconds_per_side: str = "inf",
) -> None:
    data = DataDir.read(data_directory)
    ranked = sorted(data.speakers.values(), key=lambda sides: -len({s.session for s in sides}))
    keys = set()
    for sides in ranked[: int(speaker_count)]:
        count = min(int(sides_per_speaker), len(sides))
        for side in (sides[n * len(sides) // count] for n in range(count)):
            keys.add(side.key)
            seconds = 0.0
            for key in side.utterances:
                if seconds < float(seconds_per_side):
                    keys.add(key)
                    seconds += data.segments[key].end - data.segments[key].start
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    for table in data.path.iterdir():
        key_field_count = 2 if table.name.startswith("trials") else 1
        rows = (line.split() for line in table.read_text().splitlines())
        rows = (row for row in rows if keys.issuperset(row[:key_field_count]))
        if table.name == "spk2utt":
            rows = ([key for key in row if key in keys] for row in rows)
        Path(output_directory, table.name).write_text("".join(" ".join(row) + "\n" for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
