import gzip
import shutil
import struct
import subprocess

import numpy as np
import pytest
import soundfile

from kaldiplug.errors import InputError
from kaldiplug.io.audio import decode_audio, parse_channel, read_audio, read_duration


def generate_tone(rate, hertz=440):
    return np.rint(8000 * np.sin(2 * np.pi * hertz * np.arange(2 * rate) / rate)).astype(np.int16)


def write_audio(directory, samples, rate=8000, form="WAV", coding="PCM_16"):
    path = directory / f"audio.{form}"
    soundfile.write(path, samples, rate, coding, format=form)
    return path


@pytest.mark.parametrize(
    "form, coding, error",
    [
        ("WAV", "PCM_16", 0),
        ("WAV", "PCM_24", 0),
        ("WAV", "GSM610", 800),
        ("FLAC", "PCM_16", 0),
        ("NIST", "PCM_16", 0),
        ("NIST", "ULAW", 100),
    ],
)
def test_complete_and_truncated_formats_as_files_and_pipes(tmp_path, form, coding, error):
    path = write_audio(tmp_path, generate_tone(8000), 8000, form, coding)
    for entry in (str(path), f"cat {path} |"):
        samples = read_audio(entry, 8000)
        assert samples.dtype == np.float32
        assert abs(samples[:16000] - generate_tone(8000)).mean() <= error
        assert read_duration(entry) == len(samples) / 8000 == pytest.approx(2, abs=0.05)
    content = path.read_bytes()
    for size in (0, 6, 30, len(content) // 2):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match=r"audio\.\w+: .*(cut short|damaged|ends|no audio)"):
            read_audio(str(path), 8000)


@pytest.mark.parametrize("length", [0, 0x7FFFF000, 0xFFFFFFFF, 40000])
def test_pipe_with_placeholder_length(tmp_path, monkeypatch, length):
    warnings = []
    monkeypatch.setattr("kaldiplug.io.audio.log.warning", warnings.append)
    path = write_audio(tmp_path, generate_tone(8000))
    wav, size = path.read_bytes(), struct.pack("<I", length)
    path.write_bytes(wav[:4] + size + wav[8:40] + size + wav[44:])
    np.testing.assert_array_equal(read_audio(f"cat {path} |", 8000), generate_tone(8000))
    assert len(warnings) == (length == 40000)


@pytest.mark.parametrize("seed", range(5))
def test_gsm_decoder_equals_libsndfile(tmp_path, seed):
    """Random blocks reach every code and saturate the filters."""
    rng = np.random.default_rng(seed)
    samples = generate_tone(8000) // 10**seed + rng.integers(-9, 9, 16000, np.int16)
    path = write_audio(tmp_path, samples, coding="GSM610")
    path.write_bytes(path.read_bytes()[: -20 * 65] + rng.bytes(20 * 65))
    expected = soundfile.read(path, 16000, dtype="int16")[0]
    np.testing.assert_array_equal(read_audio(str(path), 8000), expected)


def test_gsm_padding_is_not_audio(tmp_path):
    path = write_audio(tmp_path, generate_tone(8000)[: 3 * 320], coding="GSM610")
    assert len(read_audio(str(path), 8000)) == 3 * 320


def test_resamples(tmp_path):
    samples = read_audio(str(write_audio(tmp_path, generate_tone(44100), 44100)), 8000)
    np.testing.assert_allclose(samples[200:-200], generate_tone(8000)[200:-200], atol=3)


def test_channel_selection(tmp_path):
    entry = str(write_audio(tmp_path, np.c_[generate_tone(8000), generate_tone(8000, 300)]))
    np.testing.assert_array_equal(read_audio(entry, 8000, 1), generate_tone(8000, 300))
    with pytest.raises(InputError, match="has 2 channels"):
        read_audio(entry, 8000)
    for channel in (-1, 2):
        with pytest.raises(InputError, match=f"no channel {channel}"):
            read_audio(entry, 8000, channel)


def test_kaldi_archive(kaldi, tmp_path):
    path = write_audio(tmp_path, generate_tone(8000))
    kaldi(f"printf 'a {path}\nb {path}\n' | wav-copy scp:- ark,scp:{tmp_path}/ark,{tmp_path}/scp")
    first, second = (tmp_path / "scp").read_text().split()[1::2]
    np.testing.assert_array_equal(
        [read_audio(e, 8000) for e in (first, second)], [generate_tone(8000)] * 2
    )


def test_shorten_error_names_remedy(tmp_path):
    header = b"NIST_1A\n   1024\nsample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    (tmp_path / "a.sph").write_bytes(header.ljust(2000))
    with pytest.raises(InputError, match="sph2pipe"):
        read_audio(str(tmp_path / "a.sph"), 8000)


def test_failing_pipe(tmp_path):
    with pytest.raises(InputError, match="exit 3"):
        read_audio(f"cat {write_audio(tmp_path, generate_tone(8000))}; exit 3 |", 8000)


def test_non_finite_samples(tmp_path):
    with pytest.raises(InputError, match="NaN"):
        read_audio(str(write_audio(tmp_path, np.array([0, np.nan]), coding="FLOAT")), 8000)


def make_noise(sample_count=24000, seed=0):
    return np.random.default_rng(seed).normal(0, 2000, sample_count).astype(np.int16)


def run_shell(command, directory):
    if not shutil.which(program := command.split()[0]):
        pytest.skip(f"needs {program}")
    subprocess.run(command, shell=True, check=True, cwd=directory, capture_output=True)


CONTAINERS = [
    *((name, None) for name in ("AIFF", "AU", "AVR", "CAF", "FLAC", "HTK", "SVX", "MAT4", "MAT5")),
    *((name, None) for name in ("MPC2K", "MP3", "OGG", "RF64", "VOC", "W64", "WAVEX", "WVE")),
    *(("OGG", "OPUS"), ("CAF", "ALAC_16"), ("AIFF", "GSM610"), ("AU", "ULAW"), ("W64", "GSM610")),
]


@pytest.mark.parametrize("container, coding", CONTAINERS)
def test_container_is_read_when_complete_and_refused_when_truncated(tmp_path, container, coding):
    path = write_audio(tmp_path, make_noise(), 8000, container, coding)
    expected = soundfile.read(path, 24000, dtype="float32")[0] * 32768
    for entry in (str(path), f"cat {path} |"):
        np.testing.assert_allclose(read_audio(entry, 8000), expected, atol=0.1)
        assert read_duration(entry) == 3
    data = path.read_bytes()
    for size in (5, 30, len(data) // 3, len(data) * 9 // 10, len(data) - 7):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match=r"audio\.\w+: .*(cut short|damaged|ends)"):
            read_audio(str(path), 8000)


@pytest.mark.parametrize("container", ["WAV", "AU", "AIFF"])
@pytest.mark.parametrize("endian", ["BIG", "LITTLE"])
def test_truncation_is_found_in_both_byte_orders(tmp_path, container, endian):
    path = tmp_path / "audio"
    soundfile.write(path, make_noise(), 8000, "PCM_16", endian, container)
    np.testing.assert_array_equal(read_audio(str(path), 8000), make_noise())
    path.write_bytes(path.read_bytes()[:-2])
    with pytest.raises(InputError, match="cut short"):
        read_audio(str(path), 8000)


@pytest.mark.parametrize("coding", ["VORBIS", "OPUS"])
def test_ogg_truncated_at_page_boundary_or_chained_is_refused(tmp_path, coding):
    path = write_audio(tmp_path, make_noise(80000), 8000, "OGG", coding)
    data = path.read_bytes()
    for content, message in ((data[: data.rindex(b"OggS")], "cut short"), (data * 2, "chain")):
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_audio(str(path), 8000)


@pytest.mark.parametrize("options", ["-b 64", "-t -b 64", "-t -V 2", "-V 2", "-p -V 2"])
@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_mp3_is_decoded_to_its_last_frame(tmp_path, options, rate):
    # Noise first, so that the first frame's bit rate underestimates a variable-rate length.
    write_audio(
        tmp_path, np.r_[make_noise(rate), np.zeros(3 * rate, np.int16), generate_tone(rate)], rate
    )
    run_shell(f"lame {options} audio.WAV frames.mp3", tmp_path)
    frames, path = (tmp_path / "frames.mp3").read_bytes(), tmp_path / "tagged.mp3"
    id3v2, id3v1 = b"ID3\4\0\0\0\0\x10\0" + bytes(2048), b"TAG".ljust(128)
    path.write_bytes(id3v2 + frames + id3v1)
    samples, actual_rate = decode_audio(str(path))
    assert 6 <= len(samples) / actual_rate == read_duration(str(path)) < 6.3
    assert samples[int(5.8 * actual_rate) : 6 * actual_rate].std() > 5000
    path.write_bytes((id3v2 + frames + id3v1) * 2)
    assert len(decode_audio(str(path))[0]) >= 2 * len(samples)
    path.write_bytes(id3v2 + frames[:-11])
    with pytest.raises(InputError, match="cut short"):
        decode_audio(str(path))


@pytest.mark.parametrize("suffix", ["gsm", "vox", "GSM"])
def test_headerless_audio_is_identified_by_suffix(tmp_path, suffix):
    write_audio(tmp_path, generate_tone(8000))
    run_shell(f"sox -D audio.WAV call.{suffix}", tmp_path)
    samples = read_audio(str(tmp_path / f"call.{suffix}"), 8000)
    assert len(samples) == 16000 and np.corrcoef(samples, generate_tone(8000))[0, 1] > 0.98


def test_header_has_priority_over_suffix(tmp_path):
    path = write_audio(tmp_path, generate_tone(8000)).rename(tmp_path / "call:1.gsm")
    np.testing.assert_array_equal(read_audio(str(path), 8000), generate_tone(8000))


def test_flac_of_unknown_length(tmp_path):
    path = write_audio(tmp_path, make_noise(), 8000, "FLAC")
    data = bytearray(path.read_bytes())
    data[22:42] = bytes(20)  # the sample count and the MD5 digest of STREAMINFO
    path.write_bytes(data)
    np.testing.assert_array_equal(read_audio(str(path), 8000), make_noise())
    assert read_duration(str(path)) == 3
    for size in (len(data) // 2, len(data) - 100, len(data) - 1):
        path.write_bytes(data[:size])
        with pytest.raises(InputError, match="cut short"):
            read_audio(str(path), 8000)


@pytest.mark.parametrize("container", ["wav", "flac", "aiff", "au", "sph"])
def test_pipe_whose_first_command_ends_by_sigpipe(tmp_path, container):
    path = write_audio(tmp_path, make_noise(8000 * 300))
    run_shell("sox --version", tmp_path)
    entry = f"sox {path} -t wav - | sox -t wav - -t {container} - trim 0 2 |"
    np.testing.assert_array_equal(read_audio(entry, 8000), make_noise(8000 * 300)[:16000])


@pytest.mark.parametrize(
    "command, status",
    [
        ("false | yes | cat {} |", 1),
        ("yes | false | cat {} |", 1),
        ("yes | (cat {}; exit 3) |", 3),
        ("yes | (cat {}; kill -PIPE $BASHPID) |", 141),
        ("yes | cat {} && echo more |", 141),
    ],
)
def test_sigpipe_does_not_hide_failure(tmp_path, command, status):
    with pytest.raises(InputError, match=f"status {status}$"):
        read_audio(command.format(write_audio(tmp_path, generate_tone(8000))), 8000)


def test_gzipped_audio(tmp_path):
    data, path = (
        gzip.compress(write_audio(tmp_path, make_noise()).read_bytes()),
        tmp_path / "a.wav.gz",
    )
    path.write_bytes(data)
    np.testing.assert_array_equal(read_audio(str(path), 8000), make_noise())
    path.write_bytes(data[:-1])
    with pytest.raises(InputError, match=r"a\.wav\.gz: .*cut short"):
        read_audio(str(path), 8000)


def test_advice_for_unknown_format_is_not_pipe(tmp_path):
    (tmp_path / "a.m4a").write_bytes(b"\0\0\0\x18ftypM4A " + bytes(500))
    with pytest.raises(InputError, match=r"^[^|]*convert it to a WAV file[^|]*$"):
        read_audio(str(tmp_path / "a.m4a"), 8000)


def test_channels_with_same_signal_need_no_selection(tmp_path):
    attenuated = make_noise() // 2 + make_noise(seed=1) // 2000
    entry = str(write_audio(tmp_path, np.c_[make_noise(), attenuated]))
    np.testing.assert_array_equal(read_audio(entry, 8000), make_noise())
    for second in (0 * attenuated, attenuated + make_noise(seed=2) // 10):
        with pytest.raises(InputError, match=r"2 channels.*--channel.*audio_channel"):
            read_audio(str(write_audio(tmp_path, np.c_[make_noise(), second])), 8000)


def test_parse_channel():
    assert {parse_channel(text) for text in (0, "0", "a", "A", "left", " LEFT")} == {0}
    assert {parse_channel(text) for text in (1, "1", "b", "B", "Right")} == {1}
    assert parse_channel("5") == 5
    for text in ("", "-1", "c", "1.0", "²"):
        with pytest.raises(InputError, match="channel must be"):
            parse_channel(text)


def test_upsampling_is_reported_once_with_both_rates(tmp_path, monkeypatch):
    warnings = []
    monkeypatch.setattr("kaldiplug.io.audio.log.warning", warnings.append)
    monkeypatch.setattr("kaldiplug.io.audio._reported_upsamplings", {})
    for rate in (4000, 8000, 16000, 16000):
        read_audio(str(write_audio(tmp_path, generate_tone(8000))), rate)
    (warning,) = warnings
    assert "from 8000 Hz" in warning and "16000 Hz" in warning
