"""The location of an ONNX model: a local file, or a file in a Hugging Face repository."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from kaldiplug.embedding.dependencies import import_optional_module
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable

SUFFIX = ".onnx"
# OWNER/REPOSITORY[:FILE]. A mistyped path to an ONNX file does not match, so it is never sent.
_HUB_NAME = re.compile(r"(\w[\w-]*/\w[\w.-]*)(?<!\.onnx)(?::(.+))?", re.ASCII | re.IGNORECASE)


@serializable("model location")
@dataclass(frozen=True)
class ModelLocation:
    """Either an absolute `path`, or `filename` at the commit `revision` of a hub `repository`."""

    path: str = ""
    repository: str = ""
    filename: str = ""
    revision: str = ""

    @classmethod
    def resolve(cls, model: PathLike) -> Self:
        """Locate `model`: a file, or a Hugging Face name `OWNER/REPOSITORY[:FILE]`.

        An existing path takes precedence. FILE may be omitted if the repository has one ONNX file.
        """
        path = Path(model)
        if path.is_file():
            return cls(path=str(path.absolute()))
        if path.exists() or not (match := _HUB_NAME.fullmatch(os.fspath(model))):
            raise InputError(
                f"{model}: expected an existing ONNX file, or a Hugging Face name "
                "OWNER/REPOSITORY[:FILE]"
            )
        repository, filename = match.groups()
        hub = import_optional_module("huggingface_hub")
        try:
            info = hub.model_info(repository)
        except Exception as error:  # the client raises its HTTP library's exception types too
            raise _make_hub_error(model, error) from None
        filenames = sorted(s.rfilename for s in info.siblings if s.rfilename.endswith(SUFFIX))
        if filename is None and len(filenames) == 1:
            filename = filenames[0]
        if filename not in filenames:
            raise InputError(
                f"{model}: expected {repository}:FILE with one of the repository's ONNX files: "
                f"{format_key_list(filenames, 10) or 'it has none'}"
            )
        return cls(repository=repository, filename=filename, revision=info.sha)

    def __str__(self) -> str:
        return self.path or f"{self.repository}:{self.filename}"

    def read_model(self) -> bytes:
        """Return the file's content. A hub file is downloaded unless the hub's cache has it."""
        path = self.path
        if not path:
            hub = import_optional_module("huggingface_hub")
            try:
                path = hub.hf_hub_download(self.repository, self.filename, revision=self.revision)
            except Exception as error:
                raise _make_hub_error(self, error) from None
        try:
            return Path(path).read_bytes()
        except OSError as error:
            raise InputError(
                f"{path}: cannot read the embedding model: {error.strerror}; if it has moved, "
                "give its new location"
            ) from None


def _make_hub_error(model: object, error: Exception) -> InputError:
    return InputError(f"{model}: cannot get this model from Hugging Face: {error}")
