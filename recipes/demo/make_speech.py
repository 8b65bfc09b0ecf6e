"""Write synthetic telephone speech and its data directories. Usage: make_speech.py SCRATCH"""

import itertools
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from lexicon import list_words

SAMPLE_RATE = 8000
RAW_FORMAT = f"-t f32 -r {SAMPLE_RATE} -c 1 -"
SIDE_SECONDS = 11.5  # a side ends with the first utterance that passes this
PAUSE = np.zeros(SAMPLE_RATE // 10, np.float32)
EVEN_GSM_BLOCKS = 640  # after an odd number of blocks, sox and libsndfile disagree on the length
HANDSETS = ("electret", "carbon")
SENTENCE = "determiner adjective actor verb determiner adjective thing preposition determiner place"


@dataclass(frozen=True)
class Voice:
    gender: str
    pitch: float
    speed: float
    formants: list[tuple[float, float, float]]  # frequency, height and width, in percent

    @classmethod
    def draw(cls, rng: random.Random, gender: str) -> Voice:
        pitch, tract = (165, 111) if gender == "f" else (85, 96)
        tract += rng.randint(-5, 5)
        formants = [
            (tract + rng.uniform(-11, 11), rng.uniform(70, 120), rng.uniform(80, 150))
            for _ in range(6)
        ]
        return cls(gender, pitch * rng.uniform(0.8, 1.25), rng.uniform(165, 205), formants)

    def perturb(self, rng: random.Random) -> Voice:
        def jitter(value: float, stddev: float) -> float:
            return value * rng.gauss(1, stddev)

        formants = [
            (jitter(f, 0.01), jitter(h, 0.05), jitter(w, 0.05)) for f, h, w in self.formants
        ]
        return Voice(self.gender, jitter(self.pitch, 0.04), jitter(self.speed, 0.04), formants)

    def format_variant(self) -> str:
        lines = ["language variant", "name demo", f"pitch {self.pitch:.0f} {self.pitch * 1.45:.0f}"]
        for index, (frequency, height, width) in enumerate(self.formants):
            lines.append(f"formant {index} {frequency:.0f} {height:.0f} {width:.0f}")
        return "\n".join(lines) + "\n"


class Synthesiser:
    """espeak-ng with a copy of its data directory, since it reads variants only from there."""

    def __init__(self, home: Path) -> None:
        installed = run_command("espeak-ng --version").decode().split("Data at:")[1].strip()
        shutil.copytree(installed, home / "espeak-ng-data", dirs_exist_ok=True)
        os.environ["ESPEAK_DATA_PATH"] = str(home)
        self.variant_path = home / "espeak-ng-data/voices/!v/demo"

    def synthesize(self, voice: Voice, text: str) -> np.ndarray:
        self.variant_path.write_text(voice.format_variant())
        wav = run_command(
            f"espeak-ng -v en-us+demo -s {voice.speed:.0f} --stdout", text.lower().encode()
        )
        return np.frombuffer(
            run_command(f"sox -R -V1 -t wav - {RAW_FORMAT} gain -6", wav), np.float32
        )


def run_command(command: str, stdin: bytes = b"") -> bytes:
    return subprocess.run(command.split(), input=stdin, stdout=subprocess.PIPE, check=True).stdout


def simulate_channel(speech: np.ndarray, handset: str, rng: random.Random) -> bytes:
    """Add noise, then pass through a handset and a line. Returns raw samples for sox."""
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(len(speech))
    noisy = speech + noise * speech.std() * 10 ** (-rng.uniform(16, 26) / 20)
    noisy = (0.25 * noisy / np.abs(noisy).max()).astype(np.float32)
    effects = {
        "electret": "highpass 150 lowpass 3700",
        "carbon": "highpass 350 equalizer 1700 1q 6 overdrive 9 30 lowpass 3100",
    }[handset]
    line = f"equalizer {rng.uniform(500, 3000):.0f} 1q {rng.uniform(-3, 3):.1f}"
    level = f"gain -n {rng.uniform(-9, -3):.1f}"
    return run_command(
        f"sox -R {RAW_FORMAT} {RAW_FORMAT} {effects} {line} {level}", noisy.tobytes()
    )


def make_dataset(
    name: str, speaker_count: int, sides_per_speaker: int, synthesiser: Synthesiser
) -> None:
    """Write audio/NAME and data/NAME under the current directory."""
    rng = random.Random(name)
    tables: dict[str, dict[str, str]] = defaultdict(dict)
    Path("audio", name).mkdir(parents=True, exist_ok=True)
    for number in range(speaker_count):
        speaker, base_voice = f"{name[0]}{number:02}", Voice.draw(rng, "fm"[number % 2])
        for call in range(sides_per_speaker):
            side, voice = f"{speaker}-{call}", base_voice.perturb(rng)
            speech, utterances = PAUSE[:0], list[str]()
            while len(speech) < SIDE_SECONDS * SAMPLE_RATE:
                utterance, start = f"{side}-{len(utterances)}", len(speech) / SAMPLE_RATE
                text = " ".join(rng.choice(list_words(role)) for role in SENTENCE.split())
                speech = np.concatenate([speech, PAUSE, synthesiser.synthesize(voice, text)])
                speech = speech[: len(speech) - len(speech) % (SAMPLE_RATE // 100)]
                utterances.append(utterance)
                tables["segments"][utterance] = (
                    f"{side} {start:.2f} {len(speech) / SAMPLE_RATE:.2f}"
                )
                tables["text"][utterance] = text
                tables["utt2spk"][utterance] = side
            speech = np.pad(speech, (0, -len(speech) % EVEN_GSM_BLOCKS))
            handset, path = HANDSETS[(number // 2 + call) % 2], f"audio/{name}/{side}.wav"
            run_command(
                f"sox -R {RAW_FORMAT} -e gsm-full-rate {path}",
                simulate_channel(speech, handset, rng),
            )
            tables["wav.scp"][side] = path
            tables["spk2utt"][side] = " ".join(utterances)
            tables["side2spk"][side] = speaker
            tables["side2handset"][side] = handset
            tables["spk2gender"][side] = voice.gender
    if name == "dev":
        speakers, genders = tables["side2spk"], tables["spk2gender"]
        tables["trials"] = {
            f"{a} {b}": "target" if speakers[a] == speakers[b] else "nontarget"
            for a, b in itertools.combinations(speakers, 2)
            if genders[a] == genders[b]
        }
    Path("data", name).mkdir(parents=True, exist_ok=True)
    for file, table in tables.items():
        Path("data", name, file).write_text("".join(f"{k} {v}\n" for k, v in table.items()))


if __name__ == "__main__":
    espeak = Synthesiser(Path(sys.argv[1]))
    make_dataset("background", speaker_count=20, sides_per_speaker=3, synthesiser=espeak)
    make_dataset("dev", speaker_count=8, sides_per_speaker=4, synthesiser=espeak)
    make_dataset("extra", speaker_count=40, sides_per_speaker=1, synthesiser=espeak)
