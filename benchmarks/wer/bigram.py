"""Print an ARPA bigram model of a Kaldi `text` file, over all the words of a `words.txt`.

usage: python bigram.py TEXT WORDS >lm.arpa
"""

import sys
from collections import Counter
from itertools import pairwise
from math import log10
from pathlib import Path

DISCOUNT = 0.8
UNSEEN_COUNT = 0.5


def main(text: str, symbols: str) -> None:
    words = {line.split()[0] for line in Path(symbols).read_text().splitlines()}
    words = (words | {"</s>"}) - {"<eps>", "#0", "<s>", "!SIL", "<UNK>"}
    pairs = Counter(
        (first, second)
        for line in Path(text).read_text().splitlines()
        for first, second in pairwise(["<s>", *line.split()[1:], "</s>"])
        if second in words and (first in words or first == "<s>")
    )
    # Kneser-Ney: a word's unigram counts the different words that it follows.
    contexts = Counter(second for _, second in pairs)
    mass = len(pairs) + UNSEEN_COUNT * len(words)
    unigram = {word: (contexts[word] + UNSEEN_COUNT) / mass for word in words} | {"<s>": 1e-99}
    totals = Counter(first for first, _ in pairs.elements())
    followers = Counter(first for first, _ in pairs)
    backoff = {word: DISCOUNT * followers[word] / total for word, total in totals.items()}

    print(f"\\data\\\nngram 1={len(unigram)}\nngram 2={len(pairs)}\n\n\\1-grams:")
    for word, probability in sorted(unigram.items()):
        print(f"{log10(probability):.5f}\t{word}\t{log10(backoff.get(word, 1)):.5f}")
    print("\n\\2-grams:")
    for (first, second), count in sorted(pairs.items()):
        probability = (count - DISCOUNT) / totals[first] + backoff[first] * unigram[second]
        print(f"{log10(probability):.5f}\t{first} {second}")
    print("\n\\end\\")


if __name__ == "__main__":
    main(*sys.argv[1:])
