"""Run a real recogniser on a data directory, and write its output in its own format.

usage: python recognise.py pocketsphinx|wav2vec2|whisper DATA OUTPUT_DIRECTORY

PocketSphinx needs `pocketsphinx`; the others need `torch` and `transformers`. The settings favour
speed over word accuracy. A rerun resumes after the last complete batch.
"""

import json
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from kaldiplug import DataDir
from kaldiplug.arrays import Floats
from kaldiplug.datasets.cached import CachedDataset

SAMPLE_RATE = 16000  # of all three models
MAX_BATCH_SECONDS = 28  # Whisper pads every input to 30 s
WHISPER_TOKENS_PER_SECOND = 6  # bounds the cost of a repetition loop

# Writes the output for the waveforms of one batch, by utterance.
type Recognise = Callable[[Mapping[str, Floats]], None]


def load_pocketsphinx(output_directory: Path) -> Recognise:
    """Write an SLF lattice for each utterance, and the lexicon."""
    from pocketsphinx import Decoder

    decoder = Decoder(
        beam=1e-35, wbeam=1e-20, pbeam=1e-35, maxhmmpf=1500, maxwpf=10, topn=2, fwdflat=False
    )
    shutil.copy(decoder.config["dict"], output_directory.parent / "lexicon.txt")

    def recognise(waveforms: Mapping[str, Floats]) -> None:
        for key, samples in waveforms.items():
            decoder.start_utt()
            decoder.process_raw(samples.clip(-32768, 32767).astype("<i2").tobytes(), full_utt=True)
            decoder.end_utt()
            decoder.get_prob()  # computes the arc posteriors
            if lattice := decoder.get_lattice():
                lattice.write_htk(str(output_directory / f"{key}.slf"))

    return recognise


def load_wav2vec2(output_directory: Path) -> Recognise:
    """Write the logits of each utterance, and the vocabulary."""
    import torch
    from transformers import AutoModelForCTC, AutoProcessor

    name = "facebook/wav2vec2-base-960h"
    processor = AutoProcessor.from_pretrained(name)
    model = quantize_model(AutoModelForCTC.from_pretrained(name))
    (output_directory.parent / "vocab.json").write_text(json.dumps(processor.tokenizer.get_vocab()))

    def recognise(waveforms: Mapping[str, Floats]) -> None:
        for key, samples in waveforms.items():
            inputs = processor(samples / 32768, sampling_rate=SAMPLE_RATE, return_tensors="pt")
            with torch.inference_mode():
                np.save(output_directory / f"{key}.npy", model(**inputs).logits[0].numpy())

    return recognise


def load_whisper(output_directory: Path) -> Recognise:
    """Write the word times of each utterance. A batch is decoded as one 30 s window."""
    from transformers import pipeline

    transcribe = pipeline("automatic-speech-recognition", "openai/whisper-tiny")
    transcribe.model = quantize_model(transcribe.model)
    # Without numerals, Whisper spells numbers out, as the lexicon does.
    numerals = [
        index for text, index in transcribe.tokenizer.get_vocab().items() if is_numeral(text)
    ]
    suppressed = [*transcribe.model.generation_config.suppress_tokens, *numerals]

    def recognise(waveforms: Mapping[str, Floats]) -> None:
        samples = np.concatenate(list(waveforms.values())) / 32768
        token_count = 10 + int(WHISPER_TOKENS_PER_SECOND * len(samples) / SAMPLE_RATE)
        options = {"language": "en", "num_beams": 1, "max_new_tokens": token_count}
        options["suppress_tokens"] = suppressed
        words = transcribe(samples, return_timestamps="word", generate_kwargs=options)["chunks"]
        offset = 0.0
        for key, waveform in waveforms.items():
            duration, chunks = len(waveform) / SAMPLE_RATE, []
            for word in words:
                start, end = word["timestamp"]
                times = np.array([start, start if end is None else end]) - offset
                if 0 <= times.mean() < duration:
                    timestamp = times.clip(0, duration).round(2).tolist()
                    chunks.append({"text": word["text"], "timestamp": timestamp})
            (output_directory / f"{key}.json").write_text(json.dumps({"chunks": chunks}))
            offset += duration

    return recognise


def is_numeral(token: str) -> bool:
    return not token.startswith("<|") and any(character in "0123456789$%" for character in token)


def quantize_model[T](model: T) -> T:
    """Return `model` with 8-bit weights in its linear layers."""
    import torch

    return torch.ao.quantization.quantize_dynamic(model.eval(), {torch.nn.Linear}, inplace=True)


LOADERS = {"pocketsphinx": load_pocketsphinx, "wav2vec2": load_wav2vec2, "whisper": load_whisper}


def iter_batches(data: DataDir, completed_keys: set[str]) -> Iterator[dict[str, Floats]]:
    """Yield the other utterances' waveforms by key, up to `MAX_BATCH_SECONDS` at a time."""
    batch: dict[str, Floats] = {}
    with CachedDataset(data) as dataset:
        for side in data.sides.values():
            for key, samples in dataset.read_waveforms(side, SAMPLE_RATE).items():
                if key in completed_keys:
                    continue
                sample_count = sum(map(len, batch.values())) + len(samples)
                if batch and sample_count > MAX_BATCH_SECONDS * SAMPLE_RATE:
                    yield batch
                    batch = {}
                batch[key] = samples
    if batch:
        yield batch


def main(recogniser: str, data_directory: str, output_directory: str) -> None:
    Path(output_directory).mkdir(parents=True, exist_ok=True)
    completed_keys = {path.stem for path in Path(output_directory).iterdir()}
    recognise, data = LOADERS[recogniser](Path(output_directory)), DataDir.read(data_directory)
    start_time, audio_seconds = time.process_time(), 0.0
    for batch in iter_batches(data, completed_keys):
        recognise(batch)
        audio_seconds += sum(map(len, batch.values())) / SAMPLE_RATE
    print(f"{recogniser}: {time.process_time() - start_time:.0f} CPU s for {audio_seconds:.0f} s")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
