"""Print tables of speed and memory. Kaldi's programs and GNU time must be on PATH.

Without --corpus, the speech is the demo's, which is too short for the ratios to mean much.

examples:
  python -m benchmarks --corpus ~/telspeech --chart docs/speed.svg
  python -m benchmarks --corpus ~/telspeech mllr enrolment
"""

import argparse
import json
import os
import platform
import re
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from shlex import quote

from benchmarks import chart, inputs, interfaces, peers, scale
from benchmarks.peers import COMPARISONS
from benchmarks.speech import Recipe
from benchmarks.timing import AVX2, PYTHON, measure, print_table
from kaldiplug.demo import unpack

TABLES = ("peers", "kernels", "inputs", "python", "commands", "systems", "scale", "large_scale")
CALLS = f"{PYTHON} -P {quote(str(Path(__file__).with_name('calls.py')))}"
SIDES_PER_HOUR = 58


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"of {', '.join([*TABLES, *COMPARISONS])} (all)")
    add("--corpus", type=Path, metavar="DIR", help="a prepared telspeech directory")
    add("--sides", type=int, metavar="N", help="compare on only its first N sides")
    add(
        "--work",
        type=Path,
        default="build/bench",
        metavar="DIR",
        help="keeps the inputs (%(default)s)",
    )
    add("--kalpy", metavar="PYTHON", help="an interpreter that has kalpy, to time that too")
    add("--chart", type=Path, metavar="FILE", help="draw each comparison's latest speedup")
    args = parser.parse_args()
    parts = args.parts or TABLES
    if unknown := set(parts) - {*TABLES, *COMPARISONS}:
        parser.error(f"there is no part {unknown.pop()}")
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(name, None)

    work = args.work.absolute() / (args.corpus.resolve().name if args.corpus else "demo")
    demo = Recipe(work / "recipe", "exp/tri")
    unpack(demo.directory)
    recipe = Recipe(args.corpus, "exp/tri3b") if args.corpus else demo
    print(describe_hardware())

    if selected := [name for name in COMPARISONS if {name, "peers"} & set(parts)]:
        runner = peers.BenchmarkRunner(recipe, work, args.sides, args.kalpy)

        def run_comparisons() -> Iterator[list[str]]:
            for name in selected:
                result = COMPARISONS[name](runner)
                (work / f"{name}.json").write_text(json.dumps(asdict(result)))
                yield from result.format_rows()

        print_table("Beside the peers", peers.HEADER, run_comparisons())
    if args.chart:
        latest = [peers.Comparison(**json.loads(path.read_text())) for path in work.glob("*.json")]
        chart.plot_speedups(args.chart, latest)
    if "kernels" in parts:
        header = ("Instructions", "Kernel", "G multiply-adds/s", "OpenBLAS's", "Share")
        instruction_sets = (("The best", ""), ("AVX2", AVX2))
        rates = (
            [name, *row]
            for name, environment in instruction_sets
            for row in read_output_rows(f"{environment} {CALLS} measure_kernels")
        )
        print_table("Kernels", header, rates)
    if "inputs" in parts:
        hour = recipe.write_archives(work / "hour", SIDES_PER_HOUR)
        print_table("Other inputs", inputs.HEADER, inputs.measure_cases(hour))
    if "python" in parts:
        command = f"{CALLS} measure_api_calls {recipe.asr} {quote(str(work / 'python'))}"
        print_table("From Python", ("Call", "Time"), read_output_rows(command, recipe.directory))
    if "commands" in parts:
        recipes = {"The demo": demo} | ({"The corpus": recipe} if args.corpus else {})
        costs = interfaces.commands(list(recipes.values()), work / "commands")
        print_table("Commands", ("Command", *recipes), costs)
    if "systems" in parts:
        costs = interfaces.systems(demo, work / "systems")
        print_table("Systems, on the demo", ("System", "Time", "Peak MB"), costs)
    if "scale" in parts:
        print_table("NIST's size", scale.HEADER, scale.measure_backend(work / "scale", 1))
        print_table(
            "Streaming", scale.HEADER, scale.measure_streaming(recipe.write_archives(work / "dev"))
        )
    if "large_scale" in parts:
        print_table(
            "Ten times NIST's size", scale.HEADER, scale.measure_backend(work / "scale", 10)
        )


def read_output_rows(command: str, directory: Path | None = None) -> list[list[str]]:
    return [line.split("\t") for line in measure(command, 1, directory, 1).output.splitlines()]


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", info)
    simd_flags = [name for name in ("avx512f", "avx2") if name in info.split()]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{model[1] if model else platform.machine()} ({', '.join(simd_flags) or 'no AVX2'}), "
        f"{len(os.sched_getaffinity(0))} cores, {memory:.0f} GB, Python {platform.python_version()}"
    )


if __name__ == "__main__":
    main()
