"""The vocabulary: each line of lexicon.txt has a word's role, the word and its phones."""

from pathlib import Path

_ROWS = [line.split() for line in Path(__file__).with_name("lexicon.txt").read_text().splitlines()]

PRONUNCIATIONS = {word: phones for _, word, *phones in _ROWS}


def list_words(role: str) -> list[str]:
    return [row[1] for row in _ROWS if row[0] == role]
