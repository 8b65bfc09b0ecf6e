"""Speaker models in liblinear's text format, which its `predict` and `load_model` read."""

import re
from pathlib import Path

from kaldiplug.io.output import PathLike, atomic_output
from kaldiplug.svm.models import LinearModels

HEADER = "solver_type L2R_L1LOSS_SVC_DUAL\nnr_class 2\nlabel 1 -1\nnr_feature {dim}\nbias 1\nw\n"


def write_liblinear_models(output_directory: PathLike, models: LinearModels) -> None:
    """Write `output_directory/KEY.model` for each key of `models`.

    Label 1 is the speaker, and the decision value equals `models.score`. In KEY, `%`, `/`, NUL
    and a leading `.` are percent-encoded.
    """
    header = HEADER.format(dim=models.weights.shape[1] - 1)
    for key, weights in zip(models.keys, models.weights, strict=True):
        name = re.sub(r"^\.|[%/\0]", lambda match: f"%{ord(match[0]):02X}", key)
        with atomic_output(Path(output_directory, f"{name}.model")) as file:
            file.write((header + "".join(f"{weight!r}\n" for weight in weights.tolist())).encode())
