"""Write data/lang, and the chain topology and a word-loop grammar. Usage: make_lang.py SCRATCH"""

import math
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from lexicon import PRONUNCIATIONS

LANG = Path("data/lang")
POSITIONS = {"_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}
LEXICON = {"<UNK>": ["SPN"], **dict(sorted(PRONUNCIATIONS.items()))}
BASES = sorted({phone.rstrip("012") for phones in PRONUNCIATIONS.values() for phone in phones})

# Each set holds the variants of one phone, which share a root of the tree.
SILENCE_SETS = [[base + position for position in ("", *POSITIONS)] for base in ("SIL", "SPN")]
SPEECH_SETS = [
    [base + s + p for s in ("012" if base[0] in "AEIOU" else [""]) for p in POSITIONS]
    for base in BASES
]
SETS = SILENCE_SETS + SPEECH_SETS
SILENCE = [phone for variants in SILENCE_SETS for phone in variants]
SPEECH = [phone for variants in SPEECH_SETS for phone in variants]
PHONE_IDS = {phone: i for i, phone in enumerate(["<eps>", *SILENCE, *SPEECH, "#0"])}
WORD_IDS = {word: i for i, word in enumerate(["<eps>", *LEXICON, "#0"])}


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines))


def map_phones_to_ids(line: str) -> str:
    return " ".join(str(PHONE_IDS.get(word, word)) for word in line.split())


def write_phones(name: str, lines: list[str], csl: bool = False) -> None:
    write_lines(LANG / f"phones/{name}.txt", lines)
    write_lines(LANG / f"phones/{name}.int", map(map_phones_to_ids, lines))
    if csl:
        write_lines(LANG / f"phones/{name}.csl", [":".join(map(map_phones_to_ids, lines))])


def format_topology(*entries: tuple[list[str], list[str]]) -> Iterator[str]:
    yield "<Topology>"
    for phones, states in entries:
        yield from (
            "<TopologyEntry>",
            "<ForPhones>",
            map_phones_to_ids(" ".join(phones)),
            "</ForPhones>",
        )
        yield from (f"<State> {i} {state} </State>" for i, state in enumerate([*states, ""]))
        yield "</TopologyEntry>"
    yield "</Topology>"


def make_left_to_right_states(states: int) -> list[str]:
    return [
        f"<PdfClass> {i} <Transition> {i} 0.75 <Transition> {i + 1} 0.25" for i in range(states)
    ]


def generate_lexicon_arcs() -> Iterator[str]:
    """State 0 comes before an optional silence, and state 1 before a word."""
    yield from (f"0 1 {phone} <eps> {math.log(2)}" for phone in ("<eps>", "SIL"))
    last_state = 1
    for word, (first, *remaining_phones) in LEXICON.items():
        if not remaining_phones:
            yield f"1 0 {first}_S {word}"
            continue
        last_state += 1
        yield f"1 {last_state} {first}_B {word}"
        for phone in remaining_phones[:-1]:
            yield f"{last_state} {last_state + 1} {phone}_I <eps>"
            last_state += 1
        yield f"{last_state} 0 {remaining_phones[-1]}_E <eps>"
    yield "1"


def write_fst(path: Path, arcs: Iterable[str], inputs: str) -> None:
    symbols = [f"--isymbols={LANG}/{inputs}.txt", f"--osymbols={LANG}/words.txt"]
    fst = subprocess.check_output(["fstcompile", *symbols], input="\n".join([*arcs, ""]).encode())
    path.write_bytes(subprocess.check_output(["fstarcsort", "--sort_type=olabel"], input=fst))


def main(scratch: Path) -> None:
    (LANG / "phones").mkdir(parents=True, exist_ok=True)
    write_lines(LANG / "phones.txt", (f"{phone} {i}" for phone, i in PHONE_IDS.items()))
    write_lines(LANG / "words.txt", (f"{word} {i}" for word, i in WORD_IDS.items()))
    write_lines(LANG / "oov.txt", ["<UNK>"])
    write_lines(LANG / "oov.int", [str(WORD_IDS["<UNK>"])])
    write_phones("silence", SILENCE, csl=True)
    write_phones("context_indep", SILENCE, csl=True)
    write_phones("nonsilence", SPEECH, csl=True)
    write_phones("optional_silence", ["SIL"], csl=True)
    write_phones("disambig", ["#0"], csl=True)
    write_phones("sets", [" ".join(variants) for variants in SETS])
    write_phones("roots", [" ".join(["shared split", *variants]) for variants in SETS])
    write_phones(
        "word_boundary", [f"{p} {POSITIONS.get(p[-2:], 'nonword')}" for p in SILENCE + SPEECH]
    )
    write_lines(
        LANG / "topo",
        format_topology(
            (SPEECH, make_left_to_right_states(3)), (SILENCE, make_left_to_right_states(3))
        ),
    )
    one_frame = "<ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5"
    write_lines(scratch / "chain.topo", format_topology((SILENCE + SPEECH, [one_frame])))
    # No two words sound alike and phones mark word ends, so L needs no disambiguation symbols.
    write_fst(LANG / "L.fst", generate_lexicon_arcs(), "phones")
    cost = math.log(len(PRONUNCIATIONS))
    write_fst(LANG / "G.fst", [*(f"0 0 {w} {w} {cost}" for w in PRONUNCIATIONS), "0"], "words")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
