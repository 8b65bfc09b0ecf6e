"""Trees laid out as the LDC's corpora are, from the demo's synthetic voices."""

import json
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import soundfile

from kaldiplug.data.datadir import DataDir

GENDERS = {"f": "female", "m": "male"}
LAYOUTS = {  # training list, training audio, index, test audio
    2005: ("data/{}/1conv4w.trn", "data/speech", "doc/1conv4w-1conv4w.ndx", "data/speech"),
    2006: (
        "data/train/{}/1conv4w.trn",
        "data/train/data",
        "data/trials/1conv4w-1conv4w.ndx",
        "data/test/data",
    ),
    2008: (
        "data/train/{}/short2.trn",
        "data/train/data/short2",
        "data/trials/short2-short3.ndx",
        "data/test/data/short3",
    ),
}


def append_line(path, line):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(line, file=file)


def write_sphere(path, *sides):
    """One channel for each side, in mu-law."""
    tracks = [soundfile.read(next(Path("audio").rglob(f"{side.key}.wav")))[0] for side in sides]
    length = max(map(len, tracks))
    path.parent.mkdir(parents=True, exist_ok=True)
    samples = np.column_stack([np.pad(track, (0, length - len(track))) for track in tracks])
    soundfile.write(path, samples, 8000, "ULAW", format="NIST")


def make_sre04(root, speakers):
    """Each person has a model of one side, a model of two, and a test side."""
    for number, (first, second, tested) in enumerate(speakers):
        corpus_directory, name = root / "r93_6_1/sp04-06/train", f"t{number:02}"
        write_sphere(corpus_directory / f"data/{name}a.sph", first)
        write_sphere(corpus_directory / f"data/{name}b.sph", second)
        append_line(
            corpus_directory / GENDERS[first.gender] / "1side.trn", f"{1000 + number} {name}b.sph"
        )
        both = f"{2000 + number} {name}a.sph,{name}b.sph"
        append_line(corpus_directory / GENDERS[first.gender] / "3sides.trn", both)
        write_sphere(root / f"r93_1_1/sp04-01/test/data/x{name}.sph", tested)
        append_line(root / "key.txt", f"x{name} 1side 77 a ENG {number} {first.gender}")


def make_switchboard(root, speakers):
    """Kaldi's data/train, and the call tables."""
    sides = [side for speaker in speakers for side in speaker]
    callers = {speaker[0].speaker: 1000 + number for number, speaker in enumerate(speakers)}
    for speaker in speakers:
        gender = GENDERS[speaker[0].gender].upper()
        append_line(
            root / "docs/caller_tab.csv",
            f'{callers[speaker[0].speaker]}, 32, "N", "{gender}", 1954',
        )
    half = len(sides) // 2
    for call, pair in enumerate(zip(sides[:half], sides[half:], strict=True), 2001):
        write_sphere(path := root / f"sw0{call}.sph", *pair)
        for channel, side in enumerate(pair):
            letter = "AB"[channel]
            key, data = f"sw0{call}-{letter}", root / "train"
            append_line(
                root / "docs/call_con_tab.csv", f'{call}, "{letter}", {callers[side.speaker]}, "1"'
            )
            append_line(
                data / "wav.scp", f"{key} sox {path} -t wav -e signed -b 16 - remix {channel + 1} |"
            )
            for start, end in pairwise(np.linspace(0, soundfile.info(path).duration - 0.1, 3)):
                utterance = f"{key}_{start * 100:06.0f}-{end * 100:06.0f}"
                append_line(data / "segments", f"{utterance} {key} {start:.2f} {end:.2f}")
                append_line(data / "utt2spk", f"{utterance} {key}")


def make_evaluation(root, year, speakers):
    """Two people share each call: their first sides train, and their others are tests."""
    trn, train_audio, index, test_audio = LAYOUTS[year]
    models, tests = [], []
    for number, pair in enumerate(zip(speakers[::2], speakers[1::2], strict=True)):
        for session_index, sides in enumerate(zip(*pair, strict=True)):
            name = f"{'jk'[session_index > 0]}{'abcd'[number]}{'abcd'[session_index]}z"
            directory = (
                root / "test" / test_audio if session_index else root / "train" / train_audio
            )
            write_sphere(directory / f"{name}.sph", *sides)
            (tests if session_index else models).extend(zip([name] * 2, "AB", sides, strict=True))
    if year == 2008:
        append_line(root / "key", "model_id,segment_id,channel,trial_status,1,2,3,4,5,6,7,8")
    for model, (name, channel, side) in enumerate(models, 7000):
        append_line(
            root / "train" / trn.format(GENDERS[side.gender]), f"{model} {name}.sph:{channel}"
        )
        if year == 2006:
            append_line(
                root / "key", f"{model} 1conv4w {side.speaker} {side.gender} ENG {name}.sph:a"
            )
    for (model, (_, _, speaker)), (name, channel, side) in product(enumerate(models, 7000), tests):
        if speaker.gender != side.gender:
            continue
        track = f"{name}.sph:{channel}" if year == 2008 else f"{name} {channel}"
        append_line(root / "test" / index, f"{model} {speaker.gender} {track}")
        is_target, language = speaker.speaker == side.speaker, "ENG" if name[2] == "b" else "RUS"
        if year == 2008:
            flags = f"N,N,N,N,N,Y,{'NY'[language == 'ENG']},N"
            label = "target" if is_target else "nontarget"
            append_line(root / "key", f"{model},{name},{channel.lower()},{label},{flags}")
        elif is_target and year == 2005:
            row = f"M{model} {name} {language} 9 {channel} {side.speaker} 9.sph - {side.gender}"
            append_line(root / "key", row)
        elif is_target:
            row = f"{name} 1conv4w 9 - {side.speaker} {side.gender} {channel} {language}"
            append_line(root / "segment_key", row)


def mix_sides(first, second):
    """Return a mono call in which the halves of two demo sides alternate, on the scale of ±1."""
    halves = [
        np.array_split(soundfile.read(next(Path("audio").rglob(f"{key}.wav")))[0], 2)
        for key in (first, second)
    ]
    return np.concatenate([half for pair in zip(*halves, strict=True) for half in pair])


def add_summed_tests(root, year, speakers):
    """Add to `make_evaluation` one mono test for each pair of people, with their second sides."""
    index = LAYOUTS[year][2].replace("-1conv4w", "-1conv2w").replace("short3", "summed")
    for number, pair in enumerate(zip(speakers[::2], speakers[1::2], strict=True)):
        name, sides = f"s{number}", [speaker[1] for speaker in pair]
        samples = mix_sides(*(side.key for side in sides))
        soundfile.write(root / f"test/{name}.sph", samples, 8000, "ULAW", format="NIST")
        for model, (side, *_) in enumerate(speakers, 7000):
            append_line(root / "test" / index, f"{model} {side.gender} {name}.sph")
            if year == 2008:
                label = "target" if (model - 7000) // 2 == number else "nontarget"
                append_line(root / "key", f"{model},{name},a,{label}")
        for channel, side in zip("ab", sides, strict=True) if year == 2006 else ():
            row = f"{name} 1conv2w 9 - {side.speaker} {side.gender} {channel} ENG"
            append_line(root / "segment_key", row)


def make_all(root):
    """Call this in the demo directory. Return the options of recipes/sre/run.sh."""
    background, evaluation = (
        list(DataDir.read(f"data/{name}").speakers.values()) for name in ("background", "dev")
    )
    make_sre04(root / "sre04", background[::2])
    make_switchboard(root / "swbd", background[1::2])
    options = f"--sre04 {root}/sre04 --sre04-keys {root}/sre04/key.txt"
    options += f" --swbd {root}/swbd/train --swbd-tables {root}/swbd/docs"
    for year in LAYOUTS:
        corpus_directory = root / (name := f"sre{year % 100:02}")
        make_evaluation(corpus_directory, year, evaluation)
        keys = " ".join(map(str, corpus_directory.glob("*key")))
        options += (
            f" --{name} '{corpus_directory}/train {corpus_directory}/test' --{name}-keys '{keys}'"
        )
    return options


def make_harper_valley(root):
    """Write the Harper Valley layout under `root`. Call this inside the demo directory.

    Background voices call on one day and dev voices on two. Two more calls are unusable.
    """
    sides = []
    for name, day_count in (("background", 1), ("dev", 2)):
        for speaker_sides in DataDir.read(f"data/{name}").speakers.values():
            sides += [(side, index % day_count) for index, side in enumerate(speaker_sides)]
    calls = []
    for day in (0, 1):
        day_sides = [side for side, side_day in sides if side_day == day]
        half = len(day_sides) // 2
        pairs = zip(day_sides[:half], day_sides[half:], strict=True)
        calls += [(day, pair, "hello", 0) for pair in pairs]
    calls += [(1, calls[0][1], "[noise]", 0), (1, calls[0][1], "hello", 60_000)]
    speakers = sorted({side.speaker for side, _ in sides})
    for index, (day, pair, args, start_ms) in enumerate(calls):
        metadata, turns = {"session": f"Day {day}"}, []
        for role, side in zip(("agent", "caller"), pair, strict=True):
            samples, rate = soundfile.read(next(Path("audio").rglob(f"{side.key}.wav")))
            (root / f"data/audio/{role}").mkdir(parents=True, exist_ok=True)
            soundfile.write(root / f"data/audio/{role}/{index:04x}.wav", samples, rate, "ULAW")
            metadata[role] = {"speaker_id": speakers.index(side.speaker)}
            times = {"start_ms": start_ms, "duration_ms": 1000 * len(samples) // rate}
            turns.append({"speaker_role": role, "human_transcript": args, **times})
        append_line(root / f"data/metadata/{index:04x}.json", json.dumps(metadata))
        append_line(root / f"data/transcript/{index:04x}.json", json.dumps(turns))
