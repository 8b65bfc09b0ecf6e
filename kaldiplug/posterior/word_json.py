"""Word times in the JSON of Whisper, Vosk and cloud speech-to-text services."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from kaldiplug.errors import InputError
from kaldiplug.posterior.keyed_files import read_json_values
from kaldiplug.posterior.words import Hypothesis, Word

AZURE_TICKS_PER_SECOND = 1e7
OPEN_END_SECONDS = 1.0  # the span of a last word that Transformers gives no end time

# A channel number from 1 (0 if unspecified), a text, and the start and end in seconds, if any.
type _Item = tuple[int, str, float | None, float | None]


def read_word_json(path: Path) -> tuple[dict[str, list[Hypothesis]], int]:
    """Return the words of `path` by channel, and the count of words without times.

    Channels are named from "1", or "" if the file specifies none. The file holds one result, a list
    of results, or several results in sequence.
    """
    channels: dict[str, list[Hypothesis]] = defaultdict(list)
    untimed_count = 0
    values = read_json_values(path)
    if not values:
        raise InputError(f"{path}: the file is empty")
    try:
        for value in values:
            for result in value if isinstance(value, list) else [value]:
                for channel, text, start, end in _iter_items(result):
                    if not isinstance(text, str):
                        raise TypeError("a word is not a string")
                    if start is None or end is None:
                        untimed_count += 1
                    else:
                        hypothesis = Hypothesis(float(start), float(end), Word(text.strip()))
                        channels[str(channel or "")].append(hypothesis)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
        cause = f"there is no {error}" if isinstance(error, KeyError) else str(error)[:80]
        raise InputError(
            f"{path}: expected word times from Whisper, Vosk, Amazon, Google, Azure, Deepgram or "
            f"AssemblyAI, but {cause}; were word timestamps requested?"
        ) from None
    return dict(channels) or {"": []}, untimed_count


def _iter_items(result: Any) -> Iterator[_Item]:
    """Yield the words of the best alternative of `result`. Its keys identify the service."""
    match result:
        case {"results": {"channel_labels": {"channels": channels}}}:
            for channel in channels:
                number = int(channel["channel_label"].removeprefix("ch_")) + 1
                yield from _iter_amazon_items(channel["items"], number)
        case {"results": {"items": items}}:
            yield from _iter_amazon_items(items, 0)
        case {"results": {"channels": channels}}:  # Deepgram
            for number, channel in enumerate(channels, 1):
                yield from _iter_word_items(channel["alternatives"][0]["words"], number)
        case {"results": list(parts)} | {"response": {"results": list(parts)}}:
            yield from _iter_google_items(parts)
        case {"recognizedPhrases": phrases}:  # Azure's batch transcription
            for phrase in phrases:
                for word in phrase["nBest"][0]["words"] if phrase["nBest"] else ():
                    start = word["offsetInTicks"] / AZURE_TICKS_PER_SECOND
                    end = start + word["durationInTicks"] / AZURE_TICKS_PER_SECOND
                    yield int(phrase.get("channel", -1)) + 1, word["word"], start, end
        case {"audio_url": _, "words": words}:  # AssemblyAI, in milliseconds
            for word in words:
                number = int(word.get("channel") or 0)
                yield number, word["text"], word["start"] / 1000, word["end"] / 1000
        case {"chunks": chunks}:  # Transformers
            for chunk in chunks:
                start, end = chunk["timestamp"]
                yield 0, chunk["text"], start, start + OPEN_END_SECONDS if end is None else end
        case {"words": list(words)} | {"result": list(words)}:  # OpenAI's API; Vosk
            yield from _iter_word_items(words, 0)
        case {"alternatives": [{"result": words}, *_]}:  # Vosk with SetMaxAlternatives
            yield from _iter_word_items(words, 0)
        case {"segments": segments}:  # Whisper
            for segment in segments:
                yield from _iter_word_items(segment["words"], 0)
        case {"text": ""} | {"alternatives": [{"text": ""}, *_]} | {"partial": _}:
            pass  # Vosk's silence, and its interim results
        case {"totalBilledTime": _}:
            pass  # Google omits empty results
        case _:
            raise ValueError("there is no list of words")


def _iter_word_items(words: Iterable[Any], channel: int) -> Iterator[_Item]:
    for word in words:
        text = word["text"] if "text" in word else word["word"]
        yield channel, text, word.get("start"), word.get("end")


def _iter_amazon_items(items: Iterable[Any], channel: int) -> Iterator[_Item]:
    for item in items:
        if item["type"] != "punctuation":
            yield channel, item["alternatives"][0]["content"], item["start_time"], item["end_time"]


def _iter_google_items(results: Iterable[Any]) -> Iterator[_Item]:
    """Yield the words of API version 1 or 2, whose times are such as "1.5s" and absent if 0."""
    for result in results:
        best = (result.get("alternatives") or [{}])[0]
        for word in best["words"] if best.get("transcript") else best.get("words", ()):
            start, end = (
                float(word.get(f"{edge}Time", word.get(f"{edge}Offset", "0s")).removesuffix("s"))
                for edge in ("start", "end")
            )
            yield int(result.get("channelTag", 0)), word["word"], start, end
