"""Write docs/python-reference.md from the docstrings of kaldiplug's public names.

example:
  python docs/generate_reference.py
"""

import inspect
import re
from annotationlib import Format
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kaldiplug

HEADER = """# Python reference

`python docs/generate_reference.py` generates this page from the docstrings.
[python.md](python.md) has examples, and groups the names by purpose."""
MAX_LINE_LENGTH = 100
MAX_DEFAULT_LENGTH = 30


class _ElidedDefault:
    def __repr__(self) -> str:
        return "..."


def format_docstring(value: object) -> str:
    """Return the docstring of `value` as Markdown, with Google-style sections as lists."""
    text = inspect.getdoc(value) or ""
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""  # `dataclass` generated it from the signature
    text = re.sub(r"(?m)^(Args|Attributes|Returns|Yields|Raises):$", r"**\1**\n", text)
    text = re.sub(r"(?m)^    ([\w*, ]+): ", r"- `\1`: ", text)
    return re.sub(r"(?m)^ {4,}", "  ", text)


def format_signature(name: str, function: Any) -> str:
    """Return a code block with the signature of `function` under `name`, without `self`."""
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [
        parameter.replace(default=_ElidedDefault())
        if parameter.default is not parameter.empty
        and len(repr(parameter.default)) > MAX_DEFAULT_LENGTH
        else parameter
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    signature = signature.replace(parameters=parameters)
    if inspect.isclass(function):
        signature = signature.replace(return_annotation=signature.empty)
    text = signature.format(max_width=MAX_LINE_LENGTH - len(name), quote_annotation_strings=False)
    return f"```text\n{name}{text}\n```"


def describe_members(name: str, cls: type) -> Iterator[str]:
    """Yield the Markdown blocks for the public methods and properties of `cls`."""
    members = {
        key: member
        for base in reversed(cls.__mro__)
        if base.__module__.startswith("kaldiplug")
        for key, member in vars(base).items()
    }
    for key, member in members.items():
        if key.startswith("_") and key != "__call__":
            continue
        if inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
            yield f"### `{name}.{key}`"
            yield format_signature(key, getattr(cls, key))
            yield format_docstring(getattr(cls, key))
        elif hasattr(member, "__get__") and not inspect.ismemberdescriptor(member):
            yield f"### `{name}.{key}` (property)"
            yield format_docstring(member)


def describe_public_names() -> Iterator[str]:
    """Yield the Markdown blocks of the page, with the names in alphabetical order."""
    yield HEADER
    constants = []
    for name in sorted(kaldiplug.__all__, key=lambda name: (name.lower(), name)):
        value = getattr(kaldiplug, name)
        if not (inspect.isclass(value) or inspect.isfunction(value)):
            constants.append(f"- `{name}`: an instance of `{type(value).__name__}`")
            continue
        yield f"## `{name}`"
        if not (inspect.isclass(value) and issubclass(value, Exception)):
            yield format_signature(name, value)
        yield format_docstring(value)
        if inspect.isclass(value):
            if inspect.isfunction(constructor := vars(value).get("__init__")):
                yield format_docstring(constructor) if constructor.__doc__ else ""
            yield from describe_members(name, value)
    yield "## Constants"
    yield "\n".join(constants)


if __name__ == "__main__":
    page = "\n\n".join(filter(None, describe_public_names()))
    Path(__file__).with_name("python-reference.md").write_text(f"{page}\n", encoding="utf-8")
