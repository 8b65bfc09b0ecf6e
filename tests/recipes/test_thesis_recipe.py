"""The recipe that reruns the thesis's tables, on the demo data."""

import sys
from pathlib import Path

import pytest
from recipe_tools import make_shell

from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.trials import read_trials

RECIPE = Path(__file__).parents[2] / "recipes/thesis"


@pytest.fixture
def recipe(monkeypatch):
    monkeypatch.syspath_prepend(RECIPE)


def test_every_row_is_system_and_every_finding_has_its_rows(recipe):
    from measure import get_result_path, parse_system
    from plan import FINDINGS, PLOTTED, SPECTRA, TABLES

    def get_run_name(row):
        return get_result_path(parse_system(row), Path())

    planned = {
        get_run_name(part) for t in TABLES.values() for row in t for part in row.split(" + ")
    }
    pairs = [pair for finding in FINDINGS for pair in finding.pairs]
    rows = [*PLOTTED, *SPECTRA, *(row for pair in pairs for row in pair)]
    assert [
        row for row in rows if not planned.issuperset(map(get_run_name, row.split(" + ")))
    ] == []


def test_rows_are_run_once_and_tabulated(recipe, demo, kaldi, tmp_path):
    from report import Results

    shell = make_shell(tmp_path, tmp_path / "bin")
    command = f"{sys.executable} {RECIPE}/run.py {demo} out --jobs 1 --asr exp/tri"
    rows = "--row 'mg15 + mh12-1t'"
    assert "2 of 2" in shell(f"{command} {rows}")
    assert "of 2" not in shell(f"{command} {rows}")

    labels, text = read_trials("data/dev/trials").labels, (tmp_path / "out/tables.md").read_text()
    cells = {line.split("|")[1].strip(" `"): line for line in text.splitlines() if "|" in line}
    measured = evaluate(Results(tmp_path / "out").scores("mh12-1t", "FB"), labels)
    assert measured.eer < 30
    assert f"/ {measured.eer:.2f} |" in cells["mh12-1t"] and "5.92 / 5.79" in cells["mh12-1t"]
    assert "mg15 + mh12-1t" in cells
    assert (tmp_path / "out/singular-values.svg").exists()

    assert "no table has '9.9'" in shell(f"{command} --table 9.9", fails=True)
    assert "choose another directory" in shell(f"{command} --asr exp/chain", fails=True)
