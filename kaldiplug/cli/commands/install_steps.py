"""Install the recipe steps in a Kaldi egs directory.

They go into EGS/spk, since EGS/steps is a link that all of Kaldi's recipes share. With --recipe,
that recipe's run.sh and its other files go into EGS too.

examples:
  kaldiplug install-steps .
  kaldiplug install-steps --recipe telephone calls
"""

import argparse
from pathlib import Path

import kaldiplug
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError
from kaldiplug.io.manifest import FileConflictError, write_owned_files

RECIPES = ("librispeech", "sre", "telephone")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this command to `parser`."""
    parser.add_argument("egs", type=Path, metavar="EGS")
    parser.add_argument("--recipe", choices=RECIPES, help="also install this recipe")
    parser.add_argument("--force", action="store_true", help="replace edited files too")


def run(args: argparse.Namespace) -> None:
    """Install the steps, and any recipe, for the parsed `args`."""
    package_directory = Path(kaldiplug.__file__).parent
    # A wheel includes the recipes inside the package; a source tree has them beside it.
    recipes_directory = (
        package_directory / "recipes"
        if (package_directory / "recipes").is_dir()
        else package_directory.parent / "recipes"
    )
    if not (recipes_directory / "steps").is_dir():
        raise InputError(f"{recipes_directory} has no steps; install kaldiplug again")
    targets = {"steps": Path("spk")} | ({args.recipe: Path()} if args.recipe else {})
    files = {
        str(target / source.relative_to(recipes_directory / name)): source.read_bytes()
        for name, target in targets.items()
        for pattern in ("*.sh", "*.md", "local/*.sh")
        for source in sorted((recipes_directory / name).glob(pattern))
    }
    try:
        write_owned_files(args.egs, files, "install-steps", remove_stale=False, force=args.force)
    except FileConflictError as error:
        raise InputError(f"{error}; --force replaces them") from None
    for name, content in files.items():
        if content.startswith(b"#!"):
            path = args.egs / name
            path.chmod(path.stat().st_mode | 0o111)
    report_done(len(files), "files")
