"""Static expansion of a bash pipeline into argument lists, without running it."""

import glob
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field

_QUOTED = r"""'[^']*'|"(?:[^"\\$`]|\\[^$`\n])*"|\\."""
_TOKEN = re.compile(
    rf"""[ \t]*(?:
        (?P<pipe>\|(?![|&]))
      | (?P<input><(?![<>&(]))
      | [12]?>(?:&[12]|[ \t]*/dev/(?:null|stdout|stderr))(?![^ \t|])
      | (?P<word>(?:{_QUOTED}|[^\s'"\\$`|&;<>()])+)
    )""",
    re.VERBOSE,
)
_BRACES = re.compile(r"\{(?:([^{}]*,[^{}]*)|(0|[1-9]\d{0,4})\.\.(0|[1-9]\d{0,4}))\}")
_MAX_WORD_COUNT = 100_000  # from one word's brace expansion


class DynamicCommandError(Exception):
    """The files that a command reads cannot be determined from its text."""


@dataclass
class Command:
    """One command of a pipeline: its expanded `words`, and the `input_files` redirected to it."""

    words: list[str] = field(default_factory=list)
    input_files: list[str] = field(default_factory=list)


def parse_pipeline(text: str) -> list[Command]:
    """Split `text` at `|`, and apply brace, tilde and pathname expansion and quote removal.

    Raise DynamicCommandError for any other syntax: variables, substitutions, lists, subshells.
    """
    commands, position, text = [Command()], 0, text.strip()
    is_input = False
    while position < len(text):
        if not (token := _TOKEN.match(text, position)):
            raise DynamicCommandError(f"it has the shell syntax '{text[position:].split()[0]}'")
        position = token.end()
        if token["pipe"]:
            commands.append(Command())
        elif token["word"]:
            words = commands[-1].input_files if is_input else commands[-1].words
            for word in _expand_braces(token["word"]):
                words.extend(_expand_pathname(word))
        is_input = bool(token["input"])
    return commands


def _mask_quotes(word: str) -> str:
    """Overwrite the quoted characters of `word`, keeping its length."""
    return re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), word)


def _expand_braces(word: str) -> Iterator[str]:
    pending, word_count = [word], 0
    while pending:
        word = pending.pop()
        mask = _mask_quotes(word)
        if (word_count := word_count + 1) > _MAX_WORD_COUNT:
            raise DynamicCommandError("its brace expansion is too large")
        if not (braces := _BRACES.search(mask)):
            if re.search(r"\{.*\.\..*\}", mask):
                raise DynamicCommandError(f"it has the sequence expression in '{word}'")
            yield word
            continue
        start, end = braces.span()
        if braces[1]:
            spans = re.compile(r"(?<=[{,])[^{},]*").finditer(mask[start:end])
            alternatives = [word[start + span.start() : start + span.end()] for span in spans]
        else:
            first, last = sorted((int(braces[2]), int(braces[3])))
            alternatives = list(map(str, range(first, last + 1)))
        pending += [word[:start] + item + word[end:] for item in reversed(alternatives)]


def _expand_pathname(word: str) -> list[str]:
    mask = _mask_quotes(word)
    if "[^" in mask or "[:" in mask or re.match(r"~[-+\d]|\w+=(.*:)?~", mask):
        raise DynamicCommandError(f"it has the pattern '{word}'")
    literal = re.sub(_QUOTED, lambda quoted: shlex.split(quoted[0])[0], word)
    pattern = re.sub(_QUOTED, lambda quoted: glob.escape(shlex.split(quoted[0])[0]), word)
    if mask.startswith("~"):
        literal, pattern = map(os.path.expanduser, (literal, pattern))
    matches = sorted(glob.glob(pattern)) if re.search(r"[*?\[]", mask) else []  # noqa: PTH207
    return matches or [literal]
