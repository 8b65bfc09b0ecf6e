"""Builds the C++ extension. Everything else is declared in pyproject.toml."""

import os
import platform
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pybind11.setup_helpers import Pybind11Extension, build_ext
from setuptools import Extension, setup
from setuptools.command.build_py import build_py

# Each *.simd.cpp is compiled once per instruction set; csrc/base/isa.h selects one at run time.
INSTRUCTION_SETS = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = [
        *("-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl", "-mavx512vnni"),
        *("-mfma", "-mprefer-vector-width=512"),
    ]

COMPILE_FLAGS = ["-g0", "-Wall", "-Wextra", "-fno-math-errno", "-ffp-contract=fast"]
# These override Python's default flags, which slow the kernels.
COMPILE_FLAGS += ["-fstrict-overflow", "-fomit-frame-pointer"]

BINDINGS = Path("csrc", "bindings")
BINDING_FLAGS = ["-O1"]  # they hold no hot loop


class BuildKernels(build_ext):
    """Compiles the out-of-date translation units in parallel."""

    def build_extension(self, ext: Extension) -> None:
        """Compile the sources of `ext`, SIMD sources once per instruction set, and link them."""
        # Each translation unit that includes pybind11 parses it and instantiates its templates
        # again, so the bindings are compiled as one. It takes the longest, and so starts first.
        bindings = [source for source in ext.sources if Path(source).parent == BINDINGS]
        units = [(self.write_unity_source(bindings), "baseline", BINDING_FLAGS)]
        units += [
            (source, isa, ["-O3", *flags])
            for isa, flags in INSTRUCTION_SETS.items()
            for source in ext.sources
            if source not in bindings and (isa == "baseline" or source.endswith(".simd.cpp"))
        ]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            objects = list(pool.map(lambda unit: self.compile_unit(ext, *unit), units))
        self.compiler.link_shared_object(
            objects,
            self.get_ext_fullpath(ext.name),
            extra_postargs=ext.extra_link_args,
            target_lang="c++",
        )

    def write_unity_source(self, sources: list[str]) -> str:
        """Write a file that includes all `sources`, unless it is unchanged, and return its path."""
        path = Path(self.build_temp, "bindings.cpp")
        text = "".join(f'#include "{Path(source).relative_to("csrc")}"\n' for source in sources)
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return str(path)

    def compile_unit(self, ext: Extension, source: str, isa: str, unit_flags: list[str]) -> str:
        """Compile `source` for `isa` with `unit_flags` if out of date; return the object's path."""
        output_directory = str(Path(self.build_temp, isa))
        target = Path(self.compiler.object_filenames([source], output_dir=output_directory)[0])
        depfile = target.with_suffix(".d")
        if not self.force and is_up_to_date(target, depfile):
            return str(target)
        flags = [
            *ext.extra_compile_args,
            *COMPILE_FLAGS,
            *unit_flags,
            "-MMD",
            "-MF",
            str(depfile),
        ]
        return self.compiler.compile(
            [source], output_directory, [("KP_ISA", isa)], ext.include_dirs, extra_postargs=flags
        )[0]


class BuildWithRecipes(build_py):
    """Copies recipes/ into the package, where `kaldiplug install-steps` finds it."""

    def run(self) -> None:
        """Build the Python package, and copy the recipes unless the install is editable."""
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, "kaldiplug", "recipes")
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(
                "recipes", target, ignore=shutil.ignore_patterns("demo", "spk", "*.py*")
            )


def is_up_to_date(target: Path, depfile: Path) -> bool:
    """Return whether the object file `target` is no older than every input in `depfile`."""
    if not (target.exists() and depfile.exists()):
        return False
    inputs = [Path(token) for token in depfile.read_text().split()[1:] if token != "\\"]
    return all(path.exists() and path.stat().st_mtime <= target.stat().st_mtime for path in inputs)


setup(
    ext_modules=[
        Pybind11Extension(
            "kaldiplug._core",
            sorted(str(path) for path in Path("csrc").rglob("*.cpp")),
            include_dirs=["csrc"],
            cxx_std=17,
        )
    ],
    cmdclass={"build_ext": BuildKernels, "build_py": BuildWithRecipes},
)
