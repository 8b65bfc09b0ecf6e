"""Imports of the optional dependencies in the `embedding` extra."""

import importlib
import os
from types import ModuleType

from kaldiplug.errors import InputError


def import_optional_module(name: str) -> ModuleType:
    """Import the module `name`, or raise InputError with the command that installs it."""
    # onnxruntime uploads usage events unless this is set before it is imported.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"an embedding model needs {name} ({error}); run: pip install 'kaldiplug[embedding]'"
        ) from None
