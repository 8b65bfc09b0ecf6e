"""The examples in the README, in docs/ and in each command's help.

A page's `sh` blocks run as one script, and then its `python` blocks as one program, in a folder as
`kaldiplug demo` leaves it. Examples that need a corpus, a recipe or the checkout go into `bash`
blocks, of which only the names and options are checked.
"""

import re
import shlex
import shutil
import subprocess
from itertools import takewhile
from pathlib import Path

import pytest
from recipe_tools import make_shell

import kaldiplug
from kaldiplug.cli.main import COMMANDS, load_command

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text()
    for path in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("recipes/*/R*.md")])
}
VERB_ORDER = re.findall(r"(?m)^\| `([a-z][a-z-]*)` \|", PAGES["docs/command-line.md"])
NEED_LICENSED_CORPORA = ("prepare-sre", "sre-results")


def extract_code(text, language):
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", text))


def list_help_examples(command_name):
    return re.findall(r"(?m)^  (\S.*)", load_command(command_name)[0].__doc__.replace("\\\n", " "))


def parse_command(command):
    command_name, *args = takewhile(
        lambda word: word[:1] not in ("|", ">", "&"), shlex.split(command, comments=True)[1:]
    )
    if command_name not in ("--help", "--version") and "--help" not in args:
        load_command(command_name)[1].parse_intermixed_args(args)


@pytest.mark.parametrize(
    "page",
    [
        page
        for page, text in PAGES.items()
        if extract_code(text, "sh") or extract_code(text, "python")
    ],
)
def test_page_examples_run(page, demo_copy, trained, tmp_path, request):
    script, program = extract_code(PAGES[page], "sh"), extract_code(PAGES[page], "python")
    assert not re.search(r"\b(pip|make|git) ", script), "such commands belong in a bash block"
    if re.search(r"(?m)^ *(gmm|ali|lattice|fst)\S+ ", script):
        request.getfixturevalue("kaldi")
    if re.search(r"exp/\{?speakers", script + program):
        shutil.copytree(trained("joined"), "exp/speakers")
        # system.npz holds a relative path to the recogniser, which saving recomputes.
        kaldiplug.TrainedSystem.load(trained("joined")).save("exp/speakers")
    (tmp_path / "program.py").write_text(program)
    shell = make_shell(demo_copy, tmp_path / "bin")
    output = shell(f"set -o pipefail\n{script}\npython '{tmp_path}/program.py'")
    assert "Traceback" not in output and "kaldiplug: error" not in output


@pytest.mark.parametrize("page", PAGES)
def test_documented_names_exist(page):
    text, directory = PAGES[page].replace("\\\n", " "), (ROOT / page).parent
    documented_commands = extract_code(text, "bash") + "".join(
        re.findall(r"(?m)^    (.*\n)", text.split("```")[-1])
    )
    for command in re.findall(r"(?m)^ *(kaldiplug .*)", documented_commands):
        parse_command(command)
    paths = [
        ROOT / name
        for name in re.findall(r"(?m)^(?:benchmarks|recipes|\.ci)/\S+", documented_commands)
    ]
    paths += [directory / name for name in re.findall(r"\]\(([^)#:]+)[#)]", text)]
    assert [path for path in paths if not path.exists()] == []
    targets = re.findall(r"(?m)(?:^|`)make (?:-j\d )?([a-z-]+)(?=`| +#|$| [A-Z])", text)
    assert set(targets) <= set(re.findall(r"(?m)^([a-z-]+):", (ROOT / "Makefile").read_text()))


def test_references_list_every_command_and_every_public_name():
    assert sorted(VERB_ORDER) == sorted(COMMANDS)
    assert [name for name in kaldiplug.__all__ if f"`{name}`" not in PAGES["docs/python.md"]] == []


@pytest.mark.parametrize("command_name", COMMANDS)
def test_help_shows_example_of_its_command(cli, command_name):
    assert f"\n  kaldiplug {command_name} " in cli(command_name, "--help").out
    for command in list_help_examples(command_name):
        if command.startswith("kaldiplug "):
            parse_command(command)


def test_examples_of_help_run_in_order_of_reference(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for command_name in (
        command_name for command_name in VERB_ORDER if command_name not in NEED_LICENSED_CORPORA
    ):
        for command in list_help_examples(command_name):
            if command.startswith("kaldiplug "):
                cli(*shlex.split(command)[1:])
            else:
                subprocess.run(["bash", "-c", command], check=True)
        if command_name == "demo":
            monkeypatch.chdir("demo-out")
    assert len(Path("scores").read_text().splitlines()) == 240
