"""Fuzz the Python readers with atheris: python fuzz_python.py FAMILY DIR [libFuzzer's options].

An input's first byte chooses the file. Each new kind of failure is kept in DIR/findings; fix it,
and add it to FINDINGS in test_python_readers.py.
"""

import logging
import os
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["kaldiplug"]):
    from python_readers import FAMILIES, SEEDS, kp, run_reader, write_seed_files

PATHS = list(FAMILIES[sys.argv[1]])
OUTPUT_DIRECTORY = Path(sys.argv[2]).absolute()
TOKENS = ("nan", "inf", "-1", "0", "1e300", "1e-300", "99999999999", "²", "\0", '"', "#", "|", "\r")


def format_dictionary_line(word):
    return '"' + "".join(f"\\x{byte:02x}" for byte in word.encode()) + '"\n'


def forbid_commands(event, _):
    assert event != "subprocess.Popen", "a file's content must never run as a command"


def try_input(data):
    path = PATHS[data[0] % len(PATHS)] if data else PATHS[0]
    try:
        run_reader(path, data[1:])
    except kp.InputError:
        pass
    except Exception as error:
        last = traceback.extract_tb(error.__traceback__)[-1]
        name = f"{Path(last.filename).stem}-{last.lineno}-{type(error).__name__}"
        if not (finding := OUTPUT_DIRECTORY / "findings" / name).exists():
            finding.write_text(f"{path!r}, {data[1:]!r}\n{traceback.format_exc()}")


for part in ("corpus", "findings"):
    (OUTPUT_DIRECTORY / part).mkdir(parents=True, exist_ok=True)
for number, path in enumerate(PATHS):
    (OUTPUT_DIRECTORY / "corpus" / f"seed-{number}").write_bytes(bytes([number]) + SEEDS[path])
os.chdir(tempfile.mkdtemp(dir=OUTPUT_DIRECTORY))
write_seed_files()
Path("dictionary").write_text("".join(map(format_dictionary_line, TOKENS)))
logging.disable()
warnings.simplefilter("error", RuntimeWarning)
sys.addaudithook(forbid_commands)
atheris.Setup(
    [sys.argv[0], str(OUTPUT_DIRECTORY / "corpus"), "-dict=dictionary", *sys.argv[3:]], try_input
)
atheris.Fuzz()
