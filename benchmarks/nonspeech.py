"""Seeded generators of the non-speech sounds that occur on telephone lines.

`GENERATORS` maps each kind to `generate(rng, seconds) -> samples`. The samples are float32 at
8 kHz on the 16-bit scale, at a random level and without line noise; `apply_channel` adds that.
"""

import io
from collections.abc import Callable

import numpy as np
import soundfile
from numpy.random import Generator

from kaldiplug.arrays import Floats

SAMPLE_RATE = 8000
CODECS = ("PCM_16", "ULAW", "GSM610")

type SoundGenerator = Callable[[Generator, float], Floats]


def apply_channel(samples: Floats, rng: Generator, noise_rms: float, codec: str) -> Floats:
    """Add white noise of `noise_rms` to `samples` and pass them through one of `CODECS`."""
    noisy = np.clip(samples + rng.normal(0, noise_rms, len(samples)), -32768, 32767)
    buffer = io.BytesIO()
    soundfile.write(buffer, noisy.round().astype(np.int16), SAMPLE_RATE, codec, format="WAV")
    buffer.seek(0)
    return soundfile.read(buffer, len(samples), dtype="int16")[0].astype(np.float32)


def _make_times(seconds: float) -> Floats:
    return np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE


def _make_silence(seconds: float) -> Floats:
    return np.zeros(round(seconds * SAMPLE_RATE))


def _make_tones(frequencies: Floats | list[float], seconds: float) -> Floats:
    return np.sin(2 * np.pi * np.outer(frequencies, _make_times(seconds))).sum(0)


def _make_harmonics(f0: Floats, amplitudes: Floats) -> Floats:
    """Sum the harmonics below 3.8 kHz of the contour `f0` (Hz for each sample)."""
    phase = 2 * np.pi * np.cumsum(f0) / SAMPLE_RATE
    return sum(a * np.sin(k * phase) * (k * f0 < 3800) for k, a in enumerate(amplitudes, 1))


def _make_colored_noise(rng: Generator, seconds: float, gain: Callable[[Floats], Floats]) -> Floats:
    """Return unit-variance noise whose amplitude at each frequency in Hz is `gain`."""
    count = max(round(seconds * SAMPLE_RATE), 2)
    spectrum = np.fft.rfft(rng.normal(size=count))
    noise = np.fft.irfft(spectrum * gain(np.fft.rfftfreq(count, 1 / SAMPLE_RATE)), count)
    return noise / noise.std()


def _make_resonant_noise(rng: Generator, seconds: float) -> Floats:
    center, width = rng.uniform(150, 2500), rng.uniform(60, 900)
    return _make_colored_noise(rng, seconds, lambda hz: 1 / np.hypot(1, (hz - center) / width))


def _apply_decay(samples: Floats, time_constant: float) -> Floats:
    return samples * np.exp(-np.arange(len(samples)) / SAMPLE_RATE / time_constant)


def _sequence_events(seconds: float, make_event: Callable[[], tuple[Floats, float]]) -> Floats:
    """Mix events; `make_event` returns the samples and the seconds until the next onset."""
    mix, start = _make_silence(seconds), 0
    while start < len(mix):
        event, interval = make_event()
        mix[start : start + len(event)] += event[: len(mix) - start]
        start += round(interval * SAMPLE_RATE)
    return mix


def _draw_note(rng: Generator, lowest_midi: int) -> float:
    return 440 * 2 ** ((lowest_midi + rng.choice([0, 2, 4, 5, 7, 9, 11, 12, 14, 16]) - 69) / 12)


def _draw_timbre(rng: Generator) -> Floats:
    count = rng.integers(3, 16)
    return rng.uniform(0.4, 1, count) / np.arange(1, count + 1) ** rng.uniform(0.5, 1.5)


def _generate_cadence(
    rng: Generator, seconds: float, cadences: list[tuple[float, float]]
) -> Floats:
    plans = [[440, 480], [400, 450], [425], [400], [480, 620], [350, 440], [375, 400, 425]]
    on, off = cadences[rng.integers(len(cadences))]
    tone = _make_tones(plans[rng.integers(len(plans))], on)
    return _sequence_events(seconds, lambda: (tone, on + off))


def _generate_ring(rng: Generator, seconds: float) -> Floats:
    return _generate_cadence(rng, seconds, [(2, 4), (1, 4), (0.4, 0.2), (1.5, 3.5), (1, 2)])


def _generate_busy(rng: Generator, seconds: float) -> Floats:
    return _generate_cadence(rng, seconds, [(0.5, 0.5), (0.25, 0.25), (0.17, 0.17), (30, 0)])


def _generate_beeps(rng: Generator, seconds: float) -> Floats:
    def make_event() -> tuple[Floats, float]:
        duration = rng.uniform(0.05, 0.5)
        frequencies = [950, 1400, 1800] if rng.random() < 0.3 else [rng.uniform(200, 2500)]
        event = np.concatenate([_make_tones([hz], duration) for hz in frequencies])
        return event, len(event) / SAMPLE_RATE + rng.uniform(0.03, 0.6)

    return _sequence_events(seconds, make_event)


def _generate_dtmf(rng: Generator, seconds: float) -> Floats:
    base_duration = rng.choice([0.04, 0.07, 0.15])

    def make_event() -> tuple[Floats, float]:
        pair = [rng.choice([697, 770, 852, 941]), rng.choice([1209, 1336, 1477, 1633])]
        on, off = base_duration * rng.uniform(1, 2, 2)
        return _make_tones(pair, on), on + off

    return _sequence_events(seconds, make_event)


def _generate_siren(rng: Generator, seconds: float) -> Floats:
    cycles = _make_times(seconds) * np.exp(rng.uniform(np.log(0.2), np.log(4)))
    contour = np.sin(2 * np.pi * cycles) if rng.random() < 0.5 else 2 * (cycles % 1) - 1
    f0 = np.exp(rng.uniform(np.log(150), np.log(1200)) + rng.uniform(0.15, 0.6) * contour)
    return _make_harmonics(f0, _draw_timbre(rng) if rng.random() < 0.6 else np.ones(1))


def _generate_fax(rng: Generator, seconds: float) -> Floats:
    def make_event() -> tuple[Floats, float]:
        duration, stage = rng.uniform(0.5, 2.5), rng.integers(4)
        times = _make_times(duration)
        if stage == 0:  # calling or answer tone
            event = _make_tones([rng.choice([1100, 2100])], duration)
        elif stage == 1:  # V.21 frequency-shift keying
            bits = rng.integers(2, size=1000)[(times * 300).astype(int)]
            event = _make_harmonics(1650.0 + 200 * bits, np.ones(1))
        elif stage == 2:  # phase-shift keying
            symbols = rng.integers(4, size=4000)[(times * 1200).astype(int)]
            event = np.sin(2 * np.pi * (1800 * times + symbols / 4))
        else:  # V.34 line probing
            event = sum(np.sin(300 * np.pi * k * times + k * k) for k in range(1, 26)) / 4
        return event, duration + rng.uniform(0, 0.3)

    return _sequence_events(seconds, make_event)


def _generate_melody(rng: Generator, seconds: float, vibrato_depth: float = 0.0) -> Floats:
    timbre = _draw_timbre(rng) if rng.random() < 0.8 else np.ones(1)
    beat, lowest_midi = rng.choice([0.08, 0.13, 0.2, 0.35]), rng.integers(45, 70)
    vibrato_rate, duty_cycle = rng.uniform(4.5, 7), rng.choice([0.7, 1.0])

    def make_event() -> tuple[Floats, float]:
        interval = beat * rng.choice([1, 1, 2, 3])
        times = _make_times(interval * duty_cycle)
        vibrato = 1 + vibrato_depth * np.sin(2 * np.pi * vibrato_rate * times)
        ramp = np.minimum(1, np.minimum(times, times[::-1]) / 0.01)
        return ramp * _make_harmonics(_draw_note(rng, lowest_midi) * vibrato, timbre), interval

    return _sequence_events(seconds, make_event)


def _generate_vibrato(rng: Generator, seconds: float) -> Floats:
    return _generate_melody(rng, seconds, rng.uniform(0.005, 0.035))


def _generate_plucked(rng: Generator, seconds: float) -> Floats:
    bell_ratios = np.array([1, 2, 2.4, 3, 4.07, 5.4])
    ratios = bell_ratios if rng.random() < 0.4 else np.arange(1.0, 13)
    beat, lowest_midi, decay = rng.uniform(0.12, 0.5), rng.integers(43, 68), rng.uniform(0.1, 0.7)

    def make_event() -> tuple[Floats, float]:
        f0 = _draw_note(rng, lowest_midi)
        partials = [
            _apply_decay(_make_tones([f0 * ratio], 1.5), decay / ratio**0.7) / ratio
            for ratio in ratios[f0 * ratios < 3800]
        ]
        return sum(partials), beat * rng.choice([1, 2])

    return _sequence_events(seconds, make_event)


def _generate_chords(rng: Generator, seconds: float) -> Floats:
    timbre, lowest_midi, decay = _draw_timbre(rng), rng.integers(43, 60), rng.uniform(0.2, 2)

    def make_event() -> tuple[Floats, float]:
        duration, root = rng.choice([0.25, 0.5, 1]), _draw_note(rng, lowest_midi)
        notes = root * 2 ** (np.array([0, rng.choice([3, 4]), 7]) / 12)
        chord = sum(_make_harmonics(hz + _make_silence(duration), timbre) for hz in notes)
        return _apply_decay(chord, decay), duration

    return _sequence_events(seconds, make_event)


def _generate_hammering(rng: Generator, seconds: float) -> Floats:
    modes, decay = rng.uniform(120, 2500, rng.integers(1, 6)), rng.uniform(0.01, 0.08)

    def make_event() -> tuple[Floats, float]:
        impact = _apply_decay(rng.normal(size=3200), decay / 2)
        return impact + _apply_decay(_make_tones(modes, 0.4), decay), rng.uniform(0.15, 0.6)

    return _sequence_events(seconds, make_event)


def _generate_typing(rng: Generator, seconds: float) -> Floats:
    def make_event() -> tuple[Floats, float]:
        click = _apply_decay(_make_resonant_noise(rng, 0.06), rng.uniform(0.0005, 0.012))
        return click * rng.uniform(0.2, 1), rng.uniform(0.04, 0.3)

    return _sequence_events(seconds, make_event)


def _generate_drums(rng: Generator, seconds: float) -> Floats:
    beat = rng.uniform(0.11, 0.3)

    def make_event() -> tuple[Floats, float]:
        f0 = rng.choice([55, 110, 180]) * (1 + np.exp(-_make_times(0.4) / 0.05))
        membrane = _apply_decay(_make_harmonics(f0, np.array([1, 0.2])), 0.1)
        snare = _apply_decay(_make_resonant_noise(rng, 0.4), rng.uniform(0.02, 0.08))
        return rng.integers(2) * membrane + rng.uniform(0, 0.6) * snare, beat

    return _sequence_events(seconds, make_event)


def _generate_noise_bursts(rng: Generator, seconds: float) -> Floats:
    def make_event() -> tuple[Floats, float]:
        duration = rng.uniform(0.08, 1)
        return _make_resonant_noise(rng, duration), duration + rng.uniform(0.03, 0.7)

    return _sequence_events(seconds, make_event)


def _generate_fluctuating_noise(rng: Generator, seconds: float) -> Floats:
    times, mix = _make_times(seconds), _make_silence(seconds)
    for _ in range(rng.integers(1, 4)):
        knots = np.arange(0, seconds + 1, rng.uniform(0.08, 0.5))
        gain = np.exp(np.interp(times, knots, rng.normal(0, 1.2, len(knots))))
        mix += gain * _make_resonant_noise(rng, seconds)[: len(times)]
    return mix


def _generate_colored_noise(rng: Generator, seconds: float) -> Floats:
    exponent = rng.uniform(-1.2, 0.5)
    return _make_colored_noise(rng, seconds, lambda hz: (hz + 30) ** exponent)


def _generate_hum(rng: Generator, seconds: float) -> Floats:
    f0 = rng.choice([50, 60, 100, 120, 217]) * (1 + 0.002 * np.sin(_make_times(seconds)))
    return _make_harmonics(f0, rng.uniform(0.2, 1, 30) / np.arange(1, 31) ** rng.uniform(0, 1.5))


def _generate_digital_silence(rng: Generator, seconds: float) -> Floats:
    return (_make_silence(seconds) + rng.choice([0, 0, 8, -8, 500])).astype(np.float32)


def _generate_idle_line(rng: Generator, seconds: float) -> Floats:
    return rng.normal(0, rng.uniform(2, 40), round(seconds * SAMPLE_RATE)).astype(np.float32)


def _add_random_level(generate: SoundGenerator) -> SoundGenerator:
    """Wrap `generate` so that its peak amplitude is log-uniform from 1,000 to 30,000."""

    def generate_scaled(rng: Generator, seconds: float) -> Floats:
        samples = generate(rng, seconds)[: round(seconds * SAMPLE_RATE)]
        peak = 1000 * 30 ** rng.random()
        return (samples * peak / np.abs(samples).max(initial=1e-9)).astype(np.float32)

    return generate_scaled


GENERATORS: dict[str, SoundGenerator] = {
    "ring": _add_random_level(_generate_ring),
    "busy": _add_random_level(_generate_busy),
    "beeps": _add_random_level(_generate_beeps),
    "dtmf": _add_random_level(_generate_dtmf),
    "siren": _add_random_level(_generate_siren),
    "fax": _add_random_level(_generate_fax),
    "melody": _add_random_level(_generate_melody),
    "vibrato": _add_random_level(_generate_vibrato),
    "plucked": _add_random_level(_generate_plucked),
    "chords": _add_random_level(_generate_chords),
    "hammering": _add_random_level(_generate_hammering),
    "typing": _add_random_level(_generate_typing),
    "drums": _add_random_level(_generate_drums),
    "noise_bursts": _add_random_level(_generate_noise_bursts),
    "fluctuating_noise": _add_random_level(_generate_fluctuating_noise),
    "colored_noise": _add_random_level(_generate_colored_noise),
    "hum": _add_random_level(_generate_hum),
    "digital_silence": _generate_digital_silence,
    "idle_line": _generate_idle_line,
}
